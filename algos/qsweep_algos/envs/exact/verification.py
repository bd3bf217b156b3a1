"""Plays an env beside its table, to see that it follows it and to learn what a table omits."""

from typing import Any, NamedTuple

import numpy as np

from qsweep_algos.envs.builtin.listed import ListedEnv
from qsweep_algos.envs.masks import legal_actions
from qsweep_algos.errors import InputError
from qsweep_algos.mdp.finite import FiniteMDP, Mask
from qsweep_algos.mdp.planning import fixed_point

TRIAL_STEPS = 500  # played to see that an env follows its own table
LIMIT_STEPS = 20_000  # played to find a time limit of the env's own
MASK_STEPS = 200_000  # the most that are played to see every state's mask
_TRUNCATIONS = 5  # that must agree
_PATIENCE = 0.999  # the discount of the policy that puts off an ending


class NoModel(Exception):
    """Its text says why."""


class _Move(NamedTuple):
    reward: float
    ended: bool
    cut: bool


class _Follower:
    """The env in the model's numbers, which count states and actions from 0."""

    def __init__(self, env: Any, mdp: FiniteMDP) -> None:
        self._env, self._mdp = env, mdp
        self.first_action = int(env.action_space.start)
        self.first_state = int(getattr(env.observation_space, "start", 0))

    def reset(self, seed: int) -> None:
        self._see(*self._env.reset(seed=seed))
        self.steps = 0
        if not (self._mdp.start[self.state] > 0 or self._mdp.start_is_estimated):
            first = self.first_state + self.state
            raise NoModel(f"it started in state {first}, outside its start distribution")

    def step(self, action: int) -> _Move:
        try:
            observation, reward, ended, cut, info = self._env.step(self.first_action + int(action))
        except InputError:
            raise
        except Exception as error:  # The user's code, which may refuse an illegal action.
            hint = ". If that is an illegal move, obey its action_mask" * (
                "action_mask" in self._info
            )
            raise NoModel(f"{self.told(self.state, action)} raised {error!r}{hint}") from error
        self._see(observation, info)
        self.steps += 1
        return _Move(reward, ended, cut)

    def legal(self) -> Mask:
        return legal_actions(self._info, self._env.action_space)

    def told(self, state: int, action: int) -> str:
        return f"action {self.first_action + action} in state {self.first_state + state}"

    def _see(self, observation: Any, info: dict[str, Any]) -> None:
        world, self._info = self._env.unwrapped, info
        listed = isinstance(world, ListedEnv)
        self.state = world.state if listed else int(observation) - self.first_state


def play_along(env: Any, mdp: FiniteMDP, wrappers: list[str]) -> None:
    """Catches a subclass whose `step` or `reset` departs from the table that it inherited."""
    player, over = _Follower(env, mdp), True
    for step, a in enumerate(np.random.default_rng(0).integers(mdp.actions, size=TRIAL_STEPS)):
        if over or step % 50 == 0:
            player.reset(step)
        s = player.state
        if mdp.legal is not None:
            if (player.legal() != mdp.legal[s]).any():
                raise NoModel("its action_mask depends on more than the state")
            a = a if mdp.legal[s, a] else mdp.legal[s].argmax()
        reward, ended, cut = player.step(a)
        span = slice(*mdp.indptr[s * mdp.actions + a :][:2])
        listed = (mdp.next_state[span] == player.state) & (mdp.terminated[span] == ended)
        if not (np.abs(mdp.reward[span][listed] - reward) <= 1e-6 * abs(reward)).any():
            through = f", as the wrapper {' and '.join(wrappers)} maps it," if wrappers else ""
            raise NoModel(
                f"{player.told(s, a)} led to state {player.first_state + player.state} with "
                f"reward {reward}, which its table P{through} does not list"
            )
        over = ended or cut


def own_time_limit(env: Any, mdp: FiniteMDP) -> int | None:
    """The step at which the env truncates every episode, if it does.

    Episodes take turns: one acts at random, and the next puts off its ending as long as it can.
    """
    alive = np.ones((mdp.states, mdp.actions))
    q = fixed_point(mdp.continuing, alive, _PATIENCE, np.zeros(mdp.states))[0]
    legal = alive > 0 if mdp.legal is None else mdp.legal
    choices = [legal, legal & (q >= q.max(axis=1, keepdims=True) - 1e-6)]
    player, episodes, longest, cuts = _Follower(env, mdp), 0, 0, []
    player.reset(0)
    for uniform in np.random.default_rng(0).random(LIMIT_STEPS).tolist():
        allowed = choices[episodes % 2][player.state].nonzero()[0]
        _, ended, cut = player.step(allowed[int(uniform * len(allowed))])
        longest = max(longest, player.steps)
        if cut and not ended:
            cuts.append(player.steps)
        if len(cuts) == _TRUNCATIONS:
            break
        if ended or cut:
            episodes += 1
            player.reset(episodes)
    if cuts and min(cuts) < longest:
        raise NoModel("it truncates episodes by a rule that is neither in P nor a fixed time limit")
    return min(cuts, default=None)


def read_masks(env: Any, mdp: FiniteMDP) -> Mask:
    """(states, actions). From the env's method `action_mask(state)`, or by visiting every state."""
    player, legal = _Follower(env, mdp), np.ones((mdp.states, mdp.actions), np.bool_)
    if _states_its_masks(env.unwrapped, player.first_state, legal):
        return legal
    known, owed = np.zeros(mdp.states, np.bool_), set(np.flatnonzero(mdp.start).tolist())
    tries, over = np.zeros(legal.shape), True
    for step in range(MASK_STEPS):
        if over:
            player.reset(step)
        if not known[s := player.state]:
            known[s], legal[s] = True, player.legal()
            tries[s, ~legal[s]] = np.inf
            span = slice(mdp.indptr[s * mdp.actions], mdp.indptr[(s + 1) * mdp.actions])
            going = legal.ravel()[mdp.pair[span]] & ~mdp.terminated[span]
            owed = {t for t in (*owed, *mdp.next_state[span][going].tolist()) if not known[t]}
            if not owed:
                return legal
        action = int(tries[s].argmin())
        tries[s, action] += 1
        _, ended, cut = player.step(action)
        over = ended or cut or player.steps >= 10 * mdp.states
    raise NoModel(
        f"{MASK_STEPS:,} steps did not show the action_mask of every state. "
        "Give the env a method action_mask(state), as Taxi has"
    )


def _states_its_masks(world: Any, first_state: int, legal: Mask) -> bool:
    try:
        stated = np.array([world.action_mask(first_state + s) for s in range(len(legal))], np.bool_)
    except (AttributeError, TypeError):  # It has no such method, or one that takes no state.
        return False
    if stated.shape == legal.shape:
        legal[:] = stated | ~stated.any(axis=1, keepdims=True)
    return stated.shape == legal.shape
