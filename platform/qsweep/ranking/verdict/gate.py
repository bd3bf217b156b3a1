"""What makes scores unlike each other, so that no winner may be named among them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from qsweep.ranking.scores.configurations import Configuration
from qsweep.ranking.text import wording
from qsweep.store.record import SweepRecord
from qsweep.store.versions import canonical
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


def edits_between(records: Sequence[SweepRecord]) -> tuple[list[Doubt], list[str]]:
    """The doubts and notes on the user's files that the sweeps ran in different versions.

    Two versions of a method are fair to compare, and two of an env are not. Where an env is the
    user's own, any file that no method names may be part of it.
    """
    versions: dict[str, set[str]] = defaultdict(set)
    for record in records:
        ran = {(path, all_[-1]) for each in record.trials for path, all_ in each.code.items()}
        for path, digest in ran:
            for other in records:
                digest = canonical(other, path, digest)
            versions[path].add(digest)
    within = {path for record in records for path in record.edited_files}
    if not (edited := sorted(p for p in versions.keys() - within if len(versions[p]) > 1)):
        return [], []
    specs = [record.spec for record in records]
    envs = " ".join(f"{env.id} {env.args}" for spec in specs for env in spec.env)
    methods = str([(s.config, s.method(name)) for s in specs for name in s.method_names])

    def is_named(path: str, text: str) -> bool:
        return bool(re.search(rf"\b{re.escape(PurePath(path).stem)}(:|\.py)", text))

    has_own_env = re.search(r"\w:\w", envs)
    unsure = [p for p in edited if is_named(p, envs) or (has_own_env and not is_named(p, methods))]
    if not unsure:
        return [], [f"The sweeps ran different versions of {wording.some_of(edited)}."]
    note = (
        "An edit may have changed the env between the sweeps. Run the older one again, with "
        "--redo-stale, or with --accept-edits if the edit changes no result."
    )
    return [Doubt(f"the sweeps ran different versions of {wording.some_of(unsure)}", note)], []
