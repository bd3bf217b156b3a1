"""What is amiss in trials that an earlier release stored."""

from qsweep.spec.model import SweepSpec
from qsweep.store.record import TrialRecord

_NOTE = "from RLlib's own state, which leaves out the replay buffer"
_WITHOUT_REPLAY = ("PPO", "APPO", "IMPALA")


def lost_replay(spec: SweepSpec, stored: TrialRecord) -> bool:
    """Whether it is an RLlib baseline that, before format 3, went on with an empty replay."""
    has_replay = spec.algorithm_of(stored.trial) not in _WITHOUT_REPLAY
    return has_replay and any(_NOTE in note for note in stored.notes)
