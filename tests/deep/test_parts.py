"""A user's target, exploration, hook and loss: what each trains, and what is refused.

That they keep seeds independent and resume to the bit is among the cases of test_agent.py,
test_pqn.py and test_device.py.
"""

import io
import sys

import numpy as np
import pytest
import torch
from deep import parts
from deep.toys import QUICK, Counting, assert_same, make, snapshot, weights

from qsweep_algos import EnvSpec, InputError, Task
from qsweep_algos.checkpoint import read_checkpoint, write_checkpoint
from qsweep_algos.deep import DeepQAgent, DeepQSettings, Exploration, Hook, Loss, PQNAgent, Target
from qsweep_algos.deep.debugging import unbatched
from qsweep_algos.deep.exploration.boltzmann import Boltzmann
from qsweep_algos.deep.exploration.persistent import Persistent
from qsweep_algos.deep.fused import learner as fused

POLE, SEEDS, SEEN = "CartPole-v1", (0, 1), []
ROLLOUT = {"lanes": 4, "rollout_steps": 4}


def own(name, **arguments):
    module = "parts" if hasattr(parts, name) else "test_parts"
    return {"class": f"deep.{module}:{name}", **arguments}


def trained(steps=100, env=POLE, **config):
    agent = make(env, SEEDS, **{"batch_size": 32, "step_size": 0.003} | config)
    agent.train(steps)
    return agent


def pqn(steps=200, **config):
    agent = PQNAgent(PQNAgent.settings_type(**ROLLOUT, **config), Task(EnvSpec(id=POLE), SEEDS))
    agent.train(steps)
    return agent


@pytest.fixture
def seen():
    """The list of the module that qsweep imports, which is not the one that pytest made."""
    import deep.test_parts

    deep.test_parts.SEEN.clear()
    return deep.test_parts.SEEN


@pytest.mark.parametrize(
    ("rule", "config"),
    [
        ("Max", {"double": False}),
        ("Double", {"double": True}),
        ("Double", {"double": True, "atoms": 11}),
        ("Max", {"double": False, "env": "Taxi-v3", "action_mask": True}),
    ],
)
def test_a_users_rule_is_the_built_in_one_on_torch_to_the_bit(rule, config, monkeypatch):
    monkeypatch.setattr(fused, "_MOST_WEIGHTS", 0)
    assert_same(weights(trained(**config)), weights(trained(target=own(rule), **config)))


def test_a_users_mellowmax_is_the_soft_target_with_a_uniform_prior():
    step = {"kind": "piecewise", "interpolation": "step"}
    omega, temperature = (step | {"knots": [[0, a], [70, b]]} for a, b in [(0.5, 4), (2, 0.25)])
    config = {"double": False, "epsilon": 1}
    found = weights(trained(target=own("Mellowmax", omega=omega), **config))
    soft = weights(trained(temperature=temperature, form="kl", **config))
    fixed = weights(trained(target=own("Mellowmax", omega=0.5), **config))
    for name in found:
        np.testing.assert_allclose(found[name], soft[name], atol=1e-5)
        assert np.abs(found[name] - fixed[name]).max() > 1e-4


def test_pqn_bootstraps_from_the_users_target():
    plain = weights(pqn())
    assert_same(plain, weights(pqn(target=own("Max"))))
    name = "weights/q/dense0/bias"
    assert (weights(pqn(target=own("Mellowmax")))[name] != plain[name]).all()


class Records(Exploration):
    def __init__(self, level):
        self.level = level

    def act(self, q, random, first):
        SEEN.append((q.copy(), first, self.level))
        return 1


def test_exploration_is_given_q_the_starts_of_episodes_and_its_schedule(seen):
    level = {"kind": "linear", "start": 0, "end": 100, "steps": 100}
    agent = make(Counting, exploration=own("Records", level=level), warmup_steps=4, step_size=0)
    seen.clear()
    agent.train(11)
    q, firsts, levels = zip(*seen, strict=True)
    np.testing.assert_allclose(q, agent.q_values(np.arange(4, 11)[:, None] % 3), rtol=1e-5)
    assert firsts == (True, False, True, False, False, True, False)
    assert levels == pytest.approx(range(5, 12))
    assert agent.get_state()["replay/0/action"][4:].tolist() == [1] * 7


def test_boltzmann_draws_by_the_softmax():
    random, q = np.random.default_rng(0), np.array([0, 2 * np.log(3), -np.inf])
    counts = np.bincount([Boltzmann(2).act(q, random, False) for _ in range(4_000)], minlength=3)
    np.testing.assert_allclose(counts / 4_000, [0.25, 0.75, 0], atol=0.025)


def test_persistent_repeats_for_a_zeta_number_of_steps_within_an_episode():
    random, rule, lengths = np.random.default_rng(0), Persistent(epsilon=1), []
    for _ in range(4_000):
        action = rule.act(np.zeros(3), random, True)
        lengths.append(rule.left + 1)
        assert all(rule.act(np.zeros(3), random, False) == action for _ in range(min(rule.left, 3)))
    shares = np.bincount(lengths)[1:4] / 4_000
    np.testing.assert_allclose(shares, 6 / np.pi**2 / np.array([1, 4, 9]), atol=0.025)
    assert Persistent(epsilon=0).act(np.array([0, 1.0, 0]), random, True) == 1


def test_a_diverged_seed_is_kept_from_the_exploration_rule():
    agent = make(POLE, SEEDS, exploration=own("Acts", code="int(q[0]) * 0"), warmup_steps=0)
    state = agent.get_state()
    state["weights/q/dense0/bias"][0] = np.nan
    agent.set_state(state)
    agent.train(5)
    assert agent.evaluate()["diverged"].tolist() == [1, 0]


@pytest.mark.parametrize("agent_of", [trained, pqn])
def test_a_hooks_metrics_are_described_and_reported(agent_of):
    late = "{'late': learner.step} if learner.step > 25 else {'early': learner.step}"
    agent = agent_of(9, hooks={"h": own("Does", code=late, period_steps=10)})
    assert "early" in agent.describe(agent.settings, agent.task).metrics
    assert np.isnan(agent.evaluate()["early"]).all()
    agent.train(30)
    assert [agent.evaluate()[name].tolist() for name in ("early", "late")] == [[20, 20], [30, 30]]


def test_dormant_counts_the_units_that_never_fire():
    agent = make(
        Counting, SEEDS, hidden=[4, 4], hooks={"d": {"class": "dormant", "period_steps": 5}}
    )
    state = agent.get_state()
    for layer, biases in enumerate(
        [[[1, 1, 1, -1], [1, 1, 1, 1]], [[1, 0.01, 1, -1], [1, 1, 1, 0]]]
    ):
        state[f"weights/encoder/dense{layer}/weight"][:] = 0
        state[f"weights/encoder/dense{layer}/bias"][:] = biases
    agent.set_state(state)
    agent.train(5)
    assert agent.evaluate()["dormant"].tolist() == [3 / 8, 1 / 8]


def test_annealing_follows_its_formula_and_starts_anew_after_a_reset():
    config = {"n_step": 3, "gamma": 0.997, "anneal": {"updates": 20, "n_step": 10, "gamma": 0.97}}
    config |= {"hooks": {"reset": {"class": "reset", "period_steps": 70}}}
    loop, discounts = make(Counting, **config)._loops[0], []
    sample = loop.replay.sample
    loop.replay.sample = lambda u, n, g, **k: discounts.append((*n, *g)) or sample(u, n, g, **k)
    loop.train(80)
    shares = np.minimum(np.r_[0:32, 0:9] / 20, 1)
    expected = np.c_[np.round(10 * 0.3**shares), 1 - 0.03 * 0.1**shares]
    np.testing.assert_allclose(discounts, expected)


def test_a_reset_is_skipped_if_its_period_would_not_fit():
    agent = make(POLE, hooks={"r": {"class": "reset", "period_steps": 400}}, steps_per_update=20)
    agent.train(820)  # of 1,000
    assert agent.get_state()["adam/steps"] == 21
    assert agent.describe(agent.settings, agent.task).needs_total_steps == "hooks.r"


def test_a_lagging_copy_and_the_target_network_follow_after_each_update():
    agent = trained(45, losses={"m": own("Momentum")}, target_tau=0.1)
    before = snapshot(agent)
    agent.train(1)
    after = snapshot(agent)
    for copy, source, tau in [
        ("weights/losses.m.fixed/target.copy.weight", "weights/losses.m/online.weight", 0.25),
        ("target/q/dense0/weight", "weights/q/dense0/weight", 0.1),
    ]:
        moved = after[copy] - before[copy]
        np.testing.assert_allclose(moved, tau * (after[source] - before[copy]), atol=1e-7)
        assert np.abs(moved).max() > 1e-4


def test_a_slow_target_still_moves_in_bf16():
    agent = trained(60, precision="bf16", target_tau=0.001)
    name = "target/encoder/dense0/weight"
    first = make(POLE, SEEDS).get_state()[name]
    assert 0 < np.median(np.abs(agent.get_state()[name] - first)) < 1e-3


def test_each_seed_draws_its_own_buffers_and_they_are_in_the_checkpoint():
    config = {"encoder": "deep.parts:FourierEncoder", "losses": {"c": own("RandomColumns")}}
    agent, alone, other = (
        trained(50, **config),
        make(POLE, (1,), **config),
        make(POLE, (8, 9), **config),
    )
    write_checkpoint(file := io.BytesIO(), agent.get_state(), {})
    file.seek(0)
    other.set_state(read_checkpoint(file)[0])
    for name in "encoder.fixed/waves", "losses.c.fixed/columns", "losses.c.fixed/direction":
        drawn = weights(agent)[f"weights/{name}"]
        assert (drawn[0] != drawn[1]).any() and (
            drawn[1] == weights(alone)[f"weights/{name}"]
        ).all()
    assert_same(weights(agent), weights(other))
    np.testing.assert_array_equal(*(x.q_values([[1, 0, 1, 0]], 1) for x in (agent, other)))


class Peeks(Loss):
    horizon = 3

    def forward(self, batch):
        breakpoint()
        ahead, noise = batch.ahead, torch.cat([batch.noise(1), batch.noise(2)], 1)
        SEEN.append(
            (batch.observation, ahead.observation, ahead.valid, noise, batch.q.sum().item())
        )
        return batch.latent.square().mean(1)


class PeekingTarget(Target):
    def forward(self, q, target_q):
        SEEN.append(q.sum().item())
        return target_q.amax(1)


class Stops(Hook):
    def __call__(self, learner):
        breakpoint()


def test_unbatched_parts_stop_only_at_real_batches_and_can_read_them(seen, monkeypatch):
    stops = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(1))
    config = {"losses": {"p": own("Peeks")}, "target": own("PeekingTarget")}
    with unbatched():
        agent = make(Counting, hooks={"s": own("Stops", period_steps=41)}, batch_size=32, **config)
        assert not stops
        seen.clear()
        agent.train(41)
    assert len(stops) == 3 and [type(each) for each in seen] == [float, tuple] * 2
    count, ahead, valid, noise, _ = seen[1]
    steps = count + torch.arange(1, 4)
    assert torch.equal(ahead[..., 0][valid], steps[valid]) and not valid[steps > 3].any()
    assert len({*noise.flatten().tolist(), *seen[3][3].flatten().tolist()}) == 2 * 32 * 3


LINEAR = {"kind": "linear", "start": 1, "end": 2, "steps": 9}


@pytest.mark.parametrize(
    ("key", "part", "message"),
    [
        ("target", own("Expression", code="q"), r"one value for each state.*\(16, 6\)"),
        ("target", own("Expression", code="q.amax(1) * q.max().item()"), "cannot be batched"),
        ("target", own("Expression", code="q.amax(1) + torch.rand(1)"), "draws random numbers"),
        ("target", own("Expression", code="q.mean(1)"), "not finite where an action is illegal"),
        ("target", own("Expression", code="q", learns=True), "would never learn"),
        ("target", own("Derives", omega=LINEAR), "would not follow the schedule of omega"),
        ("target", own("Mellowmax", omega={"kind": "linear"}), "no set length"),
        ("target", own("Mellowmax", omega={"kind": "linear", "stat": 1}), "unknown key"),
        ("target", own("Max", omega=1), "takes no 'omega'"),
        ("target", own("Counts"), "subclass of qsweep_algos.deep.Target"),
        ("exploration", own("Acts", code="np.random.randint(1, 3)"), "neither repeat nor resume"),
        ("exploration", own("Acts", code="self.own.integers(1, 3)"), "self.own, whose Generator"),
        ("exploration", own("Acts", code="0"), "an illegal action"),
        ("exploration", own("Acts", code="1.0"), "no whole number from 0 to 5"),
        ("exploration", {"class": "boltzman"}, "Did you mean 'boltzmann'"),
        ("exploration", {"class": "persistent", "epsilon": 2}, "0 ≤ epsilon ≤ 1"),
        ("hooks", own("Does", code="{'return': 1}"), "the metric return is taken"),
        ("hooks", own("Does", code="{'w': torch.ones(2)}"), "single numbers, but w is"),
        ("hooks", own("Does", code="setattr(learner, 'step_size', 1)"), "no attribute 'step_size'"),
        ("hooks", own("Does", code="learner.weights.update(q=torch.ones(1))"), "no weight 'q'"),
        ("hooks", own("Does", code="setattr(self, 'x', learner.random)"), "cannot go into a"),
        (
            "hooks",
            own("Does", code="[w.fill_(time.time() % 1) for w in learner.weights.values()] and {}"),
            "neither repeat nor resume",
        ),
        ("hooks", {"class": "qsweep_algos.deep:Hook"}, "write `def __call__"),
    ],
)
def test_what_cannot_serve_is_refused_with_what_to_write(key, part, message):
    config = QUICK | {"action_mask": True, key: {"mine": part} if key == "hooks" else part}
    with pytest.raises(InputError, match=message) as refusal:
        DeepQAgent.describe(DeepQSettings.from_config(config), Task(EnvSpec(id="Taxi-v3")))
    assert refusal.value.key[:2] == ("config", key)
