"""A small grid seen as a picture, whose changing floor and moving distractors have no effect."""

import colorsys
import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import gymnasium as gym
import numpy as np
from pydantic import Field, validate_call

from qsweep_algos.envs.builtin.listed import ListedEnv
from qsweep_algos.envs.builtin.pictures import METADATA, Picture, enlarged
from qsweep_algos.envs.builtin.tables import check_outcomes, grid_world
from qsweep_algos.errors import InputError
from qsweep_algos.fields import Count, Probability, Whole
from qsweep_algos.mdp.finite import FiniteMDP, Ints

# The corners of the colour cube, but for the goal's black and the agent's white.
TILES = 255 * np.array(list(np.ndindex(2, 2, 2))[1:-1], np.uint8)


class PixelGrid(ListedEnv):
    """The white agent heads for the black corner. Each step draws the floor's colour anew.

    A step costs the distance that is left, as a share of the longest. The `goal` reward pays 1 on
    arrival instead, and is so sparse that DeepMDP's losses readily collapse on it.
    With `mosaic`, each of the `colours` floors is a fixed, random pattern of bright tiles.
    Distractor i drifts along row i: at each step it stays or moves right, round the edge.
    A state is cell·looks + look, where a look is a colour with a column for each distractor.
    Its bisimulation class is its cell.
    """

    metadata = METADATA

    @validate_call
    def __init__(
        self,
        *,
        size: Annotated[Count, Field(ge=2, le=12)] = 4,
        colours: Annotated[Count, Field(le=48)] = 3,
        mosaic: bool = False,
        distractors: Annotated[Whole, Field(le=12)] = 0,
        cell_pixels: Annotated[Count, Field(le=16)] = 8,
        slip: Probability = 0.0,
        reward: Literal["distance", "goal"] = "distance",
        render_mode: str | None = None,
    ) -> None:
        grid = grid_world(size=size, slip=slip).mdp
        if distractors > size:
            raise InputError(f"distractors: each needs a row, so there can be at most {size}")
        self._look_shape = (colours, *[size] * distractors)
        looks, changes = colours * size**distractors, colours * 2**distractors
        check_outcomes(grid.pair.size * looks * changes)
        k, look, change = np.indices((grid.pair.size, looks, changes)).reshape(3, -1)
        cell, action = np.divmod(grid.pair[k], grid.actions)
        at_goal = grid.terminal[cell]
        left = 1 - np.sum(np.divmod(grid.next_state, size), axis=0) / (2 * size - 2)
        start = np.repeat(~grid.terminal, looks)
        mdp = FiniteMDP.from_outcomes(
            cell * looks + look,
            action,
            grid.next_state[k] * looks + np.where(at_goal, look, self._next_looks()[look, change]),
            grid.probability[k] / changes,
            (grid.reward if reward == "goal" else 0.0 - left)[k],
            grid.terminated[k],
            start / start.sum(),
        )
        super().__init__(mdp)
        self.size, self.cell_pixels, self.render_mode = size, cell_pixels, render_mode
        if mosaic:  # RandomState's stream is the same in every NumPy.
            tiles = np.random.RandomState(0).randint(len(TILES), size=(colours, size**2))
            self.palette = TILES[tiles]
        else:
            plain = [[colorsys.hsv_to_rgb(i / colours, 0.7, 160)] for i in range(colours)]
            self.palette = np.array(plain, np.uint8)
        bright = [
            colorsys.hsv_to_rgb((i + 0.5) / distractors, 0.6, 255) for i in range(distractors)
        ]
        self._distractor_colours = np.array(bright, np.uint8).reshape(-1, 3).T
        side = size * cell_pixels
        self.observation_space = gym.spaces.Box(0, 255, (3, side, side), np.uint8)
        self.background = self._paint(self.palette.mean(axis=0))

    def observe(self, state: int) -> Picture:
        cell, colour, *columns = np.unravel_index(state, (self.size**2, *self._look_shape))
        spots = [row * self.size + int(column) for row, column in enumerate(columns)]
        return self._paint(self.palette[colour], int(cell), spots)

    def render(self) -> Any:
        return enlarged(self.observe(self.state)) if self.render_mode else None

    def _next_looks(self) -> Ints:
        """(looks, changes). All changes are equally likely."""
        colours, *sides = self._look_shape
        _, *columns = np.indices(self._look_shape).reshape(1 + len(sides), -1, 1)
        colour, *moves = np.indices((colours, *[2] * len(sides))).reshape(1 + len(sides), 1, -1)
        moved = [column + move for column, move in zip(columns, moves, strict=True)]
        looks = np.ravel_multi_index((colour, *moved), self._look_shape, mode="wrap")
        return np.broadcast_to(looks, (math.prod(self._look_shape), looks.shape[1]))

    def _paint(self, floor: Any, agent: int | None = None, spots: Sequence[int] = ()) -> Picture:
        cells = np.empty((3, self.size**2), np.uint8)
        cells[:], cells[:, -1] = floor.T, 0
        if spots:
            cells[:, spots] = self._distractor_colours
        if agent is not None:
            cells[:, agent] = 255
        square = cells.reshape(3, self.size, self.size)
        return square.repeat(self.cell_pixels, axis=1).repeat(self.cell_pixels, axis=2)
