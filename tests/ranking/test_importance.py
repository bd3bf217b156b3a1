import itertools

import numpy as np
import pytest
from benchmarks.made_up import SHARES, covered, importances
from records import STEPS, record, trial

from qsweep.ranking.importance import Importance, sentences
from qsweep.ranking.leaderboard import leaderboard
from qsweep.spec.file.space import Space
from qsweep.stats.importance import Factor, effects


def swept(config, score, samples=1, noise=0.1, pruned=lambda settings: False, seeds=5):
    """The board of a sweep over this `config`, with the real labels and draws."""
    rng, trials = np.random.default_rng(0), []
    points = itertools.chain(*(Space(config).points(0, sample) for sample in range(samples)))
    for index, point in enumerate(points):
        keys = {"label": point.label, "swept": point.swept, "config": point.config}
        if pruned(point.config):
            keys |= {"status": "pruned", "steps": STEPS[:1]}
        scores = rng.normal(score(point.config), noise, seeds)
        trials.append(trial(f"c{index:03}", scores, draws=point.draws, **keys))
    return leaderboard(record(trials, config=config))


def grid(*values):
    return {"grid_search": list(values)}


@pytest.mark.parametrize("asha", [False, True])
@pytest.mark.parametrize("search", ["grid", "random", "optuna"])
def test_an_additive_scores_shares_are_found_and_lie_in_their_intervals(search, asha):
    rng = np.random.default_rng(0)
    found = np.array([importances(search, rng, noise=0.3, asha=asha) for _ in range(5)])
    assert np.abs(found[..., 0] - [*SHARES.values()]).mean() < 0.04
    assert covered(found).mean() >= 0.85 and np.diff(found[..., 1:]).mean() < 0.2


def test_the_interval_over_seeds_holds_the_true_share():
    a, b = (axis.ravel() for axis in np.meshgrid([0.0, 1, 2], [0.0, 1, 2]))
    rng, factors = np.random.default_rng(0), [Factor(a), Factor(b)]
    found = [effects(factors, rng.normal(np.c_[2 * a + b], 1, (9, 6)))[0] for _ in range(300)]
    assert 0.9 <= np.mean([effect.low <= 0.8 <= effect.high for effect in found]) < 1


def test_one_sentence_has_the_share_and_the_good_range_and_only_what_matters_has_an_edge():
    config = {"a": grid(1, 2, 3, 4), "b": grid(0.1, 0.2, 0.3), "idle": grid(1, 2)}
    board = swept(config, lambda c: 10 * min(c["a"], 3) + 40 * c["b"])
    assert board.importance_frame.setting.tolist() == ["a", "b", "idle"]
    assert list(board.importance_frame) == ["setting", "importance", "low", "high"]
    (sentence,) = board.findings
    assert sentence.startswith("What mattered: a (87% of the variation, 8")
    assert "good at 3 to 4" in sentence and "idle explained little of it" in sentence
    edges = [note for note in board.warnings if "edge" in note]
    assert any("best b" in note for note in edges) and not any("idle" in note for note in edges)


def test_in_pure_noise_nothing_matters():
    board = swept({"a": grid(1, 2), "b": grid(1, 2)}, lambda c: 0)
    assert board.importance_frame.importance.max() == 0 and not board.warnings
    assert board.findings[0].startswith("No setting")


def test_a_slope_that_each_seed_has_its_own_way_seldom_matters():
    rng, found = np.random.default_rng(0), []
    for _ in range(40):
        a, b = rng.random((2, 30))
        scores = np.outer(a, rng.normal(0, 1, 5)) + rng.normal(0, 0.1, (30, 5))
        found.append(effects([Factor(a, smooth=True), Factor(b, smooth=True)], scores)[0])
    assert np.mean([effect.low > 0 for effect in found]) <= 0.1


def test_interplay_is_no_settings_share():
    board = swept({"a": grid(-1, 1), "b": grid(-1, 1)}, lambda c: c["a"] * (1 + c["b"]), noise=0.01)
    assert board.importance_frame.importance.tolist() == pytest.approx([0.5, 0], abs=0.02)
    assert "b explained little of it alone, but 50% comes of settings acting" in board.findings[0]


def test_a_large_share_that_the_seeds_leave_in_doubt_is_not_called_little():
    found = [Importance("a", 0.7, 0.4, 1, "3"), Importance("b", 0.3, 0, 0.6, "")]
    assert sentences({None: found})[0].endswith("good at 3); these seeds leave b unclear.")


@pytest.mark.parametrize(("best", "good"), [(70, "50 to 90"), (54, "30 to 80"), (0, "0 to 50")])
def test_the_good_values_of_a_long_list_were_tried_and_lose_at_most_15_percent(best, good):
    values = np.arange(0, 150, 10)
    within = values[(values - best) ** 2 <= 0.15 * ((values - best) ** 2).max()]
    assert good == f"{within[0]} to {within[-1]}"
    board = swept({"a": grid(*values.tolist())}, lambda c: -((c["a"] - best) ** 2))
    assert f"good at {good}" in board.findings[0]


@pytest.mark.parametrize(
    "schedules",
    [
        grid(0.1, 0.2, {"kind": "polynomial", "power": grid(0.5, 0.7, 0.9)}),
        grid(0.1, 0.2, *({"kind": "polynomial", "power": power} for power in (0.5, 0.7, 0.9))),
    ],
)
def test_a_number_inside_a_schedule_is_a_setting_of_its_own(schedules):
    def score(config):
        return 0 if isinstance(size := config["step_size"], float) else (size["power"] - 0.7) * 50

    board = swept({"step_size": schedules}, score)
    levels = {setting.name: setting.levels for setting in board.settings}
    assert levels == {
        "step_size": ["constant", "polynomial"],
        "step_size.value": [0.1, 0.2],
        "step_size.power": [0.5, 0.7, 0.9],
    }
    first = board.importance[0]
    assert (first.setting, first.good) == ("step_size.power", "0.9") and first.share > 0.95


@pytest.mark.parametrize("samples", [12, 40])
def test_a_setting_that_was_pruned_on_both_sides_of_its_good_range_matters(samples):
    config = {"a": {"uniform": [0.4, 1]}, "idle": {"loguniform": [1e-4, 1]}}

    def is_bad(settings):
        return not 0.6 < settings["a"] < 0.9

    a, idle = swept(config, lambda c: -9 * is_bad(c), samples, pruned=is_bad).importance
    assert a.setting == "a" and a.share > 0.5 and a.high > 0.8 and not idle.matters
    ends = [float(end) for end in a.good.split(" to ")]
    assert ends == pytest.approx([0.6, 0.9], abs=1.5 / samples + 0.03)  # a few samples' spacing


def test_a_pruned_score_counts_by_how_it_stood_then_though_all_scores_fell_later():
    noise, trials = np.array([0, 0.01, -0.01]), []
    for index, (a, idle) in enumerate(itertools.product(range(4), range(3))):
        curve = np.array([[100 + a], [a], [a], [a]]) + np.roll(noise, idle)
        keys = {"steps": STEPS[:1], "status": "pruned"} if a < 2 else {}
        settings = {"a": a, "idle": idle}
        trials.append(trial(f"c{index}", curve[: 1 if keys else 4], swept=settings, **keys))
    first = leaderboard(record(trials)).importance[0]
    assert (first.setting, first.good) == ("a", "3") and first.low > 0.95


def test_a_diverged_configuration_counts_as_bad():
    board = swept({"a": grid(1, 2, 3), "idle": grid(1, 2)}, lambda c: (1, 1, np.nan)[c["a"] - 1])
    assert (board.importance[0].setting, board.importance[0].good) == ("a", "1 to 2")


@pytest.mark.parametrize("seeds", [1, 2])
def test_one_or_two_seeds_give_shares_without_an_interval(seeds):
    frame = swept(
        {"a": grid(1, 2), "b": grid(1, 2)}, lambda c: 9 * c["a"], seeds=seeds
    ).importance_frame
    assert frame.importance[0] > 0.99 and frame.low.isna().all()


def test_sampled_values_have_three_digits_unless_two_labels_would_be_the_same():
    wide = swept({"a": {"uniform": [0.1, 1]}, "b": grid(0.123456)}, lambda c: 0, 3)
    assert all(len(row.label.split(",")[0]) <= len("a=0.123") for row in wide.rows)
    assert all(row.label.endswith("b=0.123456") for row in wide.rows)
    narrow = swept({"a": {"uniform": [0.5, 0.5000001]}}, lambda c: 0, 30)
    assert len({row.label for row in narrow.rows}) == 30
