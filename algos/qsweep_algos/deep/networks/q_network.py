"""The encoder with its value head."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from qsweep_algos.deep.networks import encoders
from qsweep_algos.deep.networks.heads import ValueHead
from qsweep_algos.deep.networks.observations import Packer
from qsweep_algos.deep.settings import NetworkSettings
from qsweep_algos.nn.layers import Dense, Initialisation, Layer, Weights, dense_layers, run
from qsweep_algos.nn.noisy import NoisyDense, perturbed
from qsweep_algos.nn.normalisation import normalised
from qsweep_algos.nn.residual import run_recording, unnested

Run = Callable[[list[Layer], Weights, Tensor], Tensor]

OWN_ACTIONS = "own actions"  # among the weights of a pack whose games have unlike actions


class QNetwork:
    """Packed observations (M, B, ...) to latents (M, B, D), and those to Q.

    With a `noisy_sigma`, the layers after the latent are noisy.
    """

    def __init__(
        self,
        settings: NetworkSettings,
        packer: Packer,
        actions: int,
        head: ValueHead,
        *,
        dueling: bool | str = False,
        noisy_sigma: float | None = None,
        layer_norm: bool = False,
    ) -> None:
        self._settings, self._packer, self._dueling = settings, packer, dueling
        self.actions, self.head, self.input_shape = actions, head, packer.input_shape
        self.dtype = torch.bfloat16 if settings.precision == "bf16" else torch.float32
        self.encoder_name = name = settings.encoder or encoders.default_encoder(packer)
        hidden = encoders.HIDDEN.get(name, (256,)) if settings.hidden is None else settings.hidden
        self.hidden = hidden

        usual: dict[str, Initialisation] = {"tiny": "kaiming", "impala": "xavier"}
        start = settings.initialisation or usual.get(name, "torch")
        self._trunk, shape = encoders.encoder_layers(name, settings, packer, hidden, start)
        if packer.field_size:  # They join what the convolutions have made of the image.
            shape = (math.prod(shape) + packer.field_size,)
        self._bottleneck: list[Layer] = []
        if size := settings.latent_dim:
            self._bottleneck = [Dense("encoder/latent", math.prod(shape), size, False, start)]
            shape = (size,)
        elif name == "mlp":
            hidden = ()  # The encoder has used these layers, and Q is linear in its output.
        self.latent_shape, self.latent_size = shape, math.prod(shape)

        # Q comes from one stack of layers, or the value and the advantages from one each.
        rows = {"q": actions + bool(dueling)}
        if dueling == "separate":
            rows = {"q/value": 1, "q/advantage": actions}
        start = "torch" if noisy_sigma else settings.initialisation or "torch"
        streams: list[Any] = [
            dense_layers(stream, self.latent_size, *hidden, n * head.width, initialisation=start)
            for stream, n in rows.items()
        ]
        self.projection = [stream[0].name for stream in streams if hidden]  # first layers
        self.projection_size = len(rows) * hidden[0] if hidden else self.latent_size
        if layer_norm:
            self._trunk, streams = normalised(self._trunk), [normalised(x) for x in streams]
        if noisy_sigma:
            streams = [[NoisyDense(x, noisy_sigma) for x in each] for each in streams]
        self._streams, last = streams, [layer for stream in streams for layer in stream]
        self._noisy = last if noisy_sigma else []
        self.noise_size = sum(layer.noise_size for layer in self._noisy)
        self.layers: list[Layer] = unnested(self._trunk) + self._bottleneck + last

        self._background: Tensor | None = None
        plain = settings.input_scale == 1 and not settings.subtract_background
        plain = plain and not packer.field_size
        self._reads_packed = plain and name in encoders.CONVOLUTIONAL  # They scale bytes.

    def place(self, device: torch.device, background: Tensor | None) -> None:
        """Moves the constants to the device. `background` is an input to subtract from each."""
        self.head.to(device)
        self._background = None if background is None else background.to(device, self.dtype)

    def perturbed(self, weights: Weights, normals: Tensor) -> Weights:
        """With one draw for the noisy layers, from (M, noise_size) normals."""
        return perturbed(self._noisy, weights, normals)

    def inputs(self, packed: Tensor) -> Tensor:
        x = self._packer.unpack(packed, self.dtype)
        if self._background is not None:
            x.sub_(self._background)
        return x if self._settings.input_scale == 1 else x.mul_(self._settings.input_scale)

    def encode(self, weights: Weights, packed: Tensor, run: Run = run) -> Tensor:
        x = packed if self._reads_packed else self.inputs(packed)
        x = run(self._trunk, weights, x.flatten(2) if self.encoder_name == "mlp" else x).flatten(2)
        if self._packer.field_size:
            x = torch.cat((x, self._packer.fields(packed).to(x.dtype)), 2)
        if self._bottleneck:
            # The sigmoid. Torch's own rounds a tensor's last values differently, and so by member.
            x = (run(self._bottleneck, weights, x) / 2).tanh() / 2 + 0.5
        return renormalised(x) if self._settings.renormalise else x

    def outputs(self, weights: Weights, latents: Tensor, run: Run = run) -> Tensor:
        """The value head's, for every action."""
        y, *others = (run(stream, weights, latents) for stream in self._streams)
        if others:
            y = torch.cat((y, *others), 2)
        if self.head.width > 1:
            y = y.unflatten(2, (-1, self.head.width))
        if self._dueling:
            value, advantage = y[:, :, :1], y[:, :, 1:]
            y = value + advantage - _mean(advantage, weights.get(OWN_ACTIONS))
        return y

    def q_values(self, weights: Weights, packed: Tensor) -> Tensor:
        return self.head.expectation(self.outputs(weights, self.encode(weights, packed)))

    def activations(self, weights: Weights, packed: Tensor) -> Weights:
        """What comes out of each ReLU, by its layer's name."""
        found: Weights = {}
        recording = functools.partial(run_recording, found)
        self.outputs(weights, self.encode(weights, packed, recording), recording)
        return found


def _mean(advantage: Tensor, own: Tensor | None) -> Tensor:
    if own is None:
        return advantage.mean(2, keepdim=True)
    own = own[..., None] if advantage.ndim == 4 else own
    return advantage.where(own, 0).sum(2, keepdim=True) / own.sum(2, keepdim=True)


def renormalised(latents: Tensor) -> Tensor:
    """Each along the last axis, scaled so that its least value is 0 and its greatest 1."""
    least, most = latents.amin(-1, keepdim=True), latents.amax(-1, keepdim=True)
    return (latents - least) / (most - least).clamp(min=1e-5)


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
