"""PQN's network and losses, as they follow from its settings and the env."""

from qsweep_algos.agent import Task
from qsweep_algos.deep.losses.batched import BatchedLoss
from qsweep_algos.deep.losses.temporal_difference import ReturnRegression
from qsweep_algos.deep.networks.heads import ScalarHead
from qsweep_algos.deep.networks.q_network import QNetwork
from qsweep_algos.deep.plan import EMULATOR_BYTES, LearnerPlan
from qsweep_algos.deep.pqn.settings import PQNSettings
from qsweep_algos.deep.replay.rollouts import rollout_bytes
from qsweep_algos.deep.targets.adapter import StackedTarget
from qsweep_algos.schedules import Constant


class PQNPlan(LearnerPlan):
    settings: PQNSettings

    def __init__(self, settings: PQNSettings, task: Task) -> None:
        super().__init__(settings, task, settings.rollout_size // settings.minibatches)
        self.target: StackedTarget | None = None
        if settings.target:
            sizes = settings.lanes, self.actions
            self.target = StackedTarget(settings.target, self.value, *sizes, settings.action_mask)
            self.layers.append(self.target)

    def _make_network(self) -> QNetwork:
        settings, head = self.settings, ScalarHead("squared")
        return QNetwork(settings, self.packer, self.actions, head, layer_norm=settings.layer_norm)

    def _make_losses(self) -> list[BatchedLoss]:
        return [ReturnRegression(Constant(value=1.0))]

    @property
    def update_rule(self) -> str:
        settings = self.settings
        return f"{settings.epochs * settings.minibatches} every {settings.rollout_size} steps"

    def device_bytes(self) -> int:
        """With a whole rollout, and the network's pass over it, if those are there."""
        floats = 2 * (self.network.latent_size + sum(self.network.hidden))
        rollout = self._experience_bytes() + 4 * floats * self.settings.rollout_size
        return super().device_bytes() + (rollout if self.steps_on_device else 0)

    def _experience_bytes(self) -> int:
        emulators = EMULATOR_BYTES * (self.settings.lanes - 1) * self.is_atari
        return rollout_bytes(self.settings.rollout_size, self.packer) + emulators
