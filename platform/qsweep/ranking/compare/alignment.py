"""Reads curves that were logged at different steps off at the same ones, so that scores are alike.

Where that cannot be done, scores stay as they are, and the gate refuses them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from qsweep.ranking.scores.configurations import Curve, Curves
from qsweep.ranking.scores.contenders import SAME_STEPS, Contender, Runs
from qsweep.ranking.scores.seeds import summarised
from qsweep.spec.file.model import Objective
from qsweep.stats.estimates import Floats

_WIDEST = 0.4  # of the run, between two points. Twenty log-spaced points leave 0.38.


def aligned(
    contenders: Sequence[Contender], curves: Mapping[str, Curves], objective: Objective, env: str
) -> list[Contender]:
    """`curves` is by name."""
    whole = [c for c in contenders if c.progress == "complete" and c.runs[env].ended_between]
    ends = [end for contender in whole for end in contender.runs[env].ended_between or ()]
    is_final = objective.summary == "final"
    if (
        not ends
        or min(ends) < (1 - SAME_STEPS) * max(ends)
        or (is_final and min(ends) == max(ends))
    ):
        return list(contenders)
    runs = {c.name: curves[c.name].each_run(env, objective.metric) for c in whole}
    scored = [
        steps
        for contender in whole
        for (steps, _), score in zip(runs[contender.name], contender.runs[env].scores, strict=True)
        if not np.isnan(score)
    ]
    starts = [steps[0] for steps in scored]
    if not is_final and max(starts) > min(starts) + SAME_STEPS * max(ends):
        return list(contenders)  # or one late curve would decide which steps count for all
    grid = np.array([min(ends)], float) if is_final else _common_steps(scored)
    if grid is None:
        fewest = min(runs, key=lambda name: max(len(steps) for steps, _ in runs[name]))
        changed = {c.name: replace(c.runs[env], began=None) for c in whole if c.name == fewest}
    else:
        changed = {
            c.name: _read_off(c.runs[env], runs[c.name], grid, objective.on(env)) for c in whole
        }
    return [replace(c, runs=c.runs | {env: changed.get(c.name, c.runs[env])}) for c in contenders]


def _common_steps(logged: Sequence[Floats]) -> Floats | None:
    """Those of the coarsest curve at which every curve has a value, or one close on either side.

    Other steps give another area, and other chances at a threshold, so a finer curve loses detail.
    """
    logged = list({steps.tobytes(): steps for steps in logged}.values())
    if len(logged) == 1:
        return logged[0]
    first, last = max(steps[0] for steps in logged), min(steps[-1] for steps in logged)
    coarsest = max(logged, key=lambda steps: np.diff(steps).max(initial=0))
    grid = np.unique(np.r_[first, coarsest, last])
    grid = grid[(first <= grid) & (grid <= last)]
    for steps in logged:
        after, before = np.searchsorted(steps, grid), np.searchsorted(steps, grid, "right") - 1
        grid = grid[steps[after] - steps[before] <= SAME_STEPS * steps[-1] + 1]
    widest = np.diff(np.r_[first, grid, last]).max()
    return (
        grid
        if len(grid) > 1 and widest <= _WIDEST * last and grid[-1] >= (1 - SAME_STEPS) * last
        else None
    )


def _read_off(runs: Runs, curves: Sequence[Curve], grid: Floats, objective: Objective) -> Runs:
    scores = runs.scores.copy()
    for run in np.flatnonzero(~np.isnan(scores)).tolist():
        scores[run] = summarised(objective, grid, np.interp(grid, *curves[run])[:, None])[0]
    if objective.summary == "steps_to":
        runs = replace(runs, worst=float(grid[-1]))
    return replace(runs, scores=scores, ended_between=(int(grid[-1]),) * 2, began=int(grid[0]))
