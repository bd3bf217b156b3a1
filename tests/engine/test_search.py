"""Optuna and ASHA over methods, envs and groups of seeds, on the real store with made-up scores.

`Pool` stands where Tune's loop does, so that any order of arrival and any kill can be tried.
"""

import itertools
import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import stored
from ray.tune.search import Searcher

from qsweep.engine import asha
from qsweep.engine.packs import PackPlanner
from qsweep.engine.searcher import TrialQueue
from qsweep.engine.stages.search import SearchStage, trials_to_propose
from qsweep.spec.planning.plan import plan_sweep
from qsweep.store.attempt import Attempt

RUNGS, STEPS = (10, 20), 40
SCALE = {"FrozenLake-v1": [0, 1], "Taxi-v3": [-500, 500]}
SUITE = {
    "env": list(SCALE),
    "objective": {"metric": "return", "normalise": SCALE},
    "seeds_per_trial": 1,
    "scheduler": {"kind": "asha", "grace_steps": 10, "reduction_factor": 2},
    "config": {"gamma": {"grid_search": [0.5, 0.2, 0.9, 0.6, 0.1, 0.7]}},
}


def share(trial, seed):
    """On the fixed scale. Taxi's raw scores would rank the configurations the other way."""
    gamma = trial.config.get("gamma") or trial.config["epsilon"]
    return (gamma if trial.env.id == "FrozenLake-v1" else -0.1 * gamma) + seed / 100


def ids(trials):
    return [trial.id for trial in trials]


class Pool:
    def __init__(self, storage, sweep, slots, failing=None):
        self.folder, self.start = stored.start(storage, **sweep)
        self.slots, self.failing, self.running, self.trained = slots, failing, {}, Counter()
        plan, record = plan_sweep(stored.SWEEP | sweep), self.folder.read(ended=True)
        self.stage = SearchStage(plan.spec, lambda: plan)
        left = [each.trial for each in record.trials if not each.is_settled]
        planner = PackPlanner(plan.spec, plan.folder)
        self.queue = TrialQueue(left, planner, lambda: slots, self.propose)
        self.queue.suggestions, self.packs = planner.suggestions(plan, slots), []
        self.asha = asha.JournaledAsha(plan.spec.scheduler, self.folder, record.trials, self.queue)
        self.names = map(str, itertools.count())

    def propose(self):
        if trials := self.stage.propose(self.folder.read(ended=True)):
            self.folder.add_plan(self.start, trials)
        return trials

    def pack_results(self, pack):
        """As `Training` gives them: those furthest behind go on, and the others join them."""
        attempts = {trial: Attempt(self.folder.files, trial, self.start) for trial in ids(pack)}
        for attempt in attempts.values():
            attempt.resume("node", "cpu")
        at = {name: attempt.checkpoint_step for name, attempt in attempts.items()}
        if reports := [{"id": n, "step": s, "score": 0} for n, s in at.items() if s in RUNGS]:
            yield {"reports": reports}
        if self.failing in attempts and len(pack) > 1:
            yield {"done": True, "trouble": "broken"}
        if self.failing in attempts:
            attempts[self.failing].fail("broken")
            yield {"done": True, "reports": [{"id": self.failing, "error": "broken"}]}
        for step in range(min(at.values()) + 10, STEPS + 1, 10):
            going = [trial for trial in pack if at[trial.id] < step]
            for trial in going:
                attempt, (zero, one) = attempts[trial.id], SCALE[trial.env.id]
                scores = [zero + (one - zero) * share(trial, seed) for seed in trial.seeds]
                attempt.add_row(step, {"return": scores, "diverged": [0] * len(scores)})
                attempt.checkpoint(step, {"at": step}, keep=2)
                self.trained[trial.id, step] += 1
                if step == STEPS:
                    attempt.finish()
            score = {"score": 0} if step in RUNGS else {}
            reports = [{"id": name, "step": step} | score for name in ids(going)]
            yield {"done": step == STEPS, "reports": reports}

    def run(self, rng, events=10_000):
        """Whether it came to an end within so many results."""
        for _ in range(events):
            config = None
            while len(self.running) < self.slots:
                config = self.queue.suggest(name := next(self.names))
                if config in (None, Searcher.FINISHED):
                    break
                self.packs.append(config["ids"])
                results = self.pack_results([self.folder.trials[each] for each in config["ids"]])
                self.running[name] = SimpleNamespace(config=config), results
            if config == Searcher.FINISHED:
                self.slots = 0  # Tune never asks again.
            if not self.running:
                assert not self.slots, "deadlock"
                return True
            name = rng.choice(list(self.running))
            trial, results = self.running[name]
            result = next(results)
            if result.get("done") or self.asha.on_trial_result(None, trial, result) == "STOP":
                self.asha.on_trial_complete(None, trial, result)
                self.queue.on_trial_complete(name, result)
                del self.running[name]
        return False

    def ends(self):
        """For each configuration, how and where its trials ended."""
        found = {}
        for each in self.folder.read(ended=True).trials:
            end = (each.status, max(each.steps, default=0))
            found.setdefault(each.trial.config_id, set()).add(end)
        return found


@pytest.fixture(autouse=True)
def no_driver(monkeypatch):
    monkeypatch.setattr(asha, "tell", lambda **_: None)


def by_hand(gammas):
    """The mean share grows with gamma. One goes on if it is in the better half so far."""
    seen = {rung: [] for rung in RUNGS}
    for gamma in gammas:
        for rung, earlier in seen.items():
            stops = bool(earlier) and gamma < np.median(earlier)
            earlier.append(gamma)
            if stops:
                yield {("pruned", rung)}
                break
        else:
            yield {("finished", STEPS)}


EXPECTED = list(by_hand(SUITE["config"]["gamma"]["grid_search"]))


def test_on_one_slot_a_suite_is_pruned_as_by_hand_on_the_fixed_scale(tmp_path):
    pool = Pool(tmp_path, SUITE, slots=1)
    assert pool.run(random.Random(0))
    assert list(pool.ends().values()) == EXPECTED
    assert {end for (end,) in EXPECTED} == {("pruned", 10), ("pruned", 20), ("finished", 40)}
    assert set(pool.trained.values()) == {1}


def test_kills_at_random_change_nothing(tmp_path):
    rng, kills = random.Random(1), 0
    while not (pool := Pool(tmp_path, SUITE, slots=1)).run(rng, rng.randint(1, 12)):
        kills += 1
    assert kills > 5
    assert list(pool.ends().values()) == EXPECTED


@pytest.mark.parametrize("slots", [2, 3, 30])
def test_in_any_order_a_configurations_trials_end_together(tmp_path, slots):
    rng = random.Random(slots)
    assert not Pool(tmp_path, SUITE, slots).run(rng, 20)
    pool = Pool(tmp_path, SUITE, slots)
    assert pool.run(rng)
    ends = pool.ends()
    assert all(len(end) == 1 for end in ends.values())
    assert {status for ((status, _),) in ends.values()} == {"finished", "pruned"}
    assert ends["c002"] == {("finished", STEPS)}  # the best


def test_a_failed_trial_leaves_none_of_its_configuration_waiting(tmp_path):
    pool = Pool(tmp_path, SUITE, slots=1)
    pool.failing = list(pool.folder.trials)[6]
    assert pool.run(random.Random(0))
    assert pool.ends()["c001"] == {("failed", 0), ("finished", STEPS)}
    again = Pool(tmp_path, SUITE, slots=1)
    assert again.run(random.Random(0))
    assert again.ends()["c001"] == {("finished", STEPS)}


def test_a_method_is_pruned_only_against_itself(tmp_path):
    grids = {"Good": [0.9, 0.8], "Poor": [0.1, 0.2]}
    methods = {name: {"config": {"gamma": {"grid_search": g}}} for name, g in grids.items()}
    pool = Pool(tmp_path, SUITE | {"methods": methods}, slots=1)
    assert pool.run(random.Random(0))
    assert list(pool.ends().values()) == [*by_hand(grids["Good"]), *by_hand(grids["Poor"])]


def test_optuna_tunes_each_method_in_turn_on_the_suites_score(tmp_path):
    sweep = SUITE | {"config": {"gamma": {"uniform": [0, 0.99]}}, "seeds": 1}
    sweep |= {"search": {"method": "optuna", "samples": 16}}
    grid = {"config": {"gamma": {"grid_search": [0.4, 0.5]}}}
    sweep |= {"methods": {"A": {}, "Grid": grid, "B": {"algorithm": "SoftQ"}}}
    pool = Pool(tmp_path, sweep, slots=1)
    assert trials_to_propose(pool.folder.read()) == 2 * 16 * len(SCALE)
    assert not pool.run(random.Random(0), 40)
    pool = Pool(tmp_path, sweep, slots=1)
    assert pool.run(random.Random(0))
    points = list({t.config_id: t for t in pool.folder.trials.values()}.values())
    assert [trial.method for trial in points] == ["Grid", "Grid", *["A", "B"] * 16]
    assert len(pool.folder.trials) == len(points) * len(SCALE)
    # After 10 random ones it goes where the scaled mean is high, and the raw mean low.
    assert np.mean([trial.config["gamma"] for trial in points[22:]]) > 0.7


DEEP = SUITE | {"algorithm": "DeepQ", "env": "FrozenLake-v1", "objective": "return"}
DEEP |= {"seeds_per_trial": None, "config": {"epsilon": SUITE["config"]["gamma"]}}


def test_the_rest_of_a_pack_go_on_without_those_that_are_pruned(tmp_path):
    pool = Pool(tmp_path, DEEP, slots=1)
    assert pool.run(random.Random(0))
    assert list(pool.ends().values()) == EXPECTED
    assert set(pool.trained.values()) == {1}
    steps = [step for ((_, step),) in EXPECTED]
    assert list(map(len, pool.packs)) == [sum(s >= rung for s in steps) for rung in (10, 20, 40)]


def test_a_pack_in_trouble_is_halved_until_one_trial_fails(tmp_path):
    pool = Pool(tmp_path, DEEP, slots=1)
    pool.failing = list(pool.folder.trials)[4]
    assert pool.run(random.Random(0))
    assert [len(pack) for pack in pool.packs if pool.failing in pack] == [6, 3, 2, 1]
    assert [name for name, end in pool.ends().items() if end == {("failed", 0)}] == ["c004"]
    assert all(each.is_settled or each.error for each in pool.folder.read(ended=True).trials)


@pytest.mark.parametrize(("setting", "size"), [("epsilon", 3), ("gamma", 1)])
def test_optuna_proposes_several_at_a_time_only_if_they_pack(tmp_path, setting, size):
    sweep = DEEP | {"config": {setting: {"uniform": [0.1, 0.9]}}}
    pool = Pool(tmp_path, sweep | {"search": {"method": "optuna", "samples": 24}}, slots=2)
    assert not pool.run(random.Random(0), 1)
    assert list(map(len, pool.packs)) == [size, size]
    assert len(pool.folder.trials) == 2 * size
