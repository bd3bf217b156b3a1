"""PQN as an agent."""

from typing import ClassVar

from qsweep_algos.agent import Settings
from qsweep_algos.deep.agent import NetworkAgent
from qsweep_algos.deep.loop import TrainingLoop
from qsweep_algos.deep.members import Members
from qsweep_algos.deep.pqn.loop import PQNLoop
from qsweep_algos.deep.pqn.plan import PQNPlan
from qsweep_algos.deep.pqn.settings import PQNSettings
from qsweep_algos.deep.pqn.twin_loop import TwinPQNLoop


class PQNAgent(NetworkAgent):
    """Q(λ) on many envs at once, with no replay and no target network (Gallici et al. 2025)."""

    settings_type: ClassVar[type[Settings]] = PQNSettings
    _plan_type = PQNPlan
    _plan: PQNPlan

    def _make_loops(self, groups: list[Members]) -> list[TrainingLoop]:
        kind = TwinPQNLoop if self._plan.steps_on_device else PQNLoop
        return [kind(members, self._device) for members in groups]
