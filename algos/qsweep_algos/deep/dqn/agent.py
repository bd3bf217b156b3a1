"""DeepQ and DeepMDP as agents."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from qsweep_algos.agent import Settings
from qsweep_algos.deep.agent import Floats, NetworkAgent
from qsweep_algos.deep.dqn.loop import DQNLoop
from qsweep_algos.deep.dqn.plan import DeepMDPPlan, DQNPlan
from qsweep_algos.deep.dqn.settings import DeepMDPSettings, DeepQSettings
from qsweep_algos.deep.loop import TrainingLoop
from qsweep_algos.deep.members import Members
from qsweep_algos.deep.replay.frames import replay_bytes
from qsweep_algos.nn import device
from qsweep_algos.nn.layers import Weights


class DeepQAgent(NetworkAgent):
    """DQN and its usual refinements, on any env with discrete actions."""

    settings_type: ClassVar[type[Settings]] = DeepQSettings
    _plan_type: ClassVar[Any] = DQNPlan
    _plan: DQNPlan
    _plans: list[DQNPlan]

    def _make_loops(self, groups: list[Members]) -> list[TrainingLoop]:
        plan, task = self._plan, self.task
        replay = replay_bytes(self.settings.replay_capacity, plan.packer)
        needed_bytes = len(task.seeds) * (plan.learner_bytes() + replay)
        place, note = device.for_replay(self._device, task.gpu, needed_bytes)
        if note:
            self.notes.append(note)
        return [DQNLoop(members, self._device, place) for members in groups]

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
