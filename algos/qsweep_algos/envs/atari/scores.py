"""Random and human scores of 57 Atari games, as listed by google-deepmind/dqn_zoo."""

import csv
import functools
import re
from collections.abc import Iterable
from importlib import resources

_GAME = re.compile(r"(?:ale_py:)?(?:ALE/)?([A-Za-z]+?)(?:NoFrameskip|Deterministic)?-v\d(?:\(.*)?")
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


def random_and_human(env: str) -> tuple[float, float] | None:
    """The scores that normalise to 0 and 1, for an env id or label; None for any other env."""
    game = _GAME.fullmatch(env)
    return _table().get(f"ALE/{game[1]}-v5") if game else None


def human_scores_apply(metric: str, envs: Iterable[str]) -> bool:
    return metric in _GAME_SCORES and all(random_and_human(env) for env in envs)
