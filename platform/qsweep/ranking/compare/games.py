"""What is particular to Atari in score files: the games' names, and whether scores are raw."""

import difflib
import math
import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from qsweep.ranking.compare.headings import letters
from qsweep.stats.estimates import Floats
from qsweep_algos.envs.atari.scores import all_games, game_of, games, random_and_human

_MINATAR = {"asterix", "breakout", "freeway", "seaquest", "spaceinvaders"}
_ALIASES = {"montezumasrevenge": "montezumarevenge", "upanddown": "upndown"}


def bare_games(envs: list[str], others: Iterable[str], *, is_ale: bool) -> dict[str, str]:
    """The id for each env that is the bare name of a game: that of `others`, if they have one.

    A `tennis` among other envs may be any env, and MinAtar's games have the names of ALE's.
    """
    by_name = {_bare(game): game for game in all_games()}
    bare = {e: by_name[n] for e in envs if (n := _ALIASES.get(letters(e), letters(e))) in by_name}
    ids = [env for env in {*envs, *others} if game_of(env) in by_name.values()]
    is_most = len(bare) > len(envs) / 2 and not {*map(letters, bare)} <= _MINATAR
    if not (is_ale or ids or is_most):
        return {}
    used = {env: [each for each in ids if game_of(each) == game] for env, game in bare.items()}
    return {env: used[env][0] if len(used[env]) == 1 else game for env, game in bare.items()}


def misspelt_game(envs: Collection[str]) -> tuple[str, str] | None:
    """An env that would cost the others their human scale, and the game that it is like."""
    lacking = [env for env in envs if not random_and_human(env)]
    by_name = {_bare(game): game for game in games()}
    for env in lacking if len(lacking) < len(envs) else ():
        near = difflib.get_close_matches(_bare(env), by_name, n=1, cutoff=0.75)
        if near and game_of(env) not in all_games():
            return env, by_name[near[0]]
    return None


def times_random(scores: Mapping[str, Floats]) -> float:
    """The best run over random play's score, in the median game where that is 100 or more.

    It is about 1 or more for raw scores, and far less for normalised ones. NaN if none tells.
    """
    ratios = [
        np.nanmax(np.abs(values)) / ends[0]
        for env, values in scores.items()
        if (ends := random_and_human(env)) and ends[0] >= 100 and not np.isnan(values).all()
    ]
    return float(np.median(ratios)) if ratios else math.nan


def _bare(env: str) -> str:
    return re.sub(r"^ale/|(noframeskip)?-v\d+$", "", env.lower())
