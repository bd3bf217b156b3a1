"""Which trained agent of a sweep is meant."""

from qsweep.ranking.leaderboard import leaderboard
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep_algos.errors import InputError, suggestion


def choose_member(
    record: SweepRecord, config_id: str | None, env: str | None, seed: int | None
) -> tuple[TrialRecord, int]:
    """A trial with a checkpoint, and the seed's place in it.

    The defaults are the leaderboard's best configuration, the first env and the first seed. The
    best seed would flatter the configuration.
    """
    trials = [stored for stored in record.trials if stored.checkpoint]
    if not trials:
        raise InputError(f"{record.spec.name} has no checkpoint yet")
    ids = sorted({stored.trial.config_id for stored in trials})
    config_id = config_id or leaderboard(record).best or ids[0]
    if config_id not in ids:
        raise InputError(f"no checkpoint of {config_id!r}. {suggestion(config_id, ids)}")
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
