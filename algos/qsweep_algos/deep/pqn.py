"""PQN as an agent."""

from typing import ClassVar

from qsweep_algos.agent import Settings
from qsweep_algos.deep.agent import DeepQAgent
from qsweep_algos.deep.cohort import Cohort
from qsweep_algos.deep.pqn_architecture import PQNArchitecture, PQNSettings
from qsweep_algos.deep.pqn_cohort import RolloutCohort


class PQNAgent(DeepQAgent):
    """Q(λ) on many envs at once, with no replay and no target network (Gallici et al. 2025)."""

    settings_type: ClassVar[type[Settings]] = PQNSettings
    _architecture_type = PQNArchitecture
    _architecture: PQNArchitecture

    def _make_cohorts(self, groups: list[tuple[int, ...]]) -> list[Cohort]:
        return [RolloutCohort(self._architecture, seeds, self._device) for seeds in groups]
