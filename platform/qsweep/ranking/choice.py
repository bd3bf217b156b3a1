"""Which trained agent of a sweep is meant."""

from qsweep.ranking.leaderboard import leaderboard
from qsweep.ranking.scores.standings import COMPARED
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep_algos.catalog import SCRIPT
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
    trials = _trials_of(record, config_id, method)
    first, name = trials[0].trial, record.spec.name
    if record.spec.method(first.method).command:
        others = " Choose another method." * (record.spec.algorithms != [SCRIPT])
        raise InputError(
            f"{first.method or name} is a script, which keeps its policy to itself.{others}"
        )
    have_ended = all(stored.is_settled for stored in trials)
    if not (trials := [stored for stored in trials if stored.checkpoint]):
        why = ": its checkpoints were removed" if have_ended else " yet"
        raise InputError(f"{first.config_id} of {name} has no checkpoint{why}")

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


def _trials_of(record: SweepRecord, config_id: str | None, method: str | None) -> list[TrialRecord]:
    """Those of the configuration that is meant."""
    name, methods = record.spec.name, list(record.spec.methods or ())
    if method is None and config_id in methods:
        method, config_id = config_id, None
    if method is not None and method not in methods:
        hint = suggestion(method, methods) if methods else "It has no `methods`."
        raise InputError(f"{name} has no method {method!r}. {hint}")
    if not (trials := [each for each in record.trials if method in (None, each.trial.method)]):
        raise InputError(f"{method or name} has no checkpoint yet")
    ids = sorted({each.trial.config_id for each in trials})
    if config_id is None:
        best = next(row for row in leaderboard(record).rows if method in (None, row.method))
        saved = [each.trial.config_id for each in trials if each.checkpoint]
        config_id = best.name if best.mark in COMPARED else min(saved or ids)
    if config_id not in ids:
        hint = suggestion(config_id, ids if method else [*ids, *methods])
        raise InputError(f"no checkpoint of {config_id!r}{f' in {method}' * bool(method)}. {hint}")
    return [each for each in trials if each.trial.config_id == config_id]
