"""DeepMDP's model of the latent space."""

import torch
from torch import Tensor

from qsweep_algos.deep.network import QNetwork, chosen
from qsweep_algos.deep.settings import DeepMDPSettings
from qsweep_algos.errors import InputError
from qsweep_algos.nn.layers import Conv, Weights, dense_layers, run


class LatentModel:
    """The reward R̄(z, a), and the deterministic transition f(z, a)."""

    def __init__(self, settings: DeepMDPSettings, network: QNetwork) -> None:
        self._shape, self._actions = network.latent_shape, network.actions
        size, hidden, spatial = network.latent_size, settings.head_hidden, len(self._shape) == 3
        self.transition_name = settings.transition_model or ("conv1" if spatial else "dense")
        self._reward = dense_layers("reward", size, *hidden, self._actions)
        if self.transition_name == "dense":
            self._transition = dense_layers("transition", size, *hidden, self._actions * size)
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
        self.layers = self._reward + self._transition

    def rewards(self, weights: Weights, latents: Tensor) -> Tensor:
        """For every action: (M, B, A)."""
        return run(self._reward, weights, latents)

    def next_latents(self, weights: Weights, latents: Tensor, actions: Tensor) -> Tensor:
        """(M, B, D) in fp32. A dense model has outputs for each action; a convolution, planes."""
        if self.transition_name == "dense":
            every = run(self._transition, weights, latents).unflatten(2, (self._actions, -1))
            return chosen(every, actions)
        maps = latents.unflatten(2, self._shape)
        one_hot = actions[..., None] == torch.arange(self._actions, device=actions.device)
        planes = one_hot.to(maps.dtype)[:, :, None, None].expand(*maps.shape[:-1], -1)
        return run(self._transition, weights, torch.cat((maps, planes), -1)).flatten(2).float()
