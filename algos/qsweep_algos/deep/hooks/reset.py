"""Resets, as in BBF (Schwarzer et al. 2023): the network forgets, and the replay does not."""

from qsweep_algos.deep.hooks.base import Hook, SeedLearner


class Reset(Hook):
    """The encoder and any transition model keep the share `keep` of their weights, and the rest of
    each is drawn anew. All else starts afresh.
    """

    period_steps, delay_steps = 20_000, 1

    def __init__(self, keep: float = 0.5) -> None:
        if not 0 <= keep <= 1:
            raise ValueError("keep must be between 0 and 1")
        self.keep = keep

    def __call__(self, learner: SeedLearner) -> None:
        next_reset = learner.step - self.delay_steps + self.period_steps
        if learner.total_steps and next_reset > learner.total_steps:
            return  # There would be no time to recover.
        for name, fresh in learner.fresh_weights().items():
            shrinks = name.startswith(("encoder/", "transition/")) or "/transition." in name
            keep = self.keep if shrinks else 0.0
            for weights in learner.weights, learner.target_weights:
                if name in weights:
                    weights[name] = keep * weights[name] + (1 - keep) * fresh
        learner.reset_optimizer()
        learner.restart_annealing()
