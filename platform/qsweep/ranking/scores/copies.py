"""Finds the seeds whose curves are identical, and which are therefore one seed."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable


def copies_among(
    seeds: Iterable[tuple[Hashable, bool]], heeds_seeds: Callable[[], bool] = lambda: False
) -> tuple[int, ...]:
    """How many seeds have each curve; nothing if all differ. A seed is its curve, and whether
    that is flat.

    Independent runs that never leave a floor or a cap have one flat curve too. They stay distinct
    if other runs show that the seed has an effect.
    """
    counts = Counter(seeds)
    if max(counts.values(), default=1) == 1:
        return ()
    if len(counts) == 1 and not heeds_seeds():
        return tuple(counts.values())
    copies = [part for (_, flat), n in counts.items() for part in ([1] * n if flat else [n])]
    return tuple(copies) if max(copies) > 1 else ()
