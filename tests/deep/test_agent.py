"""What the agent contract promises: repeatable, independent seeds whose state is all saved."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from deep.parts import PARTS
from deep.toys import (
    QUICK,
    Counting,
    Cues,
    Unseedable,
    assert_same,
    make,
    make_mdp,
    snapshot,
    toy,
    weights,
)
from harness import ROOT

from qsweep_algos import EnvSpec, InputError, Task
from qsweep_algos.deep import DeepMDPAgent, DeepQAgent

IMAGES = toy(Cues, look="first")
# Sizes that fill no vector register, where rounding could depend on a member's place.
ODD = {"batch_size": 7, "hidden": [19, 5], "replay_capacity": 60}
RAINBOW = {"atoms": 11, "dueling": True, "n_step": 3, "updates_per_burst": 4}
RISING = {"alpha": 0.6, "beta": {"kind": "linear", "start": 0.4, "end": 1}}
DECODERS = {name: {"class": name, "hidden": 9} for name in ("reconstruction", "next_observation")}
LOSSES = DECODERS | {
    "inverse": {"class": "deep.toys:InverseDynamics", "weight": {"kind": "linear"}},
    "distilled": {"class": "deep.toys:Distilled"},
    "mico": {"class": "mico"},
}
ANNEALED = {"anneal": {"updates": 20, "n_step": 4, "gamma": 0.5}, "target_tau": 0.1}
CASES = {
    "plain": ("CartPole-v1", DeepQAgent, ODD),
    "c51": ("CartPole-v1", DeepQAgent, ODD | RAINBOW),
    "soft": ("FrozenLake-v1", DeepQAgent, ODD | {"temperature": 0.3, "td_loss": "squared"}),
    "model": ("CartPole-v1", DeepMDPAgent, ODD | {"latent_dim": 3, "lipschitz_target": 0}),
    "images": (IMAGES, DeepMDPAgent, {"shift_pixels": 1, "reconstruction_loss_weight": 1}),
    "bf16": (IMAGES, DeepMDPAgent, {"precision": "bf16", "batch_size": 4}),
    "own": ("CartPole-v1", DeepQAgent, {"encoder": "deep.toys:NormedEncoder", "hidden": [8]}),
    "rainbow": ("CartPole-v1", DeepQAgent, ODD | RAINBOW | {"noisy": True, "priority": RISING}),
    "quantiles": ("CartPole-v1", DeepQAgent, ODD | {"quantiles": 5, "munchausen": {}}),
    "losses": ("CartPole-v1", DeepMDPAgent, ODD | {"losses": LOSSES, "penalty_form": "squared"}),
    "parts": ("CartPole-v1", DeepQAgent, ODD | PARTS | ANNEALED),
    "fused_parts": (
        "CartPole-v1",
        DeepQAgent,
        ODD | ANNEALED | {"exploration": "persistent", "hooks": PARTS["hooks"]},
    ),
    "grid": (toy(Cues, look="last", side=4), DeepMDPAgent, {"encoder": "grid", "losses": DECODERS}),
}


@pytest.fixture(params=CASES)
def new(request):
    env, kind, config = CASES[request.param]
    epsilon = {"kind": "linear", "end": 0.2, "steps": 60}
    return lambda *seeds: make(env, seeds, kind, epsilon=epsilon, **config)


def test_pauses_evaluations_and_a_restore_change_nothing(new):
    whole, first, second = new(0, 1), new(0, 1), new(0, 1)
    whole.train(90)
    for steps in (1, 44, 22):
        first.train(steps)
        first.evaluate()
    second.train(45)  # A reused worker has trained before.
    second.set_state(first.get_state())
    second.train(23)
    assert_same(snapshot(whole), snapshot(second))
    assert_same(whole.evaluate(), second.evaluate())
    assert not any("restarted" in note for note in second.notes)


def test_a_seed_does_not_depend_on_the_others(new):
    alone, among = new(7), new(3, 4, 7)
    alone.train(70)
    among.train(70)
    assert_same(weights(alone, 0), weights(among, 2))
    assert_same(alone.evaluate(), {name: values[2:] for name, values in among.evaluate().items()})
    assert all((value[0] != value[1]).any() for value in weights(among).values())


def test_the_description_names_every_metric_and_the_state_is_arrays_and_json(new):
    agent = new(0)
    described = agent.describe(agent.settings, agent.task)
    for steps in (0, 45):
        agent.train(steps)
        assert agent.evaluate().keys() - {"cut_at"} == {*described.metrics, "diverged"}
    assert all(np.isfinite(values).all() for values in agent.evaluate().values())
    state = agent.get_state()
    arrays = [value for value in state.values() if isinstance(value, np.ndarray)]
    assert {array.dtype.kind for array in arrays} <= set("biuf")
    assert json.dumps([value for value in state.values() if not isinstance(value, np.ndarray)])
    assert len(state["replay/0/action"]) == 45
    assert sum(array.nbytes for array in arrays) < described.memory_bytes


@pytest.mark.parametrize("kind", [DeepQAgent, DeepMDPAgent])
def test_a_diverged_seed_is_reported_and_leaves_the_others_alone(kind):
    sound, broken = (make("CartPole-v1", (0, 1, 2), kind, epsilon=0.1, **RAINBOW) for _ in "ab")
    state = broken.get_state()
    state["weights/encoder/dense0/weight"][1, 0, 0] = np.nan
    broken.set_state(state)
    sound.train(80)
    broken.train(80)
    assert_same(weights(sound, [0, 2]), weights(broken, [0, 2]))
    results = broken.evaluate()
    assert results["diverged"].tolist() == [0, 1, 0]
    np.testing.assert_array_equal(results["return"], sound.evaluate()["return"] * [1, np.nan, 1])
    broken.evaluate()
    assert [note.partition(":")[0] for note in broken.notes] == ["diverged in seed 1 by step 80"]


def test_a_huge_step_size_diverges():
    agent = make("CartPole-v1", step_size=1e9)
    agent.train(80)
    assert agent.evaluate()["diverged"] == 1


@pytest.mark.parametrize(
    ("env", "config"), [("CartPole-v1", RAINBOW), (IMAGES, {"shift_pixels": 2})]
)
def test_deepmdp_with_zero_weights_is_deepq_bit_for_bit(env, config):
    config = config | {"max_gradient_norm": 0.01, "epsilon": 0.3}
    plain = make(env, **config)
    zero = make_mdp(env, reward_loss_weight=0, transition_loss_weight=0, **config)
    some = make_mdp(env, **config)
    for agent in plain, zero, some:
        agent.train(80)
    expected = snapshot(plain)
    assert_same(expected, {key: snapshot(zero)[key] for key in expected})
    assert (weights(some)["weights/q/dense0/bias"] != expected["weights/q/dense0/bias"]).any()


def test_a_state_moves_between_agents_with_other_loss_weights():
    zero = make_mdp("CartPole-v1", reward_loss_weight=0, transition_loss_weight=0)
    some = make_mdp("CartPole-v1")
    for source, target in (zero, some), (some, zero):
        source.train(50)
        target.set_state(source.get_state())
        assert_same(weights(source), weights(target))


def test_weights_stop_changing_when_the_step_size_reaches_zero_after_a_restore():
    schedule = {"kind": "linear", "start": 0.01, "steps": 500}
    before, after = (make("CartPole-v1", step_size=schedule) for _ in "ab")
    before.train(300)
    after.set_state(before.get_state())
    seen = []
    for steps in (198, 1, 100):
        after.train(steps)
        seen.append(weights(after)["weights/q/dense0/weight"])
    assert (seen[0] != seen[1]).any()
    assert (seen[1] == seen[2]).all()


@pytest.mark.parametrize(
    ("per_update", "per_burst", "updates"), [(4, 1, 16), (2, 16, 32), (0.5, 2, 122)]
)
def test_bursts(per_update, per_burst, updates):
    agent = make(Counting, steps_per_update=per_update, updates_per_burst=per_burst)
    agent.train(100)
    assert agent.get_state()["adam/steps"] == updates


def test_an_env_that_ignores_its_seed_restarts_its_episode_and_says_so():
    before, after = make(Unseedable), make(Unseedable)
    before.train(50)
    after.set_state(before.get_state())
    assert "restarted the episodes in progress at step 50" in after.notes[0]
    state = after.get_state()
    assert state["replay/0/last"][-1] and not state["replay/0/terminal"][-1]


def test_a_replay_of_another_capacity_is_refused():
    before = make(Counting, replay_capacity=10)
    before.train(30)
    with pytest.raises(InputError, match="another replay_capacity"):
        make(Counting, replay_capacity=20).set_state(before.get_state())


def test_evaluation_plays_whole_episodes_and_not_the_shortest():
    lengths = []

    class Uneven(Counting):
        def reset(self, *, seed=None, options=None):
            first = super().reset(seed=seed)
            self.length = int(self.np_random.integers(2, 30))
            lengths.append(self.length)
            return first

    agent = make(Uneven, evaluation={"episodes": 13}, clip_rewards=True)
    agent.evaluate()  # Any probing of the env is now over.
    lengths.clear()
    score = agent.evaluate()["return"]
    assert len(lengths) == 13 and len(set(lengths)) > 5
    assert score == pytest.approx(np.mean(lengths))


@pytest.mark.parametrize(("cap", "score"), [(None, -1_000), (30, -30)])
def test_evaluation_ends_when_the_policy_loops(cap, score):
    agent = make("CliffWalking-v1", hidden=[], evaluation={"max_episode_steps": cap})
    state = agent.get_state()
    state["weights/q/dense0/bias"][0, 0] = 100  # always up
    agent.set_state(state)
    assert agent.evaluate()["return"] == score


@pytest.mark.parametrize(
    ("env", "config", "message"),
    [
        ("Pendulum-v1", {}, "needs discrete actions"),
        ("ALE/Pnog-v5", {}, "Did you mean 'ALE/Pong-v5'"),
        ("CartPole-v1", {"encoder": "nature"}, "needs images"),
        (IMAGES, {"encoder": "nature"}, "16×16 images are too small"),
        ("CartPole-v1", {"encoder": "natrue"}, "Did you mean 'nature'"),
        ("CartPole-v1", {"encoder": "nowhere:Encoder"}, "cannot import"),
        ("CartPole-v1", {"encoder": "deep.toys:ConvEncoder"}, r"maps a batch of \(4,\)"),
        ("CartPole-v1", {"encoder": "deep.toys:DropoutEncoder"}, "as dropout does"),
        ("CartPole-v1", {"encoder": "deep.toys:BatchNormEncoder"}, "running statistics"),
        ("CartPole-v1", {"shift_pixels": 4}, "only images"),
        ("CartPole-v1", {"transition_model": "conv1"}, "Use dense"),
        ("CartPole-v1", {"temperature": 1, "n_step": 3}, "needs n_step: 1"),
        ("CartPole-v1", {"steps_per_update": 0.5}, "whole number of steps"),
        (IMAGES, {"shift_pixels": 1, "subtract_background": True}, "moves the background"),
        ("CartPole-v1", {"atoms": 5, "quantiles": 5}, "two kinds of value head"),
        ("CartPole-v1", {"munchausen": {}, "temperature": 1}, "its own temperature"),
        ("CartPole-v1", {"priority": {}, "q_loss_weight": 0}, "cannot be 0"),
        ("CartPole-v1", {"priority": {"alhpa": 1}}, "Did you mean 'alpha'"),
        ("CartPole-v1", {"encoder": "grid"}, "needs images"),
        ("CartPole-v1", {"v_min": 10}, "below v_max"),
        ("CartPole-v1", {"anneal": {"updates": 9}}, "to start from"),
        ("CartPole-v1", {"encoder_width": 2}, "mlp has none"),
        ("CartPole-v1", {"target": "deep.parts:Max", "temperature": 1}, "give one of them"),
        ("CartPole-v1", {"epsilon": {"kind": "linear"}}, "no set length"),
        ("CartPole-v1", {"step_size": {"kind": "harmonic", "count": "visits"}}, "no visit counts"),
        (
            "CartPole-v1",
            {"q_loss_weight": 0, "reward_loss_weight": 0, "transition_loss_weight": 0},
            "nothing would be learnt",
        ),
    ],
)
def test_what_cannot_run_is_refused_before_it_starts(env, config, message):
    task = Task(EnvSpec(id=env) if isinstance(env, str) else env)
    with pytest.raises(InputError, match=message):
        DeepMDPAgent.describe(DeepMDPAgent.settings_type.from_config(QUICK | config), task)


@pytest.mark.parametrize(
    ("env", "package", "latent"),
    [("MinAtar/Seaquest-v1", "minatar", 8 * 8 * 16), ("MiniGrid-Empty-5x5-v0", "minigrid", 400)],
)
def test_a_small_grid_gets_the_grid_encoder(env, package, latent):
    pytest.importorskip(package)
    agent = make(env)
    with EnvSpec(id=env).make() as made:
        observation = made.reset(seed=0)[0]
    assert agent.latents([observation]).shape == (1, latent)
    plan = agent._plan
    packed = torch.from_numpy(plan.packer.pack([observation]))
    np.testing.assert_allclose(plan.network.inputs(packed)[0], observation, rtol=1e-6)


@pytest.mark.parametrize(("period", "passes"), [(2, 3), (1, 2)])
def test_double_repeats_no_pass_when_the_target_is_the_online_network(period, passes, monkeypatch):
    double, single = (
        make(Counting, double=each, dueling=True, target_period_steps=period, epsilon=1)
        for each in (True, False)
    )
    network, calls = double._plan.network, []
    encode = network.encode
    monkeypatch.setattr(network, "encode", lambda *given: calls.append(1) or encode(*given))
    for agent in double, single:
        agent.train(49)
    assert len(calls) == 10 * passes
    if period == 1:
        assert_same(weights(double), weights(single))


def test_the_agents_and_their_benchmark_run_without_ray():
    code = (
        "import sys; sys.modules['ray'] = None\n"
        "from benchmarks import deep, deep_runners as runners\n"
        "assert runners.qsweep(runners.WORKS['cartpole'], 2, 'DeepMDP')(1_010) == 2_020"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)
