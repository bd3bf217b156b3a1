"""What earlier releases stored trains on as it did. tests/released has their whole sweeps."""

import numpy as np
import pytest
from deep.toys import Cues, make, make_mdp, toy, weights

from qsweep.spec.planning.defaults import Inheritance, with_stored_defaults
from qsweep_algos.deep import DeepQSettings
from qsweep_algos.upgrade import upgraded_state


def test_the_autoencoders_weights_decode_as_they_did():
    env, random = toy(Cues, look="last", side=4), np.random.default_rng(0)
    config = {"encoder": "grid", "head_hidden": [5], "reconstruction_loss_weight": 1}
    agent = make_mdp(env, replay_capacity=1, **config)
    agent.train(41)
    old = {key: value for key, value in agent.get_state().items() if "reconstruction" not in key}
    shapes = {"0/weight": (64, 5), "0/bias": (5,), "1/weight": (5, 48), "1/bias": (48,)}
    w0, b0, w1, b1 = decoder = [random.normal(size=s).astype(np.float32) for s in shapes.values()]
    old |= {
        f"weights/reconstruction/dense{n}": x[None] for n, x in zip(shapes, decoder, strict=True)
    }
    agent.set_state(upgraded_state(old, 1))
    image = agent._loops[0].replay.sample(np.zeros((1, 1)), 1, 0.9).observation[0].numpy()
    decoded = np.maximum(agent.latents(image) @ w0 + b0, 0) @ w1 + b1
    expected = np.mean((decoded - image.ravel() / 255) ** 2)
    assert agent.evaluate()["reconstruction_loss"] == pytest.approx(expected, rel=1e-5)


def test_an_encoder_that_was_trained_on_seed_0s_buffers_keeps_them():
    agent, name = (
        make("CartPole-v1", (0, 1), encoder="deep.parts:FourierEncoder"),
        "weights/encoder.fixed/waves",
    )
    first = weights(agent, 0)[name]
    agent.set_state(upgraded_state({k: v for k, v in agent.get_state().items() if k != name}, 1))
    assert (weights(agent)[name] == first).all()


def test_a_stored_preset_keeps_what_it_ran_also_where_it_had_no_setting():
    stored = {"preset": "drq", "td_loss": "huber", "shift_pixels": 4}
    kept = DeepQSettings.from_config(with_stored_defaults(DeepQSettings, {"preset": "drq"}, stored))
    assert not (kept.padded or kept.initialisation or kept.brightness_noise or kept.clear_stack)


def test_new_points_inherit_from_stored_ones_of_their_own_preset():
    inherited = Inheritance()
    for config, then in [
        ({"preset": "dqn"}, {"preset": "dqn", "td_loss": "squared"}),
        ({"preset": "c51"}, {"preset": "c51", "td_loss": "squared"}),
        ({"munchausen": True}, {"double": True, "v_max": 10.0}),
    ]:
        inherited.add(DeepQSettings(**config), then)

    def kept(**config):
        return {name: then for name, (then, _) in inherited.of(DeepQSettings(**config)).items()}

    network = {"padded": False, "initialisation": None, "clear_stack": False}
    assert kept(preset="c51", step_size=1) == network
    assert kept(preset="dqn", n_step=2) == network | {"td_loss": "squared", "v_max": 10}
    assert kept(munchausen={"alpha": 0.5}) == {"double": True, "v_max": 10}
    assert kept() == {"v_max": 10} and kept(preset="bbf") == {}
