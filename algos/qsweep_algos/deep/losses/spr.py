"""SPR (Schwarzer et al. 2021): DeepMDP's transition loss, unrolled, and taken on unit vectors.

So it cannot fall by shrinking the latents. A model steps the latent forward by the actions that
were taken, and each step must point the way that the target network's view of the real state does.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from qsweep_algos.deep.losses.base import Loss, Shapes, Transitions
from qsweep_algos.deep.networks.q_network import renormalised


class SPR(Loss):
    def __init__(self, shapes: Shapes, horizon: int = 5) -> None:
        super().__init__()
        self.horizon, self.actions, self.shape = horizon, shapes.actions, shapes.latent
        width = self.shape[-1]
        first, second = (
            nn.Conv2d(n, width, 3, padding=1) if len(self.shape) == 3 else nn.Linear(n, width)
            for n in (width + self.actions, width)
        )
        self.transition = nn.Sequential(first, nn.ReLU(), second, nn.ReLU())
        self.predictor = nn.Linear(shapes.projection_size, shapes.projection_size)

    def forward(self, batch: Transitions) -> Tensor:
        latents = [renormalised(batch.latent)]
        for action in batch.ahead.action.unbind(1):
            latents.append(self.step(latents[-1], action))
        predicted = self.predictor(batch.project(torch.stack(latents[1:], 1)))
        goal = batch.target_project(renormalised(batch.ahead.target_latent))
        cosine = (functional.normalize(predicted, dim=2) * functional.normalize(goal, dim=2)).sum(2)
        return ((2 - 2 * cosine) * batch.ahead.valid).mean(1)

    def step(self, latent: Tensor, action: Tensor) -> Tensor:
        """On a feature map, the action is given as planes."""
        x, one_hot = latent.unflatten(1, self.shape), action[:, None] == torch.arange(self.actions)
        planes = one_hot.float().view(len(x), *[1] * (x.ndim - 2), -1).expand(*x.shape[:-1], -1)
        following = self.transition(torch.cat((x, planes), -1).movedim(-1, 1))
        return renormalised(following.movedim(1, -1).flatten(1))
