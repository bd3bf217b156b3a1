"""DonutWorld, after Gelada et al. (2019): go clockwise round a track, seeing only its picture."""

from typing import Any, Literal

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from pydantic import validate_call

from qsweep_algos.envs.builtin.listed import ListedEnv
from qsweep_algos.envs.builtin.pictures import METADATA, Picture, enlarged
from qsweep_algos.mdp.finite import FiniteMDP, Floats, Ints

PIXELS = 32  # along each side of one track's picture
OUTER, INNER, HUB = 6.0, 3.0, 2.0  # radii: the ring's two edges, and where the speed falls to 0
DIRECTIONS = np.exp(2j * np.pi * np.arange(16) / 16)

Points = NDArray[np.complex128]  # a position is x + iy

_AXIS = (np.arange(PIXELS) + 0.5) * 2 * OUTER / PIXELS - OUTER
CENTRES: Points = (_AXIS[None, :] - 1j * _AXIS[:, None]).ravel()  # of the pixels, row by row


def draw_positions(rng: np.random.Generator, count: int) -> Points:
    """The start distribution: uniform in radius and in angle."""
    return rng.uniform(INNER, OUTER, count) * np.exp(2j * np.pi * rng.random(count))


def move(position: Any, direction: Any) -> Any:
    radius = np.abs(position)
    return position + direction * np.clip(np.minimum(OUTER - radius, radius - HUB), 0, 1)


def clockwise_angle(before: Any, after: Any) -> Floats:
    return np.angle(before / after)


def pixel_of(position: Any) -> Ints:
    scaled = (np.array([-position.imag, position.real]) + OUTER) * (PIXELS / (2 * OUTER))
    row, column = np.clip(scaled, 0, PIXELS - 1).astype(np.int64)
    return row * PIXELS + column


class Tracks:
    """The picture that both versions show: one track, or four with the agent on one of them."""

    def __init__(self, tracks: int, render_mode: str | None) -> None:
        self.tracks, self.render_mode = tracks, render_mode
        radius = np.abs(CENTRES).reshape(PIXELS, PIXELS)
        on_track, on_ring = (radius >= 4) & (radius <= 5), (radius >= INNER) & (radius <= OUTER)
        tiles = 1 if tracks == 1 else 2
        grey = np.select([on_track, on_ring], [128, 64]).astype(np.uint8)
        self.background: Picture = np.tile(grey, (1, tiles, tiles))
        self.observation_space: gym.Space = gym.spaces.Box(0, 255, self.background.shape, np.uint8)

    def picture(self, pixel: Any, track: int) -> Picture:
        row, column = divmod(int(pixel), PIXELS)
        picture = self.background.copy()
        picture[0, row + track // 2 * PIXELS, column + track % 2 * PIXELS] = 255
        return picture


class DonutWorld(Tracks, gym.Env):
    """The position is continuous. The reward is the clockwise change of angle, in radians."""

    metadata = METADATA

    @validate_call
    def __init__(self, *, tracks: Literal[1, 4] = 1, render_mode: str | None = None) -> None:
        super().__init__(tracks, render_mode)
        self.action_space = gym.spaces.Discrete(len(DIRECTIONS))
        self.position, self.track = complex(INNER), 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Picture, dict[str, Any]]:
        super().reset(seed=seed)
        self.position = draw_positions(self.np_random, 1)[0]
        self.track = int(self.np_random.integers(self.tracks))
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Picture, float, bool, bool, dict[str, Any]]:
        before, self.position = self.position, move(self.position, DIRECTIONS[action])
        return self._observe(), float(clockwise_angle(before, self.position)), False, False, {}

    def render(self) -> Any:
        return enlarged(self._observe()) if self.render_mode else None

    def _observe(self) -> Picture:
        return self.picture(pixel_of(self.position), self.track)


class DonutGrid(Tracks, ListedEnv):
    """Every move ends on a pixel's centre, so the states can be listed, track by track.

    Episodes start anywhere, so that episodes of one step cover all that a certificate does.
    """

    metadata = METADATA

    @validate_call
    def __init__(self, *, tracks: Literal[1, 4] = 1, render_mode: str | None = None) -> None:
        radius = np.abs(CENTRES)
        self.pixels = np.flatnonzero((radius >= HUB) & (radius <= OUTER))
        self.positions = CENTRES[self.pixels]
        targets = move(self.positions[:, None], DIRECTIONS)
        cell = np.abs(targets[..., None] - self.positions).round(9).argmin(axis=-1)
        reward = clockwise_angle(self.positions[:, None], self.positions[cell])
        track, s, a = np.indices((tracks, *cell.shape)).reshape(3, -1)
        first = track * len(cell)
        mdp = FiniteMDP.from_outcomes(
            first + s, a, first + cell[s, a], np.ones(s.size), reward[s, a]
        )
        ListedEnv.__init__(self, mdp)
        Tracks.__init__(self, tracks, render_mode)

    def observe(self, state: int) -> Picture:
        track, cell = divmod(state, len(self.pixels))
        return self.picture(self.pixels[cell], track)

    def render(self) -> Any:
        return enlarged(self.observe(self.state)) if self.render_mode else None
