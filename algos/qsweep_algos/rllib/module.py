"""An agent's greedy policy, seen as an `RLModule`."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule

from qsweep_algos.agent import Agent


class GreedyModule(TorchRLModule):
    """A live view of one seed: it follows further training, and has no weights of its own."""

    def __init__(self, agent: Agent, member: int) -> None:
        super().__init__(
            observation_space=agent.observation_space,
            action_space=agent.action_space,
            inference_only=True,
        )
        self._agent, self._member = agent, member

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        observations = torch.as_tensor(batch[Columns.OBS]).cpu().numpy()
        return {Columns.ACTIONS: torch.as_tensor(self._agent.act(observations, self._member))}
