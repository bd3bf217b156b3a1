"""The encoder with its Q head, and DeepMDP's model of the latent space."""

import math

import torch
from torch import Tensor

from qsweep_algos.deep.observations import Packer
from qsweep_algos.deep.settings import DeepMDPSettings, DeepQSettings
from qsweep_algos.errors import InputError
from qsweep_algos.nn.layers import Conv, Dense, Layer, UserEncoder, Weights, dense_layers, run

# (channels, kernel, stride, padding) of each convolution, and the default of `hidden`.
_CONVOLUTIONS = {
    "nature": ((32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)),  # Mnih et al. 2015
    "small": ((32, 5, 5, 0), (64, 5, 5, 0)),  # van Hasselt et al. 2019
    "tiny": ((2, 4, 2, 1), (4, 4, 2, 1), (8, 4, 2, 1)),  # Gelada et al. 2019, for DonutWorld
}
_HIDDEN = {"mlp": (64, 64), "nature": (512,), "small": (256,), "tiny": (32,)}
_SMALLEST_SIDE_FOR_NATURE = 64


def _default_encoder(packer: Packer) -> str:
    if packer.kind != "image":
        return "mlp"
    return "nature" if min(packer.shape[:2]) >= _SMALLEST_SIDE_FOR_NATURE else "tiny"


class QNetwork:
    """Packed observations (M, B, ...) to latents (M, B, D), and those to Q."""

    def __init__(self, settings: DeepQSettings, packer: Packer, actions: int) -> None:
        self._settings, self._packer, self.actions = settings, packer, actions
        self.dtype = torch.bfloat16 if settings.precision == "bf16" else torch.float32
        self.encoder_name = name = settings.encoder or _default_encoder(packer)
        hidden = _HIDDEN.get(name, (256,)) if settings.hidden is None else settings.hidden
        self._trunk, self.latent_shape = self._make_trunk(name, hidden)
        self._bottleneck: list[Layer] = []
        if settings.latent_dim:
            sizes = math.prod(self.latent_shape), settings.latent_dim
            self._bottleneck = [Dense("encoder/latent", *sizes, False, name == "tiny")]
            self.latent_shape = (settings.latent_dim,)
        elif name == "mlp":
            hidden = ()  # The encoder has used these layers, and Q is linear in its output.
        self.latent_size = math.prod(self.latent_shape)
        outputs = (actions + settings.dueling) * settings.atoms
        self._head = dense_layers("q", self.latent_size, *hidden, outputs)
        self.layers = self._trunk + self._bottleneck + self._head
        self.support = torch.linspace(settings.v_min, settings.v_max, settings.atoms)
        self._background: Tensor | None = None
        plain = settings.input_scale == 1 and not settings.subtract_background
        self._reads_packed = plain and name in _CONVOLUTIONS  # A convolution scales bytes itself.

    def _make_trunk(
        self, name: str, hidden: tuple[int, ...]
    ) -> tuple[list[Layer], tuple[int, ...]]:
        shape = self._packer.input_shape
        if name == "mlp":
            sizes = (math.prod(shape), *hidden)
            return dense_layers("encoder", *sizes, relu_last=True), sizes[-1:]
        if name not in _CONVOLUTIONS:
            encoder = UserEncoder(name, shape, self.dtype)
            return [encoder], encoder.output_shape
        key = ("config", "encoder")
        if self._packer.kind != "image":
            raise InputError(
                f"the {name} encoder needs images, and this env has none. Use mlp", key
            )
        layers: list[Layer] = []
        for i, (channels, *geometry) in enumerate(_CONVOLUTIONS[name]):
            conv = Conv(f"encoder/conv{i}", shape[2], channels, True, name == "tiny", *geometry)
            layers.append(conv)
            shape = (conv.side(shape[0]), conv.side(shape[1]), channels)
        if min(shape) < 1:
            sides = "×".join(map(str, self._packer.shape[:2]))
            raise InputError(f"{sides} images are too small for {name}. Use tiny or mlp", key)
        return layers, shape

    def place(self, device: torch.device, background: Tensor | None) -> None:
        """Moves the constants to the device. `background` is an input to subtract from each."""
        self.support = self.support.to(device)
        self._background = None if background is None else background.to(device, self.dtype)
        for layer in self._trunk:
            if isinstance(layer, UserEncoder):
                layer.to(device)

    def inputs(self, packed: Tensor) -> Tensor:
        x = self._packer.unpack(packed, self.dtype)
        if self._background is not None:
            x.sub_(self._background)
        return x if self._settings.input_scale == 1 else x.mul_(self._settings.input_scale)

    def encode(self, weights: Weights, packed: Tensor) -> Tensor:
        x = packed if self._reads_packed else self.inputs(packed)
        x = run(self._trunk, weights, x.flatten(2) if self.encoder_name == "mlp" else x).flatten(2)
        if not self._bottleneck:
            return x
        # The sigmoid. Torch's own rounds a tensor's last few values differently, and so by member.
        return (run(self._bottleneck, weights, x) / 2).tanh() / 2 + 0.5

    def head(self, weights: Weights, latents: Tensor) -> Tensor:
        """Q as (M, B, A); or under C51 its log-probabilities, (M, B, A, atoms)."""
        y = run(self._head, weights, latents)
        categorical = self._settings.atoms > 1
        if categorical:
            y = y.unflatten(2, (-1, self._settings.atoms))
        if self._settings.dueling:
            value, advantage = y[:, :, :1], y[:, :, 1:]
            y = value + advantage - advantage.mean(2, keepdim=True)
        return y.log_softmax(-1) if categorical else y

    def expectation(self, head: Tensor) -> Tensor:
        return (head.exp() * self.support).sum(-1) if self._settings.atoms > 1 else head

    def q_values(self, weights: Weights, packed: Tensor) -> Tensor:
        return self.expectation(self.head(weights, self.encode(weights, packed)))


class LatentModel:
    """The reward R̄(z, a), the deterministic transition f(z, a), and a decoder if it is trained."""

    def __init__(self, settings: DeepMDPSettings, packer: Packer, network: QNetwork) -> None:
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
        self._decoder: list[Layer] = []
        if "reconstruction" in settings.loss_weights():
            outputs = math.prod(packer.input_shape)
            self._decoder = dense_layers("reconstruction", size, *hidden, outputs)
        self.layers = self._reward + self._transition + self._decoder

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

    def decode(self, weights: Weights, latents: Tensor) -> Tensor:
        return run(self._decoder, weights, latents)


def chosen(values: Tensor, actions: Tensor) -> Tensor:
    """Of (M, B, A) or (M, B, A, K), the entries for `actions` (M, B)."""
    index = actions.unsqueeze(2)
    if values.ndim == 4:
        index = index.unsqueeze(3).expand(-1, -1, -1, values.shape[3])
    return values.gather(2, index).squeeze(2)
