"""DeepMDP's model of the latent space."""

from typing import Any

import torch
from torch import Tensor

from qsweep_algos.deep.dqn.settings import DeepMDPSettings
from qsweep_algos.deep.networks.q_network import QNetwork, chosen
from qsweep_algos.errors import InputError
from qsweep_algos.nn.action_conv import ActionConv
from qsweep_algos.nn.layers import Conv, Weights, dense_layers, run


class DeepMDPModel:
    """The reward R̄(z, a), and the deterministic transition f(z, a)."""

    def __init__(self, settings: DeepMDPSettings, network: QNetwork) -> None:
        self._shape, self._actions = network.latent_shape, network.actions
        size, hidden, spatial = network.latent_size, settings.head_hidden, len(self._shape) == 3
        by_default = {"auto": "conv_per_action", None: "conv1"}.get(settings.transition_model)
        self.transition_name = str(settings.transition_model)
        if by_default:
            self.transition_name = by_default if spatial else "dense"
        self._per_action: ActionConv | None = None
        self._reward = dense_layers("reward", size, *hidden, self._actions)
        if self.transition_name == "dense":
            self._transition = dense_layers("transition", size, *hidden, self._actions * size)
        elif spatial and self.transition_name == "conv_per_action":
            self._per_action = ActionConv("transition/per_action", self._shape[2], self._actions)
            self._transition = []
        elif spatial:
            channels, two = self._shape[2], self.transition_name == "conv2"
            first = Conv("transition/conv0", channels + self._actions, channels, two, padding=1)
            second = Conv("transition/conv1", channels, channels, False, padding=1)
            self._transition = [first, second] if two else [first]
        else:
            raise InputError(
                f"{self.transition_name} needs a latent that is a convolution's output. Use dense",
                ("config", "transition_model"),
            )
        self.layers: list[Any] = [*self._reward, *self._transition]
        self.layers += [self._per_action] if self._per_action else []

    def rewards(self, weights: Weights, latents: Tensor) -> Tensor:
        """For every action: (M, B, A)."""
        return run(self._reward, weights, latents)

    def next_latents(self, weights: Weights, latents: Tensor, actions: Tensor) -> Tensor:
        """(M, B, D) in fp32. conv1 and conv2 are given the action as planes of the map."""
        if self.transition_name == "dense":
            every = run(self._transition, weights, latents).unflatten(2, (self._actions, -1))
            return chosen(every, actions)
        maps = latents.unflatten(2, self._shape)
        one_hot = actions[..., None] == torch.arange(self._actions, device=actions.device)
        if self._per_action:
            return self._per_action(weights, maps, one_hot).flatten(2).float()
        planes = one_hot.to(maps.dtype)[:, :, None, None].expand(*maps.shape[:-1], -1)
        return run(self._transition, weights, torch.cat((maps, planes), -1)).flatten(2).float()
