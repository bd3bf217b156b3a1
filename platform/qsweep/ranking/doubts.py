"""What makes scores unlike each other, so that no winner may be named among them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from qsweep.ranking import wording
from qsweep.ranking.configurations import Configuration
from qsweep.store.record import SweepRecord
from qsweep_algos.metrics import ground_truth

_MOST_TRUTHS = 4


@dataclass(frozen=True)
class Doubt:
    clause: str  # ends the verdict: "X leads, but ..."
    note: str = ""


def doubts_of(
    records: Sequence[SweepRecord], metric: str, compared: Mapping[str, Configuration]
) -> list[Doubt]:
    """Edited code has no note here: the record has its own, with the cure."""
    found = []
    if edited := [name for record in records for name in record.edited_files]:
        found.append(Doubt(f"the trials ran different versions of {wording.some_of(edited)}"))
    names = defaultdict(list)
    for name, configuration in compared.items():
        if truth := ground_truth(metric, configuration.first.resolved):
            names[truth].append(name)
    if len(names) > 1:
        truths = [f"{truth} for {wording.some_of(some, 2)}" for truth, some in names.items()]
        shown = "; ".join([*truths[:_MOST_TRUTHS], *["and more"] * (len(truths) > _MOST_TRUTHS)])
        discounts = {c.first.resolved.get("gamma") for c in compared.values()} - {None}
        what = "discounts" if len(discounts) > 1 else "fixed points"
        cure = "`return`, or fix gamma" if len(discounts) > 1 else "`regret` or `return`"
        found.append(
            Doubt(
                f"{metric} cannot be compared across different {what}",
                f"Each {metric} is measured against its own truth: {shown}. Compare by {cure}.",
            )
        )
    return found
