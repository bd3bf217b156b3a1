"""Environments. Importing this package registers the `qsweep/...` ids with Gymnasium."""

import gymnasium as gym

__all__: list[str] = []

# Entry points are text, so that nothing heavy loads before an env is made.
for _name, _entry_point, _limit in [
    ("Table", "tables:table", None),
    ("RandomDense", "tables:random_dense", None),
    ("Garnet", "tables:garnet", None),
    ("Hard", "tables:hard", None),
    ("Chain", "tables:chain", None),
    ("GridWorld", "tables:grid_world", None),
    ("DonutWorld", "donut:DonutWorld", 100),
    ("DonutGrid", "donut:DonutGrid", 100),
    ("PixelGrid", "pixel_grid:PixelGrid", 50),
]:
    gym.register(
        f"qsweep/{_name}-v0", f"{__name__}.builtin.{_entry_point}", max_episode_steps=_limit
    )
