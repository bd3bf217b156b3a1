"""A target, an exploration rule, a hook and a loss. Each is written for one seed."""

import math

import numpy as np
import torch
from torch import nn

from qsweep_algos.deep import Exploration, Hook, Lagging, Loss, Target


class Mellowmax(Target):
    def __init__(self, omega=5.0):
        super().__init__()
        self.omega = omega

    def forward(self, q, target_q):
        return ((self.omega * target_q).logsumexp(1) - math.log(q.shape[1])) / self.omega


class Sticky(Exploration):
    def __init__(self, switch=0.1):
        self.switch, self.offsets = switch, None

    def act(self, q, random, first):
        if first or random.random() < self.switch:
            self.offsets = 0.1 * random.gumbel(size=len(q))
        return int(np.argmax(q + self.offsets))


class Shrink(Hook):
    delay_steps = 1

    def __init__(self, keep=0.8):
        self.keep = keep

    def __call__(self, learner):
        for name, fresh in learner.fresh_weights().items():
            learner.weights[name].lerp_(fresh, 1 - self.keep)
        return {"weight_norm": sum(w.square().sum() for w in learner.weights.values()) ** 0.5}


class Foresight(Loss):
    horizon = 3

    def __init__(self, shapes, dropout=0.1):
        super().__init__()
        self.head, self.predictor = nn.Linear(shapes.latent_size, 16), nn.Linear(16, 16)
        self.slow_head, self.dropout = Lagging(self.head, tau=0.01), dropout

    def forward(self, batch):
        kept = batch.noise(batch.latent.shape[1]) > self.dropout
        guess = self.predictor(self.head(batch.latent * kept))
        cosine = torch.cosine_similarity(guess[:, None], self.slow_head(batch.ahead.latent), 2)
        return ((1 - cosine) * batch.ahead.valid).mean(1)
