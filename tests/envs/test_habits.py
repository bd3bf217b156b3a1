"""Each habit of a user's env is handled or named: when it is tried, and by the learners."""

import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
from envs import quirks
from envs.learners import both, learner, quirk, trained
from harness import qsweep

from qsweep.spec.planning.plan import plan_sweep
from qsweep_algos import EnvSpec, InputError
from qsweep_algos.envs.checks import dry_run
from qsweep_algos.envs.checks.random_play import notes_on

REFUSED = {
    "TwoRewards": r"array\(\[1\., 2\.\]\) as a step's `reward`, which must be one number",
    "NanOnRung2": "the reward NaN for action 1 after the observation 1.*fault is in the env",
    "FourValues": "old Gym API: its step returns four values. Return `observation, reward, term",
    "NoSeed": r"old Gym API: its reset takes no `seed`. Write `def reset\(self, \*, seed=None",
    "NoInfo": "old Gym API: its reset returns no `info`",
    "TooFewStates": r"the observation 2, which is not in its observation_space Discrete\(2\)",
    "WrongShape": r"observation_space Box\(0.0, 3.0, \(2,\), float32\): its shape is \(3,\)",
}


def notes(spec, masked=False):
    return list(notes_on(spec, masked))


@pytest.mark.parametrize("name", ["Ladder", "Boxed", "Talkative", "Marathon", "Drift-v0"])
def test_a_sound_env_gets_no_note(name):
    assert notes(quirk(name)) == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *REFUSED.items(),
        ("NoOptions", "old Gym API: its reset takes no `options`"),
        ("SharedRung", "instances of the env .* share state.*in __init__"),
        ("Doors", "that door is locked.*set `action_mask: true`"),
        ("ReadsPay", "FileNotFoundError.*pay.csv"),
    ],
)
def test_a_habit_that_would_spoil_results_is_refused_with_its_cure(name, message):
    with pytest.raises(InputError, match=message) as raised:
        notes(quirk(name))
    assert raised.value.key == ("env",)


@pytest.mark.parametrize(
    ("spec", "note"),
    [
        (quirk("GlobalDraws", source="numpy"), "global random generator of numpy.random, which"),
        (quirk("GlobalDraws", source="random"), "global random generator of random, which"),
        (quirk("GlobalDraws", source="torch"), "global random generator of torch, which"),
        (quirk("OwnUnseeded"), "does not repeat an episode from the same seed"),
        (quirk("LastStateOutside"), "observation 3, which is not in"),
        (quirk("PastItsBounds"), "outside its space Box(0.0, 1.0"),
        (quirk("WithMission"), "the field 'mission'"),
        (quirk("WithText"), "the field 'mission'"),
        (quirk("Doors", strict=False), "set `action_mask: true`"),
        (quirk("Drift-v1"), "vector entry point of envs.quirks:Drift-v1 is not used"),
    ],
    ids=lambda value: getattr(value, "label", ""),
)
def test_a_habit_with_a_cost_is_noted(spec, note):
    (found,) = notes(spec)
    assert note in found


@both
@pytest.mark.parametrize("name", [name for name in REFUSED if name != "WrongShape"])
def test_a_learner_that_meets_such_a_habit_names_it_too(algorithm, name):
    with pytest.raises(InputError, match=REFUSED[name]):
        trained(algorithm, quirk(name), 200)


@both
@pytest.mark.parametrize("name", ["Boxed", "LastStateOutside", "WithMission"])
def test_harmless_habits_cost_nothing(algorithm, name):
    agent = trained(algorithm, quirk(name, max_episode_steps=20), 250, gamma=0.9)
    assert agent.evaluate()["return"].tolist() == [7, 7]


@both
def test_arrays_of_one_value_give_the_numbers_of_scalars(algorithm):
    plain, boxed = (trained(algorithm, quirk(n, stumble=0.3), 60) for n in ("Ladder", "Boxed"))
    np.testing.assert_equal(boxed.get_state(), plain.get_state())


@both
def test_a_cap_that_cuts_episodes_is_noted_once_with_the_key_that_raises_it(algorithm):
    agent = learner(algorithm, quirk("Marathon", length=10**6))
    assert [agent.evaluate()[name][0] for name in ("return", "cut_at")] == [1_000, 1_000]
    (note,) = agent.notes
    assert "4 of 4 evaluation episodes" in note and "raise evaluation.max_episode_steps" in note
    agent = learner(algorithm, quirk("Marathon"), evaluation={"max_episode_steps": 1_100})
    results = agent.evaluate()
    assert results["return"].tolist() == [1_100, 1_100] and "cut_at" not in results


@both
def test_an_episode_may_run_as_long_as_the_envs_are_seen_to(algorithm):
    agent = learner(algorithm, quirk("Marathon"))
    assert (agent.evaluate()["return"].tolist(), agent.notes) == ([1_200, 1_200], [])


@both
@pytest.mark.parametrize("length", [25, 1_100])
def test_an_env_with_a_table_keeps_its_own_time_limit(algorithm, length):
    agent = learner(algorithm, quirk("OwnTimer", length=length), gamma=0.5)
    results = agent.evaluate()
    assert (results["return"].tolist(), agent.notes) == ([length, length], [])
    assert results["regret"].tolist() == [0, 0]


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Taxi-v3", "qsweep/PixelGrid-v0", "ALE/Pong-v5"])
def test_a_stock_env_is_not_played(env_id, monkeypatch):
    monkeypatch.setattr(dry_run, "subprocess", None)
    monkeypatch.setattr(dry_run, "random_play", None)
    assert dry_run.try_env(EnvSpec(id=env_id)).notes == []


def test_an_env_that_only_this_process_knows_is_refused(monkeypatch):
    entry = gym.envs.registration.EnvSpec("Local-v0", quirks.Ladder)
    monkeypatch.setitem(gym.registry, "Local-v0", entry)
    with pytest.raises(InputError, match="registered by the calling script or notebook"):
        dry_run.try_env(EnvSpec(id="Local-v0"))


@pytest.fixture
def sweep_file(tmp_path):
    """In a folder that is not the working one, with the envs as `my_envs.py` beside it."""

    def write(env):
        shutil.copy(quirks.__file__, tmp_path / "my_envs.py")
        (tmp_path / "s.yaml").write_text(f"algorithm: TabularQ\nenv: {env}\nsteps: 100\n")
        return tmp_path / "s.yaml"

    return write


def test_planning_outlives_an_env_that_ends_its_process(sweep_file):
    (note,) = plan_sweep(sweep_file("my_envs:Crashes")).notes
    assert "my_envs:Crashes ended its process by Killed" in note


def test_a_module_that_python_hides_is_named(sweep_file, tmp_path):
    shutil.copy(quirks.__file__, tmp_path / "queue.py")
    with pytest.raises(InputError, match="Python's own module 'queue' hides"):
        plan_sweep(sweep_file("queue:Ladder"))


def test_solve_prints_results_only(sweep_file, tmp_path):
    sweep_file("")
    done = qsweep("solve", "my_envs:Talkative", "--gamma", 0.5, "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["value"] == pytest.approx(-1 - 0.5 + 9 / 4)
    assert "climbing" in done.stderr
