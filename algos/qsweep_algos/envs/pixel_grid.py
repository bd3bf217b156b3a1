"""A small grid seen as a picture, whose floor changes colour to no effect."""

import colorsys
from typing import Annotated, Any, Literal

import gymnasium as gym
import numpy as np
from pydantic import Field, validate_call

from qsweep_algos.envs.listed import ListedEnv
from qsweep_algos.envs.pictures import METADATA, Picture, enlarged
from qsweep_algos.envs.tables import grid_world
from qsweep_algos.fields import Count, Probability
from qsweep_algos.mdp.finite import FiniteMDP


class PixelGrid(ListedEnv):
    """The white agent heads for the black corner. Each step draws the floor's colour anew.

    A step costs the distance that is left, as a share of the longest. The `goal` reward pays 1 on
    arrival instead, and is so sparse that DeepMDP's losses readily collapse on it.
    A state is cell·colours + colour, and its bisimulation class is its cell.
    """

    metadata = METADATA

    @validate_call
    def __init__(
        self,
        *,
        size: Annotated[Count, Field(ge=2, le=12)] = 4,
        colours: Annotated[Count, Field(le=12)] = 3,
        cell_pixels: Annotated[Count, Field(le=16)] = 8,
        slip: Probability = 0.0,
        reward: Literal["distance", "goal"] = "distance",
        render_mode: str | None = None,
    ) -> None:
        grid = grid_world(size=size, slip=slip).mdp
        k, colour, next_colour = np.indices((grid.pair.size, colours, colours)).reshape(3, -1)
        cell, action = np.divmod(grid.pair[k], grid.actions)
        at_goal = grid.terminal[cell]
        left = 1 - np.sum(np.divmod(grid.next_state, size), axis=0) / (2 * size - 2)
        start = np.repeat(~grid.terminal, colours)
        mdp = FiniteMDP.from_outcomes(
            cell * colours + colour,
            action,
            grid.next_state[k] * colours + np.where(at_goal, colour, next_colour),
            grid.probability[k] / colours,
            (grid.reward if reward == "goal" else 0.0 - left)[k],
            grid.terminated[k],
            start / start.sum(),
        )
        super().__init__(mdp)
        self.size, self.cell_pixels, self.render_mode = size, cell_pixels, render_mode
        hues = np.arange(colours) / colours
        self.palette = np.array([colorsys.hsv_to_rgb(hue, 0.7, 160) for hue in hues], np.uint8)
        side = size * cell_pixels
        self.observation_space = gym.spaces.Box(0, 255, (3, side, side), np.uint8)
        self.background = self._paint(self.palette.mean(axis=0))

    def observe(self, state: int) -> Picture:
        cell, colour = divmod(state, len(self.palette))
        return self._paint(self.palette[colour], agent=cell)

    def render(self) -> Any:
        return enlarged(self.observe(self.state)) if self.render_mode else None

    def _paint(self, floor: Any, agent: int | None = None) -> Picture:
        cells = np.empty((3, self.size**2), np.uint8)
        cells[:], cells[:, -1] = floor[:, None], 0
        if agent is not None:
            cells[:, agent] = 255
        square = cells.reshape(3, self.size, self.size)
        return square.repeat(self.cell_pixels, axis=1).repeat(self.cell_pixels, axis=2)
