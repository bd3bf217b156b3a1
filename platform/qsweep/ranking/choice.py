"""Which trained agent of a sweep is meant."""

from qsweep.ranking.leaderboard import leaderboard
from qsweep.ranking.standings import COMPARED
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep_algos.errors import InputError, suggestion


def choose_member(
    record: SweepRecord,
    config_id: str | None,
    env: str | None,
    seed: int | None,
    method: str | None = None,
) -> tuple[TrialRecord, int]:
    """A trial with a checkpoint, and the seed's place in it.

    The defaults are the leaderboard's best configuration, the first env and the first seed. The
    best seed would flatter the configuration. A method, given in either place, means its best.
    """
    trials = [stored for stored in record.trials if stored.checkpoint]
    if not trials:
        raise InputError(f"{record.spec.name} has no checkpoint yet")
    methods = list(record.spec.methods or ())
    if method is None and config_id in methods:
        method, config_id = config_id, None
    if method is not None:
        if method not in methods:
            hint = suggestion(method, methods) if methods else "It has no `methods`."
            raise InputError(f"{record.spec.name} has no method {method!r}. {hint}")
        if not (trials := [stored for stored in trials if stored.trial.method == method]):
            raise InputError(f"{method} has no checkpoint yet")
    ids = sorted({stored.trial.config_id for stored in trials})
    if config_id is None:
        rows = [row for row in leaderboard(record).rows if method in (None, row.method)]
        config_id = rows[0].name if rows[0].mark in COMPARED else ids[0]
    if config_id not in ids:
        hint = suggestion(config_id, ids if method else [*ids, *methods])
        raise InputError(f"no checkpoint of {config_id!r}{f' in {method}' * bool(method)}. {hint}")
    trials = [stored for stored in trials if stored.trial.config_id == config_id]

    labels = list(dict.fromkeys(stored.trial.env.label for stored in trials))
    named = {s.trial.env.label for s in trials if env == s.trial.env.id}
    label = named.pop() if len(named) == 1 else env or labels[0]
    if label not in labels:
        raise InputError(f"{label!r} is not one env of this sweep. {suggestion(label, labels)}")
    trials = [stored for stored in trials if stored.trial.env.label == label]

    members = {s: (stored, i) for stored in trials for i, s in enumerate(stored.trial.seeds)}
    if seed is not None and seed not in members:
        raise InputError(f"no checkpoint of seed {seed}. The seeds are {sorted(members)}.")
    return members[min(members) if seed is None else seed]
