import numpy as np
import pytest
from scipy import stats

from qsweep.engine.capacity import Amounts, slots
from qsweep.spec.file.space import Space
from qsweep.spec.planning.plan import plan_sweep
from qsweep.spec.planning.steps import decision_steps, report_steps
from qsweep_algos import InputError

SWEEP = {"name": "a", "algorithm": "TabularQ", "env": "FrozenLake-v1", "steps": 90_000}


def test_nested_grids_multiply_across_keys_and_add_across_options():
    nested = {"kind": "polynomial", "power": {"grid_search": [0.6, 1]}}
    space = Space({"a": {"grid_search": [0.1, nested]}, "b": [{"grid_search": [1, 2]}, 3]})
    points = list(space.points(0, 0))
    assert space.grid_size == len(points) == 6
    assert points[-1].config == {"a": {"kind": "polynomial", "power": 1}, "b": [2, 3]}
    assert points[-1].swept == {"a": "polynomial(power=1)", "a.power": 1, "b.0": 2}
    assert points[-1].label == "a=polynomial(power=1), b.0=2"


def test_whole_configurations_are_named_by_what_differs():
    space = Space({"grid_search": [{"a": 1, "b": 2}, {"a": 1, "b": 3, "c": [4]}]})
    assert [point.label for point in space.points(0, 0)] == ["b=2", "b=3, c=[4]"]


def test_domains_follow_their_distributions_independently():
    space = Space(
        {"u": {"uniform": [2, 5]}, "l": {"loguniform": [1e-4, 1]}, "i": {"randint": [1, 4]}}
    )
    draws = [next(space.points(0, sample)).config for sample in range(500)]
    uniform, log = np.array([[draw["u"], draw["l"]] for draw in draws]).T
    assert stats.kstest(uniform, stats.uniform(2, 3).cdf).pvalue > 1e-3
    assert stats.kstest(log, stats.loguniform(1e-4, 1).cdf).pvalue > 1e-3
    assert stats.spearmanr(uniform, log).pvalue > 1e-3
    assert {draw["i"] for draw in draws} == {1, 2, 3}


def test_a_random_search_repeats_and_more_samples_keep_the_old_ones():
    def configs(samples, seed):
        search = {"method": "random", "samples": samples, "seed": seed}
        sweep = {**SWEEP, "search": search, "config": {"step_size": {"loguniform": [1e-3, 1]}}}
        return [trial.config for trial in plan_sweep(sweep).trials]

    assert configs(4, 1) == configs(6, 1)[:4]
    assert configs(4, 1) != configs(4, 2)


def test_a_configuration_written_twice_runs_once():
    grid = {"grid_search": [0.1, {"kind": "constant", "value": 0.1}, 0.2]}
    assert len(plan_sweep({**SWEEP, "config": {"step_size": grid}}).trials) == 2


@pytest.mark.parametrize(
    ("evaluation", "expected"),
    [
        ({"points": 3, "spacing": "linear"}, [10_000, 30_000, 60_000, 90_000]),
        ({"points": 3}, [9, 900, 10_000, 30_000, 90_000]),
        ({"points": 1}, [10_000, 30_000, 90_000]),
    ],
)
def test_report_steps_include_the_rungs_and_the_last_step(evaluation, expected):
    spec = plan_sweep({**SWEEP, "scheduler": "asha", "evaluation": evaluation}).spec
    assert report_steps(spec) == expected
    assert decision_steps(spec, expected) == [10_000, 30_000]


def test_slots_count_cpus_memory_and_whole_gpus():
    node = Amounts(16, 2, 24e9)
    assert slots(Amounts(1, 0, 7e9), [node], "") == 3
    assert slots(Amounts(1, 0.4, 1e9), [node, node], "") == 8
    with pytest.raises(InputError, match=r"needs 6 CPU.*has 4 CPU"):
        slots(Amounts(6, 0, 1), [Amounts(4, 0, 1e9)] * 2, "each node")
    with pytest.raises(InputError, match=r"needs 1 CPU, 1 GPU.*0 GPU"):
        slots(Amounts(1, 1, 1), [Amounts(4, 0, 1e9)], "this machine")
