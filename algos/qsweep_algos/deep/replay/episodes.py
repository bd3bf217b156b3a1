"""What is kept of each lane's episodes: their seeds, their scores, and the actions to replay."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qsweep_algos import seeding
from qsweep_algos.compiling import compiled

Ints = NDArray[np.int64]

UNSEEDED = -1
_RECENT_EPISODES = 20  # of a member, shared out among its lanes
_SPARE_ACTIONS = 256


class EpisodeLog:
    """A lane's state is the number of its episode, which gives the seed, and the actions since.

    The loops are compiled, since on a small network NumPy's cost for each call would show.
    """

    def __init__(self, seeds: tuple[int, ...], lanes_per_seed: int) -> None:
        self._members, count = len(seeds), len(seeds) * lanes_per_seed
        words = [seeding.sequence(seed, "env").generate_state(2 * lanes_per_seed) for seed in seeds]
        self._seeding = np.reshape(words, (count, 2)).astype(np.int64)  # the first, and the stride
        self._seeding[:, 1] |= 1  # Odd: no seed comes twice.
        # The episode's number, that of the last one that was seeded, and the steps since then.
        self._counts = np.zeros((count, 3), np.int64)
        self._actions = np.zeros((count, 0), np.int32)
        self._room = 0  # steps that are sure to fit
        self.scores = np.zeros(count)
        self._recent = np.full((count, -(-_RECENT_EPISODES // lanes_per_seed)), np.nan)

    def seeds(self) -> Ints:
        """What each lane was last seeded with."""
        return (self._seeding[:, 0] + self._seeding[:, 1] * self._counts[:, 1]) % 2**31

    def note(self, lanes: Ints, actions: Ints, rewards: Any, over: NDArray[np.bool_]) -> Ints:
        """One step of these lanes. Returns those whose episode it ended."""
        if not self._room:
            self._make_room()
        self._room -= 1
        kept = self._counts, self._actions, self.scores, self._recent
        return _note(*kept, lanes, actions, rewards, over)

    def begin(self, lanes: Ints, unseeded_steps: int) -> Ints:
        """Their next seeds: `UNSEEDED` until `unseeded_steps` have passed since the last."""
        return _begin(self._counts, self._seeding, self.scores, lanes, unseeded_steps)

    def recent_returns(self) -> NDArray[np.float64]:
        """For each member."""
        kept = (row[~np.isnan(row)] for row in self._recent.reshape(self._members, -1))
        return np.array([scores.mean() if scores.size else np.nan for scores in kept])

    def get_state(self, lane: int) -> dict[str, Any]:
        (episode, seeded, steps), recent = self._counts[lane].tolist(), self._recent[lane]
        return {
            "episode": episode,
            "seeded_episode": seeded,
            "actions": self._actions[lane, :steps].copy(),
            "recent_returns": recent[~np.isnan(recent)],
        }

    def set_state(self, lane: int, state: dict[str, Any]) -> None:
        episode, actions, recent = state["episode"], state["actions"], state["recent_returns"]
        self._counts[lane] = episode, state["seeded_episode"], len(actions)
        self._make_room()
        self._actions[lane, : len(actions)] = actions
        self._recent[lane] = np.nan
        if len(recent):
            self._recent[lane, -len(recent) :] = recent

    def arrays(self, longest: int) -> list[NDArray[Any]]:
        """All that it keeps, for a GPU that logs episodes of up to `longest` steps."""
        if (lacking := longest - self._actions.shape[1]) > 0:
            self._actions = np.pad(self._actions, ((0, 0), (0, lacking)))
        return [self._seeding, self._counts, self._actions[:, :longest], self.scores, self._recent]

    def _make_room(self) -> None:
        longest, width = int(self._counts[:, 2].max()), self._actions.shape[1]
        if width < (needed := longest + _SPARE_ACTIONS):
            self._actions = np.pad(self._actions, ((0, 0), (0, 2 * needed - width)))
        self._room = self._actions.shape[1] - longest


@compiled
def _note(
    counts: Any,
    history: Any,
    scores: Any,
    recent: Any,
    lanes: Any,
    actions: Any,
    rewards: Any,
    over: Any,
) -> Any:
    assert len(lanes) == len(actions) == len(rewards) == len(over)
    ended, count = np.empty(len(lanes), np.int64), 0
    for i, lane in enumerate(lanes):
        history[lane, counts[lane, 2]] = actions[i]
        counts[lane, 2] += 1
        scores[lane] += rewards[i]
        if over[i]:
            for k in range(1, recent.shape[1]):
                recent[lane, k - 1] = recent[lane, k]
            recent[lane, -1], ended[count] = scores[lane], lane
            count += 1
    return ended[:count]


@compiled
def _begin(counts: Any, seeding: Any, scores: Any, lanes: Any, unseeded_steps: int) -> Any:
    seeds = np.empty(len(lanes), np.int64)
    for i, lane in enumerate(lanes):
        counts[lane, 0] += 1
        scores[lane], seeds[i] = 0, UNSEEDED
        if counts[lane, 2] >= unseeded_steps:
            counts[lane, 1], counts[lane, 2] = counts[lane, 0], 0
            seeds[i] = (seeding[lane, 0] + seeding[lane, 1] * counts[lane, 1]) % 2**31
    return seeds
