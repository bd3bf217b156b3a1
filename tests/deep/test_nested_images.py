"""An image stays an image inside a Dict or a stack of frames."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from envs.learners import learner, trained
from gymnasium import spaces

from qsweep.cli.plan_text import plan_lines
from qsweep.spec.planning.plan import plan_sweep
from qsweep_algos import EnvSpec, InputError
from qsweep_algos.deep.networks.nested_images import nested_packer
from qsweep_algos.upgrade import CONVENTIONS

PICTURE = spaces.Box(0, 255, (3, 16, 16), np.uint8)
STACK = {"class": "gymnasium.wrappers:FrameStackObservation", "stack_size": 2}


class Signal(gym.Env):
    """Say whether the picture is bright, or if the field `flip` is 1, whether it is dark."""

    action_space = spaces.Discrete(2)

    def __init__(self, form="plain"):
        self.form, fields = form, {"flip": spaces.Discrete(2)} if form == "both" else {}
        self.observation_space = (
            PICTURE if form == "plain" else spaces.Dict(image=PICTURE, **fields)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        bright, flip = self.np_random.integers(2, size=2).tolist()
        image = self.np_random.integers(60, size=PICTURE.shape, dtype=np.uint8) + 190 * bright
        self.seen = {"plain": image, "dict": {"image": image}}.get(self.form)
        if self.seen is None:
            self.seen, bright = {"image": image, "flip": flip}, bright ^ flip
        self.answer = bright
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.answer), True, False, {}


def signal(form, *wrappers):
    return EnvSpec(
        id="deep.test_nested_images:Signal", args={"form": form, "wrappers": [*wrappers]}
    )


def test_in_a_dict_it_is_learnt_exactly_as_alone():
    alone, inside = (trained("DeepQ", signal(form), 60) for form in ("plain", "dict"))
    np.testing.assert_equal(inside.get_state(), alone.get_state())


def test_stacked_images_and_fields_are_learnt_together():
    agent = trained("DeepQ", signal("both", STACK), 250, seeds=(0,), step_size=0.003, gamma=0)
    env = agent.evaluation_env()
    assert all(env.step(agent.act([env.reset(seed=seed)[0]])[0])[1] for seed in range(20))


@pytest.mark.parametrize("depth", [False, True])
def test_frames_become_channels_and_fields_come_back_to_the_bit(depth):
    parts = {"frames": spaces.Box(0, 255, (2, 16, 20, 3), np.uint8), "v": spaces.Box(-9, 9, (70,))}
    space = spaces.Dict(parts | ({"z": spaces.Box(0, 1, (16, 20))} if depth else {}), seed=0)
    seen, packer = space.sample(), nested_packer(space, grid=False, flat=False)
    packed = torch.from_numpy(packer.pack([seen, seen]))
    image = packer.unpack(packed, torch.float32)[1].numpy()
    assert image.shape == (16, 20, 6 + depth) and (packed.dtype == torch.uint8) != depth
    np.testing.assert_allclose(image[..., 3:6], seen["frames"][1] / 255, rtol=1e-6)
    np.testing.assert_array_equal(packer.fields(packed)[1], seen["v"])
    flat = nested_packer(space, grid=False, flat=True).pack([seen])[0]
    np.testing.assert_allclose(flat, [*image.ravel(), *seen["v"]], rtol=1e-6)


@pytest.mark.parametrize(
    ("algorithm", "config"),
    [
        ("DeepMDP", {"warmup_steps": 8, "batch_size": 4, "reconstruction_loss_weight": 1}),
        ("PQN", {"lanes": 2, "rollout_steps": 4, "minibatches": 1}),
    ],
)
def test_the_other_algorithms_take_fields_too(algorithm, config):
    assert not trained(algorithm, signal("both"), 16, **config).evaluate()["diverged"].any()


def test_fields_cannot_be_shifted():
    with pytest.raises(InputError, match="has other fields too"):
        learner("DeepQ", signal("both"), shift_pixels=2)


def test_check_names_each_envs_encoder_and_a_stored_sweep_keeps_its_own():
    stacked = {"id": "qsweep/PixelGrid-v0", "wrappers": [STACK]}
    plan = plan_sweep(
        {"name": "s", "algorithm": "DeepQ", "env": ["CartPole-v1", stacked], "steps": 9}
    )
    text = "\n".join(plan_lines(plan))
    assert "Encoder: mlp on CartPole-v1\nEncoder: tiny on qsweep/PixelGrid-v0" in text
    old = learner("DeepQ", signal("dict").model_copy(update={"conventions": CONVENTIONS["0.2.0"]}))
    assert old.describe(old.settings, old.task).facts["encoder"] == "mlp"
