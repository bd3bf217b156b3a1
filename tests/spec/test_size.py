"""The limits on what a sweep's keys multiply to hold for new work, and never for a stored sweep."""

import pytest
from stored import SWEEP, start

from qsweep.spec.planning import size
from qsweep.spec.planning.methods import MethodPlan
from qsweep.spec.planning.plan import plan_sweep
from qsweep.store.extension import stored_in
from qsweep_algos import InputError


def many(samples):
    search = {"method": "random", "samples": samples}
    return {"config": {"gamma": {"uniform": [0.5, 0.9]}}, "search": search}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (
            many(2000) | {"seeds": 10_000, "steps": 2000, "evaluation": {"points": 2000}},
            "2,000 evaluation points",
        ),
        (many(20_000) | {"seeds": 10_000}, "800,000,000 rows of results, past the limit of 50,"),
        (many(2000) | {"until": {"max_seeds": 10_000}}, "20,004,000 runs"),
        ({"evaluation": {"episodes": 10**12}}, "past the limit of 10,000,000,000"),
        ({"evaluation": {"episodes": 10**8, "points": 1}}, "one trial's seeds"),
    ],
)
def test_a_product_past_its_limit_is_refused_before_a_point_is_drawn(keys, cause, monkeypatch):
    monkeypatch.delattr(MethodPlan, "points")
    evaluation = SWEEP["evaluation"] | keys.get("evaluation", {})
    with pytest.raises(InputError, match=cause):
        plan_sweep(SWEEP | keys | {"evaluation": evaluation})


def test_a_stored_sweep_past_a_limit_opens_and_resumes_but_does_not_grow(tmp_path, monkeypatch):
    folder, _ = start(tmp_path)
    monkeypatch.setattr(size, "MAX_ROWS", 1)
    assert len(folder.read().trials) == len(plan_sweep(SWEEP, (), stored_in(tmp_path)).trials) == 1
    for change in ("seeds=3", "name=other"):
        with pytest.raises(InputError, match="past the limit of 1"):
            plan_sweep(SWEEP, [change], stored_in(tmp_path))
