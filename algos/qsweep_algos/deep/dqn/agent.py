"""DeepQ and DeepMDP as agents."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from qsweep_algos.agent import Settings
from qsweep_algos.deep.agent import Floats, NetworkAgent
from qsweep_algos.deep.dqn.device_loop import DeviceDQNLoop
from qsweep_algos.deep.dqn.loop import DQNLoop
from qsweep_algos.deep.dqn.plan import DeepMDPPlan, DQNPlan
from qsweep_algos.deep.dqn.settings import DeepMDPSettings, DeepQSettings
from qsweep_algos.deep.dqn.twin_loop import TwinDQNLoop
from qsweep_algos.deep.loop import TrainingLoop
from qsweep_algos.deep.members import Members
from qsweep_algos.nn import device
from qsweep_algos.nn.layers import Weights

_HALVED_FROM = 16  # members


class DeepQAgent(NetworkAgent):
    """DQN and its usual refinements, on any env with discrete actions."""

    settings_type: ClassVar[type[Settings]] = DeepQSettings
    _plan_type: ClassVar[Any] = DQNPlan
    _plan: DQNPlan
    _plans: list[DQNPlan]

    def _members_a_loop(self) -> int:
        """A large pack on Atari is two halves: one's emulators run while the other acts."""
        count = len(self.task.seeds)
        if self.task.gpu and self._plan.is_atari and count >= _HALVED_FROM:
            return -(-count // 2)
        return super()._members_a_loop()

    def _make_loops(self, groups: list[Members]) -> list[TrainingLoop]:
        kind = DQNLoop
        if self.task.gpu:
            needed_bytes = len(self.task.seeds) * self._plan.device_bytes()
            if not (lack := device.lack_of_room(self._device, self.task.gpu, needed_bytes)):
                kind = TwinDQNLoop if self._plan.steps_on_device else DeviceDQNLoop
            elif len(self._trials) > 1:
                raise MemoryError(f"the pack does not fit: {lack}")  # and so is split
            else:
                self.notes.append(f"the replay is in the host's memory, which is slower: {lack}")
        return [kind(members, self._device) for members in groups]

    def _probed(self, observations: Any, member: int) -> dict[str, Any]:
        outputs, settings = super()._probed(observations, member), self._plans[member].settings
        if settings.temperature is not None:  # A soft learner has its own fixed point.
            temperature = self._plan.value(settings.temperature, max(self._steps, 1))
            outputs |= {"temperature": temperature or None, "form": settings.form}
        return outputs


class DeepMDPAgent(DeepQAgent):
    """DeepQ whose latents must also predict the reward and the next latent (Gelada et al. 2019)."""

    settings_type: ClassVar[type[Settings]] = DeepMDPSettings
    _plan_type = DeepMDPPlan
    _plan: DeepMDPPlan

    def _probed(self, observations: Any, member: int) -> dict[str, Any]:
        rewards = self.predicted_rewards(observations, member)
        return super()._probed(observations, member) | {"rewards": rewards}

    def predicted_rewards(self, observations: Any, member: int = 0) -> Floats:
        """R̄(φ(s), a): (N, actions)."""
        return self._apply(self._plan.model.rewards, observations, member)

    def predicted_next_latents(self, observations: Any, member: int = 0) -> Floats:
        """f(φ(s), a): (N, actions, D)."""

        def for_every_action(weights: Weights, latents: Tensor) -> Tensor:
            actions = torch.arange(self._plan.actions, device=latents.device)
            each = (action.expand(latents.shape[:2]) for action in actions)
            return torch.stack(
                [self._plan.model.next_latents(weights, latents, a) for a in each], 2
            )

        return self._apply(for_every_action, observations, member)
