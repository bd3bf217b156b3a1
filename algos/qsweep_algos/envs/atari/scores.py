"""Random and human scores of 57 Atari games, as listed by google-deepmind/dqn_zoo."""

import csv
import functools
import re
from collections.abc import Iterable
from importlib import resources

_GAME = re.compile(
    r"(?:ale_py:)?(?:ALE/)?([A-Za-z0-9]+?)(?:NoFrameskip|Deterministic)?-v\d(?:\(.*)?"
)
_GAME_SCORES = ("return", "train_return", "score")  # the metrics that a human's score compares with


@functools.cache
def _table() -> dict[str, tuple[float, float]]:
    lines = (resources.files(__package__) / "scores.csv").read_text("utf-8").splitlines()
    return {
        row["env"]: (float(row["random"]), float(row["human"])) for row in csv.DictReader(lines)
    }


def games() -> list[str]:
    """The ids that have scores."""
    return list(_table())


@functools.cache
def all_games() -> frozenset[str]:
    """The ids of all ALE's games, with scores or without."""
    from ale_py.registration import rom_id_to_name
    from ale_py.roms import get_all_rom_ids

    return frozenset(f"ALE/{rom_id_to_name(rom)}-v5" for rom in get_all_rom_ids())


def game_of(env: str) -> str:
    """The id that an env id or label has if it is a game: ALE/Pong-v5 for PongNoFrameskip-v4."""
    return f"ALE/{game[1]}-v5" if (game := _GAME.fullmatch(env)) else ""


def random_and_human(env: str) -> tuple[float, float] | None:
    """The scores that normalise to 0 and 1, for an env id or label; None for any other env."""
    return _table().get(game_of(env))


def human_scores_apply(metric: str, envs: Iterable[str]) -> bool:
    return metric in _GAME_SCORES and all(random_and_human(env) for env in envs)
