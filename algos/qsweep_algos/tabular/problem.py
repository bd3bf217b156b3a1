"""An env as a table sees it: numbered states and actions, and its model if it has one."""

from dataclasses import dataclass

import gymnasium as gym
from gymnasium import spaces

from qsweep_algos.envs.exact.model import model_of
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.errors import InputError
from qsweep_algos.importing import cached_until_unload
from qsweep_algos.mdp import FiniteMDP
from qsweep_algos.numbering import Numbering

MAX_PAIRS = 10**8


@dataclass(frozen=True)
class Problem:
    observation_space: gym.Space
    action_space: spaces.Discrete
    state_of: Numbering
    mdp: FiniteMDP | None

    @property
    def states(self) -> int:
        return self.state_of.count

    @property
    def actions(self) -> int:
        return int(self.action_space.n)


def problem_of(spec: EnvSpec, masked: bool) -> Problem:
    """Raises `InputError` for an env that a table cannot hold."""
    return _problem(spec, model_of(spec, masked))


@cached_until_unload(16)
def _problem(spec: EnvSpec, mdp: FiniteMDP | None) -> Problem:
    with spec.make() as env:
        observations, actions = env.observation_space, env.action_space
    if not isinstance(actions, spaces.Discrete):
        raise InputError(f"a table needs Discrete actions; {spec.label} has {actions}", ("env",))
    try:
        numbering = Numbering(observations)
    except InputError as error:
        raise InputError(f"{spec.label}: {error}. Try DeepQ", ("env",)) from None
    if numbering.count * int(actions.n) > MAX_PAIRS:
        raise InputError(
            f"{spec.label} has more than {MAX_PAIRS:,} pairs of state and action, "
            "the limit for a table. Try DeepQ",
            ("env",),
        )
    numbered = isinstance(observations, spaces.Discrete)
    return Problem(observations, actions, numbering, mdp if numbered else None)
