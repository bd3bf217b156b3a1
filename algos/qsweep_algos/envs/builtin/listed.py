"""A Gymnasium env that plays a finite MDP, so that env and model cannot disagree."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:  # That package imports this module.
    from qsweep_algos.mdp.finite import FiniteMDP


class ListedEnv(gym.Env):
    """Observes the state's number. A subclass may show it otherwise, through `observe`."""

    def __init__(self, mdp: "FiniteMDP") -> None:
        self.mdp = mdp
        self.observation_space: gym.Space = gym.spaces.Discrete(mdp.states)
        self.action_space = gym.spaces.Discrete(mdp.actions)
        self.initial_state_distrib = mdp.start
        self.state = 0
        self._start_cumulative = np.cumsum(mdp.start)

    def observe(self, state: int) -> Any:
        return state

    def observations(self) -> NDArray[Any]:
        """Of every state, in order."""
        return np.stack([self.observe(state) for state in range(self.mdp.states)])

    @cached_property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """The table, as Gymnasium's toy-text envs give it."""
        mdp = self.mdp
        columns = (mdp.probability, mdp.next_state, mdp.reward, mdp.terminated)
        outcomes = list(zip(*(column.tolist() for column in columns), strict=True))
        table: dict[int, Any] = {state: {} for state in range(mdp.states)}
        for pair, (s, a) in enumerate(np.ndindex(mdp.states, mdp.actions)):
            table[s][a] = outcomes[mdp.indptr[pair] : mdp.indptr[pair + 1]]
        return table

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self._draw(self._start_cumulative)
        return self.observe(self.state), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        mdp = self.mdp
        if not 0 <= action < mdp.actions:
            raise ValueError(f"the actions are 0 to {mdp.actions - 1}, not {action}")
        pair = self.state * mdp.actions + int(action)
        k = mdp.indptr[pair] + self._draw(mdp.cumulative[mdp.indptr[pair] : mdp.indptr[pair + 1]])
        self.state = int(mdp.next_state[k])
        return self.observe(self.state), float(mdp.reward[k]), bool(mdp.terminated[k]), False, {}

    def _draw(self, cumulative: NDArray[np.float64]) -> int:
        return int(cumulative.searchsorted(self.np_random.random() * cumulative[-1], "right"))
