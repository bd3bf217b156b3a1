import math

import pytest
from deep.toys import QUICK, Cues, make, toy

from qsweep_algos import EnvSpec, InputError, Task
from qsweep_algos.deep import DeepMDPAgent, DeepMDPSettings, DeepQAgent, DeepQSettings
from qsweep_algos.deep.dqn.plan import DQNPlan
from qsweep_algos.deep.dqn.presets import PRESETS

PONG = EnvSpec(id="ALE/Pong-v5")


@pytest.mark.parametrize("name", PRESETS)
def test_each_trains(name):
    narrow = {"replay_capacity": 50, "hidden": [8], "encoder_width": 1}
    settings = DeepMDPSettings.from_config({"preset": name} | narrow | QUICK)
    agent = DeepMDPAgent(settings, Task(toy(Cues, look="first")))
    agent.train(42)
    assert agent.evaluate()["q_loss"] > 0


def test_other_keys_override_it_even_at_their_own_defaults():
    settings = DeepQSettings.from_config({"preset": "rainbow", "n_step": 1, "priority": None})
    assert (settings.n_step, settings.priority, settings.noisy) == (1, None, True)
    assert settings.model_fields_set == {"preset", "n_step", "priority"}
    assert DeepQSettings.from_config(settings.model_dump(mode="json")) == settings
    assert DeepQSettings(preset="rainbow", quantiles=32).atoms == 1


def test_a_misspelt_one_is_refused():
    with pytest.raises(InputError, match="Did you mean 'rainbow'"):
        DeepQSettings.from_config({"preset": "Rainbow"})


def test_parts_join_a_presets_own_and_can_change_or_drop_them():
    def of(**config):
        settings = DeepQSettings.from_config({"preset": "bbf"} | config)
        assert DeepQSettings.from_config(settings.model_dump(mode="json")) == settings
        return settings

    assert [*of(losses={"mico": {"class": "mico"}}).losses] == ["mico", "spr"]
    assert of(losses={"spr": {"horizon": 2}}).losses["spr"].weight.value == 5
    assert of(losses={}).losses == {} and of(hooks={"reset": None}).hooks == {"reset": None}


def test_munchausens_next_policy_is_the_target_networks_unless_double_is_given():
    assert not DeepQSettings(munchausen=True).double
    assert not DeepQSettings(preset="drq", munchausen={}).double
    assert DeepQSettings(munchausen=True, double=True).double


@pytest.mark.parametrize(
    ("name", "latent", "weights"),
    [  # Pong has 6 actions.
        ("drq", (11, 11, 64), 77_984 + 7_745 * 512 + 513 * 7),
        ("c51", (11, 11, 64), 77_984 + 7_745 * 512 + 513 * 6 * 51),
        ("spr", (7, 7, 64), 77_984 + 2 * (3_137 * 512 + 257 * 7 * 51)),
        (
            "bbf",
            (11, 11, 128),
            (37 + 4 * 577) * 64 + (577 + 9 * 1_153) * 128 + 15_489 * 2_048 + 2_049 * 7 * 51,
        ),
    ],
)
def test_the_networks_have_their_sources_sizes(name, latent, weights):
    network = DQNPlan(DeepQSettings(preset=name, losses={}), Task(PONG)).network
    assert network.latent_shape == latent
    assert sum(math.prod(s) for layer in network.layers for s in layer.shapes.values()) == weights


@pytest.mark.parametrize(
    ("name", "limit"),
    [("dqn", math.sqrt(6 / (16 * (32 + 64)))), ("c51", math.sqrt(math.sqrt(3) / (16 * 32)))],
)
def test_first_weights_are_dopamines(name, limit):
    first = DQNPlan(DeepQSettings(preset=name), Task(PONG)).network.layers[1].initial(0)
    assert first["encoder/conv1/weight"].abs().max() == pytest.approx(limit, rel=1e-3)
    assert not first["encoder/conv1/bias"].any()


def described(env, steps=None, **config):
    task = Task(EnvSpec(id=env), total_steps=steps)
    return DeepQAgent.describe(DeepQSettings.from_config(config), task)


@pytest.mark.parametrize(
    ("env", "config", "support"),
    [
        ("CartPole-v1", {}, [-10, 100]),
        ("CartPole-v1", {"gamma": 0.95, "v_min": 0}, [0, 20]),
        ("Acrobot-v1", {}, [-100, 10]),
        ("Blackjack-v1", {}, [-10, 10]),
        ("ALE/Pong-v5", {}, [-10, 10]),
    ],
)
def test_the_default_support_fits_the_env(env, config, support):
    found = described(env, atoms=51, **config)
    assert [found.resolved["v_min"], found.resolved["v_max"]] == support and not found.notes


def test_a_preset_that_cannot_suit_the_env_is_told_so():
    support, periods = described("CartPole-v1", 30_000, preset="c51").notes
    assert "`v_max: 100`" in support
    assert all(f"`{key}`" in periods for key in ("warmup_steps", "target_period_steps", "epsilon"))
    assert not described("ALE/Pong-v5", 100_000, preset="der").notes


@pytest.mark.parametrize(("support", "told"), [({"v_max": 3}, True), ({}, False)])
def test_a_run_whose_targets_pile_up_at_an_edge_says_so(support, told):
    agent = make("CartPole-v1", atoms=21, step_size=0.01, target_period_steps=5, **support)
    agent.train(150)
    agent.evaluate()
    assert any("returns beyond the support" in note for note in agent.notes) == told
