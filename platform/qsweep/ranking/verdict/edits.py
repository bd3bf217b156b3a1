"""Edits of the user's files, which make the scores from before and after them unlike."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath

from qsweep.ranking.text import wording
from qsweep.ranking.verdict.reasons import Reason
from qsweep.store.record import SweepRecord
from qsweep.store.versions import CURE, canonical


def edits_within(records: Sequence[SweepRecord]) -> list[Reason]:
    edited = [name for record in records for name in record.edited_files]
    clause = f"the trials ran different versions of {wording.some_of(edited)}"
    return [Reason("code", clause, CURE)] if edited else []


def edits_between(records: Sequence[SweepRecord]) -> tuple[list[Reason], list[str]]:
    """The reasons and notes on the user's files that the sweeps ran in different versions.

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
    cure = (
        "An edit may have changed the env between the sweeps. Run the older one again, with "
        "--redo-stale, or with --accept-edits if the edit changes no result."
    )
    return [
        Reason("code", f"the sweeps ran different versions of {wording.some_of(unsure)}", cure)
    ], []
