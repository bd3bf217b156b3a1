"""A script's value at our points follows from its curve, and not from how it logged."""

import numpy as np
import pytest
from torch.utils.tensorboard import SummaryWriter

from qsweep_algos.script import counting
from qsweep_algos.script.curve import Curve, concerns
from qsweep_algos.script.reports import Report, Reports, ScriptError

TOTAL = 10_000
POINTS = np.arange(500, TOTAL + 1, 500)


def points(reports, tag="r"):
    curve = Curve([report for report in reports if concerns(report, tag)], tag, 1, TOTAL)
    counting.check_whole(curve, curve.reach)
    return np.array([curve.at(step) for step in POINTS])


def lines(steps, values):
    return [Report("", "r", *each) for each in zip(steps, values, strict=True)]


@pytest.mark.parametrize("every", [1, 10, 100, 500])
def test_however_often_it_reports(every):
    steps = np.arange(every, TOTAL + 1, every)
    np.testing.assert_allclose(points(lines(steps, np.sqrt(steps))), np.sqrt(POINTS))


def test_reports_off_our_points_give_the_line_between_them():
    steps = np.arange(0, TOTAL + 700, 700)
    np.testing.assert_allclose(points(lines(steps, steps / 20)), POINTS / 20)


def test_single_episodes_are_smoothed_without_lagging():
    steps = np.arange(5, TOTAL, 10)
    noisy = (steps / 20 + np.random.default_rng(s).normal(0, 50, len(steps)) for s in range(40))
    errors = np.array([points(lines(steps, values)) - POINTS / 20 for values in noisy])
    assert errors.std() < 10 and abs(errors.mean()) < 1 and abs(errors[:, -1].mean()) < 5


def test_there_is_no_value_before_the_first_report():
    np.testing.assert_equal(points(lines([TOTAL], [500])), [np.nan] * 19 + [500])


@pytest.mark.parametrize("lead", [0, 3, 12, 20])
def test_workers_are_averaged_however_far_one_leads(lead):
    first, second = lines(POINTS, [300] * 20), lines(POINTS, [100] * 20)
    pairs = zip(first[lead:], second, strict=False)
    mixed = [*first[:lead], *(each for pair in pairs for each in pair), *second[20 - lead :]]
    assert points(mixed).tolist() == [200] * 20


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (range(20), "by one at each report.*must count env steps.*steps_per_count"),
        (range(0, 400, 10), "ends at step 390.*steps_per_count"),
        ([0] * 20, "at step 0.*must count env steps"),
        ([*POINTS[:10], *POINTS[:10]], "start again: after 5,000 comes 500"),
        ([*POINTS[:4], *POINTS], "start again"),
        ([2500, 5000, 2500, 5000], "start again"),
    ],
)
def test_steps_that_cannot_be_env_steps_are_named(steps, message):
    with pytest.raises(ScriptError, match=message):
        points(lines(steps, range(len(steps))))


def write(folder, steps, value=None, **options):
    with SummaryWriter(folder, **options) as writer:
        for step in steps:
            writer.add_scalar("r", step / 20 if value is None else value, step)
    return writer


def logged(folder, tag="r"):
    return points(Reports(folder).news(ended=True), tag).tolist()


def test_folders_in_turn_a_linked_file_hparams_and_a_purge_make_one_curve(tmp_path):
    write(tmp_path / "warm_1", POINTS[:8])
    write(tmp_path / "main_1", POINTS[8:12])
    write(tmp_path / "main_1", POINTS[12:15], value=-1, filename_suffix="lost")
    writer = write(tmp_path / "main_1", POINTS[12:], purge_step=POINTS[12], filename_suffix="on")
    writer.add_hparams({"rate": 0.1}, {"r": 999})
    writer.close()
    (tmp_path / "wandb").mkdir()
    for file in (tmp_path / "warm_1").iterdir():
        (tmp_path / "wandb" / file.name).symlink_to(file)
    assert logged(tmp_path) == (POINTS / 20).tolist()


def test_two_series_of_one_tag_are_never_pooled_and_the_advice_works(tmp_path):
    write(tmp_path / "train/tb", POINTS, value=1)
    write(tmp_path / "eval/tb", POINTS, value=2)
    with pytest.raises(ScriptError, match="write eval/tb/r or train/tb/r"):
        logged(tmp_path)
    assert logged(tmp_path, "eval/tb/r") == [2] * 20
