from torch.nn import Linear

from qsweep_algos.deep import Loss


class Reward(Loss):
    def __init__(self, shapes):
        super().__init__()
        self.head = Linear(shapes.latent_size, 1)

    def forward(self, batch):
        return (self.head(batch.latent)[:, 0] - batch.reward).square()
