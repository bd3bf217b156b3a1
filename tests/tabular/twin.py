"""One seed of Q-learning in plain Python, from the equations, on the kernel's random numbers."""

import numpy as np
from scipy.special import logsumexp, softmax

from qsweep_algos import seeding
from qsweep_algos.envs.exact.model import model_of
from qsweep_algos.tabular.simulated import sampler_of

STEP, TIE, COIN, RESET = range(4)


class Twin:
    def __init__(self, env, seed, settings):
        self.mdp, self.settings = model_of(env, settings.action_mask), settings
        self.key = int(seeding.sequence(seed, "training").generate_state(1, np.uint64)[0])
        shape = self.mdp.states, self.mdp.actions
        self.q, self.other_q = np.full((2, *shape), settings.initial_q)
        self.visits = np.zeros((2, *shape), int)
        self.prior = np.ones(shape)
        if getattr(settings, "form", None) == "kl":
            self.prior = self.prior * (settings.prior or 1 / shape[1])
        self.legal = self.mdp.legal if settings.action_mask else np.ones(shape, bool)
        if getattr(settings, "form", None) == "kl":
            self.prior /= (self.prior * self.legal).sum(axis=1, keepdims=True)
        self.returns = []

    def draw(self, t, use):
        x = (self.key + (4 * t + use) * 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return divmod(x ^ x >> 31, 2**32)

    def sample(self, row, random):
        """test_sampling.py checks the alias tables against the probabilities."""
        indptr, outcomes, _ = sampler_of(self.mdp)
        column, side = divmod(random * int(indptr[row + 1] - indptr[row]), 2**32)
        index = indptr[row] + column
        if side > outcomes[index]["keep"]:
            index += outcomes[index]["alias"]
        return outcomes[index].item()[:3]

    def at(self, schedule, n):
        return float(schedule.at(n, self.settings.gamma))

    def target(self, t, outcome, q, judge):
        reward, s, terminated = outcome
        if terminated:
            return reward
        q, judge, prior = (table[s, self.legal[s]] for table in (q, judge, self.prior))
        if not hasattr(self.settings, "temperature"):
            return reward + self.settings.gamma * judge[q.argmax()]
        tau = self.at(self.settings.temperature, t + 1)
        logits = q / tau + np.log(prior)
        log_policy = logits - logsumexp(logits)
        value = np.exp(log_policy) @ (judge - tau * (log_policy - np.log(prior)))
        return reward + self.settings.gamma * value

    def choose(self, t, s):
        settings, random = self.settings, self.draw(t, STEP)[0]
        row = (self.q[s] + self.other_q[s]) / 2 if settings.variant == "double" else self.q[s]
        legal = np.flatnonzero(self.legal[s])
        row = row[legal]
        boltzmann = settings.exploration == "boltzmann"
        schedule = settings.epsilon
        if boltzmann:
            schedule = settings.exploration_temperature or settings.temperature
        level = self.at(
            schedule, 1 + (self.visits[:, s].sum() if schedule.count == "visits" else t)
        )
        if boltzmann:
            policy = softmax(row / level + np.log(self.prior[s, legal]))
            return legal[np.searchsorted(policy.cumsum(), random / 2**32)]
        action, chance = divmod(random * len(row), 2**32)
        if chance / 2**32 < level:
            return legal[action]
        best = legal[row == row.max()]
        return best[self.draw(t, TIE)[0] * len(best) // 2**32]

    def walk(self, steps):
        settings, length, score = self.settings, 0, 0.0
        for t in range(steps):
            if length == 0:
                s = self.sample(self.q.size, self.draw(t, RESET)[0])[1]
            a = self.choose(t, s)
            outcome = self.sample(s * self.mdp.actions + a, self.draw(t, STEP)[1])
            q, judge, which = self.q, self.q, 0
            if settings.variant == "double":
                which = self.draw(t, COIN)[0] % 2
                q, judge = (self.other_q, self.q) if which else (self.q, self.other_q)
            self.visits[which, s, a] += 1
            n = self.visits[which, s, a]
            alpha = self.at(settings.step_size, t + 1 if settings.step_size.count == "steps" else n)
            q[s, a] += alpha * (self.target(t, outcome, q, judge) - q[s, a])
            if settings.variant == "averaged":
                self.other_q[s, a] = ((n - 1) * self.other_q[s, a] + q[s, a]) / n
            s, score, length = outcome[1], score + outcome[0], length + 1
            if outcome[2] or length == self.mdp.time_limit:
                self.returns.append(score)
                length, score = 0, 0.0

    def sweep(self, steps):
        variant = self.settings.variant
        for t in range(steps):
            alpha, q, other = self.at(self.settings.step_size, t + 1), self.q, self.other_q
            first, second = (
                [self.sample(k, self.draw(t * q.size + k, STEP)[half]) for k in range(q.size)]
                for half in (0, 1)
            )
            backup = self.backup(t, first, q, other if variant == "double" else q)
            self.q = q + alpha * (backup - q)
            if variant == "double":
                self.other_q = other + alpha * (self.backup(t, second, other, q) - other)
            elif variant == "averaged":
                self.other_q = (t * other + self.q) / (t + 1)
            elif variant == "speedy":
                previous = self.backup(t, first, other, other)
                self.q = q + alpha * (previous - q) + (1 - alpha) * (backup - previous)
                self.other_q = q
            self.q, self.other_q = np.where(self.legal, [self.q, self.other_q], [q, other])

    def backup(self, t, outcomes, q, judge):
        return np.reshape([self.target(t, outcome, q, judge) for outcome in outcomes], q.shape)
