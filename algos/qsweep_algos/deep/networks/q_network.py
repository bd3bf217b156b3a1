"""The encoder with its value head."""

import math

import torch
from torch import Tensor

from qsweep_algos.deep.networks.heads import value_head
from qsweep_algos.deep.networks.observations import SMALLEST_IMAGE_SIDE, Packer
from qsweep_algos.deep.settings import DeepQSettings
from qsweep_algos.errors import InputError
from qsweep_algos.nn.layers import Conv, Dense, Layer, UserEncoder, Weights, dense_layers, run
from qsweep_algos.nn.noisy import NoisyDense, perturbed
from qsweep_algos.nn.normalisation import normalised

# (channels, kernel, stride, padding) of each convolution, and the default of `hidden`.
_CONVOLUTIONS = {
    "nature": ((32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)),  # Mnih et al. 2015
    "small": ((32, 5, 5, 0), (64, 5, 5, 0)),  # van Hasselt et al. 2019
    "tiny": ((2, 4, 2, 1), (4, 4, 2, 1), (8, 4, 2, 1)),  # Gelada et al. 2019, for DonutWorld
    "grid": ((16, 3, 1, 0),),  # Young and Tian 2019, for MinAtar
}
_HIDDEN = {"mlp": (64, 64), "nature": (512,), "small": (256,), "tiny": (32,), "grid": (128,)}
_SMALLEST_SIDE_FOR_NATURE = 64


def _default_encoder(packer: Packer) -> str:
    if packer.kind != "image":
        return "mlp"
    if (side := min(packer.shape[:2])) < SMALLEST_IMAGE_SIDE:
        return "grid"
    return "nature" if side >= _SMALLEST_SIDE_FOR_NATURE else "tiny"


class QNetwork:
    """Packed observations (M, B, ...) to latents (M, B, D), and those to Q."""

    def __init__(
        self, settings: DeepQSettings, packer: Packer, actions: int, *, layer_norm: bool = False
    ) -> None:
        self._settings, self._packer, self.actions = settings, packer, actions
        self.dtype = torch.bfloat16 if settings.precision == "bf16" else torch.float32
        self.encoder_name = name = settings.encoder or _default_encoder(packer)
        hidden = _HIDDEN.get(name, (256,)) if settings.hidden is None else settings.hidden
        self.hidden = hidden
        self._trunk, self.latent_shape = self._make_trunk(name, hidden)
        self._bottleneck: list[Layer] = []
        if settings.latent_dim:
            sizes = math.prod(self.latent_shape), settings.latent_dim
            self._bottleneck = [Dense("encoder/latent", *sizes, False, name == "tiny")]
            self.latent_shape = (settings.latent_dim,)
        elif name == "mlp":
            hidden = ()  # The encoder has used these layers, and Q is linear in its output.
        self.latent_size = math.prod(self.latent_shape)
        self.input_shape, self.head = packer.input_shape, value_head(settings)
        outputs = (actions + settings.dueling) * self.head.width
        self._last = dense_layers("q", self.latent_size, *hidden, outputs)
        if layer_norm:
            self._trunk, self._last = normalised(self._trunk), normalised(self._last)
        self._noisy: list[NoisyDense] = []
        if settings.noisy:
            self._noisy = [NoisyDense(layer) for layer in self._last if isinstance(layer, Dense)]
            self._last = [*self._noisy]
        self.noise_size = sum(layer.noise_size for layer in self._noisy)
        self.layers = self._trunk + self._bottleneck + self._last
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
        self.head.to(device)
        self._background = None if background is None else background.to(device, self.dtype)
        for layer in self._trunk:
            if isinstance(layer, UserEncoder):
                layer.to(device)

    def perturbed(self, weights: Weights, normals: Tensor) -> Weights:
        """With one draw for the noisy layers, from (M, noise_size) normals."""
        return perturbed(self._noisy, weights, normals)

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

    def outputs(self, weights: Weights, latents: Tensor) -> Tensor:
        """The value head's, for every action."""
        y = run(self._last, weights, latents)
        if self.head.width > 1:
            y = y.unflatten(2, (-1, self.head.width))
        if self._settings.dueling:
            value, advantage = y[:, :, :1], y[:, :, 1:]
            y = value + advantage - advantage.mean(2, keepdim=True)
        return y

    def q_values(self, weights: Weights, packed: Tensor) -> Tensor:
        return self.head.expectation(self.outputs(weights, self.encode(weights, packed)))


def allowed(q: Tensor, mask: Tensor | None) -> Tensor:
    """With −∞ for the actions that the mask forbids."""
    return q if mask is None else q.where(mask, -math.inf)


def chosen(values: Tensor, actions: Tensor) -> Tensor:
    """Of (M, B, A) or (M, B, A, K), the entries for `actions` (M, B)."""
    if values.ndim == 3:
        return values.gather(2, actions.unsqueeze(2)).squeeze(2)
    # Whole rows are copied faster than `gather` finds their numbers one by one.
    firsts = torch.arange(0, values.shape[:3].numel(), values.shape[2], device=actions.device)
    rows = values.flatten(0, 2).index_select(0, firsts + actions.flatten())
    return rows.unflatten(0, actions.shape)
