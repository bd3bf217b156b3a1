"""Tells when the steps that a script reports cannot be the env steps of one run."""

import numpy as np

from qsweep_algos.script.curve import SLACK, Curve
from qsweep_algos.script.reports import ScriptError

PATIENCE_S = 10.0  # before a script's pace says anything
_MANY_REPORTS = 100  # more than the episodes of an evaluation before training
_MANY_COUNTS = 10
_SLOWEST_ENV_STEPS_A_SECOND = 50
_FAR_PAST = 1.5  # times the steps that it was told to take
_MANY_PAST = 5  # reports there, where the end of a long rollout gives one


def check_so_far(curve: Curve, seconds: float, is_at_a_standstill: bool, *, guess: bool) -> None:
    """While it runs, `seconds` after its first report. Only with `guess` does its pace count."""
    if len(curve.counts) > _MANY_REPORTS and not curve.counts.any():
        raise _without_steps(curve)
    if is_at_a_standstill:
        _check_one_run(curve)
    is_slow = seconds > max(PATIENCE_S, len(curve.counts) / _SLOWEST_ENV_STEPS_A_SECOND)
    is_short = curve.reach < SLACK * curve.total
    if guess and is_slow and is_short and _counts_its_reports(curve):
        raise _miscounted(curve, "counts up by one at each report, as episodes do", is_guess=True)


def check_not_far_past(curve: Curve) -> None:
    """For a script that was told how many steps to take."""
    if len(np.unique(curve.steps[curve.steps > _FAR_PAST * curve.total])) >= _MANY_PAST:
        raise _miscounted(curve, f"has reached step {curve.reach:,.0f}", is_guess=True)


def check_whole(curve: Curve, furthest: float) -> None:
    """Once it has ended. `furthest` is the last step of any of its metrics."""
    if len(curve.counts) > 1 and not curve.counts.any():
        raise _without_steps(curve)
    _check_one_run(curve)
    if curve.stops_early and _counts_its_reports(curve) and curve.reach < curve.total / 2:
        raise _miscounted(curve, f"counts up by one at each report, to {curve.counts.max():,.0f}")
    if furthest < SLACK * curve.total and not curve.ends_in_nan:
        raise _miscounted(curve, f"ends at step {curve.reach:,.0f}")


def _counts_its_reports(curve: Curve) -> bool:
    """A running mean that is reported at every env step seldom changes."""
    if len(curve.counts) < _MANY_COUNTS or (np.diff(curve.steps) != 1).any():
        return False
    return bool(np.count_nonzero(np.diff(curve.values)) > len(curve.counts) / 2)


def _check_one_run(curve: Curve) -> None:
    """A worker that joins late also counts from 0, but then the first one goes on, or has ended."""
    steps = curve.steps
    if not len(falls := np.flatnonzero(steps[1:] < steps[:-1] / 2) + 1):
        if not len(falls := np.flatnonzero(steps[1:] < steps[:-1]) + 1):
            return
        # A few reports a run cannot fall far. Only a return to the very first step counts then.
        if not len(falls := falls[steps[falls] == steps[0]]):
            return
    before, since = steps[: falls[-1]].max(), np.diff(steps[falls[-1] :])
    is_alone = (since >= 0).all() and np.count_nonzero(since) > 0.75 * len(since)
    if is_alone and before < (1 - SLACK) * curve.total:
        raise ScriptError(
            f"the steps of the script's {curve.tag!r} start again: after {before:,.0f} comes "
            f"{steps[falls[-1]]:,.0f}. They must count the env steps of the whole run. In "
            "Stable-Baselines3, call learn() again with reset_num_timesteps=False"
        )


def _without_steps(curve: Curve) -> ScriptError:
    return ScriptError(
        f"the script reports every {curve.tag!r} at step 0. Its steps must count env steps, as in "
        "add_scalar(tag, value, env_steps), or a fixed number of them, which `steps_per_count` "
        "under `metrics` gives"
    )


def _miscounted(curve: Curve, what: str, *, is_guess: bool = False) -> ScriptError:
    return ScriptError(
        f"the script's {curve.tag!r} {what}, in a run of {curve.total:,} steps. Its steps must "
        "count env steps. If it counts updates or frames, say how many env steps each is, under "
        f"`metrics`: {{tag: {curve.tag}, steps_per_count: N}}"
        + ". If they are env steps, write 1"
        * is_guess
    )
