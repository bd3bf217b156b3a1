"""The presets `spr` and `bbf`, narrowed, against twins for one seed in plain torch and float64."""

import numpy as np
import pytest
import torch
from deep.toys import Counting, snapshot, toy
from gymnasium import spaces
from torch.nn import functional

from qsweep_algos import Task, seeding
from qsweep_algos.deep import DeepQAgent, DeepQSettings
from qsweep_algos.deep.replay.batch import Batch

SUPPORT, SIZE, K = torch.linspace(-10, 10, 51, dtype=torch.float64), 4, 5
BRIEF = {"hidden": [8], "batch_size": SIZE, "warmup_steps": 12, "step_size": 0.01}
NARROW = {"spr": {"encoder": "nature"}, "bbf": {"encoder_width": 1}}


class Static(Counting):
    def __init__(self, side):
        super().__init__(length=7)
        self.observation_space = spaces.Box(0, 255, (side, side, 2), np.uint8)

    def look(self):
        return self.np_random.integers(256, size=self.observation_space.shape, dtype=np.uint8)

    def reset(self, **given):
        super().reset(**given)
        return self.look(), {}

    def step(self, action):
        _, _, *rest = super().step(action)
        return self.look(), self.np_random.normal(), *rest


def make(preset, **config):
    settings = DeepQSettings.from_config({"preset": preset} | BRIEF | NARROW[preset] | config)
    return DeepQAgent(settings, Task(toy(Static, side=44 if preset == "spr" else 12), (3,), 999))


def folder(state, prefix):
    names = (key for key in state if key.startswith(prefix))
    return {key.removeprefix(prefix): torch.tensor(state[key][0]).double() for key in names}


def unit_range(x):
    flat = x.flatten(1)
    least, most = flat.amin(1, keepdim=True), flat.amax(1, keepdim=True)
    return ((flat - least) / (most - least)).view_as(x)


def conv(w, name, x, **geometry):
    kernel = w[f"encoder/{name}/weight"].permute(0, 3, 1, 2)
    return functional.conv2d(x, kernel, w[f"encoder/{name}/bias"], **geometry)


def encode(w, x):
    if "encoder/conv0/weight" in w:
        for i, stride in enumerate([4, 2, 1]):
            x = conv(w, f"conv{i}", x, stride=stride).relu()
        return unit_range(x)
    for stage in "stage0", "stage1", "stage2":
        x = functional.max_pool2d(conv(w, f"{stage}/conv", x, padding=1), 3, 2, 1)
        for block in f"{stage}/block0", f"{stage}/block1":
            inner = conv(w, f"{block}/conv0", x.relu(), padding=1)
            x = x + conv(w, f"{block}/conv1", inner.relu(), padding=1)
    return unit_range(x.relu())


def linear(w, name, x, normals=None):
    weight, bias = w[f"{name}/weight"], w[f"{name}/bias"]
    if normals is not None:
        drawn = torch.tensor([normals.pop(0) for _ in range(sum(weight.shape))], dtype=x.dtype)
        into, out = (drawn.sign() * drawn.abs().sqrt()).split(weight.shape)
        weight = weight + w[f"{name}/weight_sigma"] * into.outer(out)
        bias = bias + w[f"{name}/bias_sigma"] * out
    return x @ weight + bias


def streams(w):
    return ["q"] if "q/dense0/bias" in w else ["q/value", "q/advantage"]


def project(w, z):
    return torch.cat([linear(w, f"{s}/dense0", z.movedim(1, -1).flatten(1)) for s in streams(w)], 1)


def logits(w, z, normals):
    flat, noise = z.movedim(1, -1).flatten(1), None if normals is None else normals.tolist()
    outputs = []
    for stream in streams(w):
        hidden = linear(w, f"{stream}/dense0", flat, noise).relu()
        outputs.append(linear(w, f"{stream}/dense1", hidden, noise))
    value, advantages = torch.cat(outputs, 1).view(len(z), -1, 51).split([1, 2], 1)
    return value + advantages - advantages.mean(1, keepdim=True)


def augmented(images, offsets, brightness):
    padded = functional.pad(images.movedim(-1, 1).double() / 255, [4] * 4, "replicate")
    side, corners = images.shape[1], (9 * offsets).long().tolist()
    crops = [x[:, i : i + side, j : j + side] for x, (i, j) in zip(padded, corners, strict=True)]
    z = torch.distributions.Normal(0, 1).icdf(brightness).clamp(-2, 2)
    return torch.stack(crops) * (1 + 0.05 * z)[:, None, None, None]


def twins_loss(w, target, batch, noise):
    shared, brightness, sequence = noise.split([5, 2, 3 * K], 1)
    normals = [None] * 3 if batch.normals is None else batch.normals
    z = encode(w, augmented(batch.observation, shared[:, :2], brightness[:, 0]))
    with torch.no_grad():
        later = augmented(batch.bootstrap_observation, shared[:, 2:4], brightness[:, 1])
        best = (logits(w, encode(w, later), normals[1]).softmax(2) @ SUPPORT).argmax(1)
        masses = logits(target, encode(target, later), normals[2]).softmax(2)[range(SIZE), best]
        atoms = (batch.n_step_return[:, None] + batch.discount[:, None] * SUPPORT).clamp(-10, 10)
        shares = (1 - (atoms[:, None] - SUPPORT[:, None]).abs() / 0.4).clamp(min=0)
    taken = logits(w, z, normals[0])[range(SIZE), batch.action]
    loss = functional.cross_entropy(taken, (shares * masses[:, None]).sum(2), reduction="none")
    own = {name.removeprefix("losses.spr/"): x for name, x in w.items()}
    for k in range(K):
        planes = functional.one_hot(batch.ahead_action[:, k], 2)[..., None, None]
        z = torch.cat([z, planes.expand(-1, -1, *z.shape[2:])], 1)
        for layer in "transition.0", "transition.2":
            z = functional.conv2d(z, own[f"{layer}.weight"], own[f"{layer}.bias"], padding=1).relu()
        z, draws = unit_range(z), sequence[:, 3 * k : 3 * k + 3]
        predicted = functional.linear(project(w, z), own["predictor.weight"], own["predictor.bias"])
        frames = augmented(batch.ahead_observation[:, k], draws[:, :2], draws[:, 2])
        cosine = functional.cosine_similarity(predicted, project(target, encode(target, frames)))
        loss = loss + 5 * (2 - 2 * cosine) * batch.ahead_valid[:, k] / K
    return (loss if batch.importance is None else loss * batch.importance).mean()


@pytest.mark.parametrize(
    ("preset", "decay", "clip", "tau"), [("spr", 0, 10, 1), ("bbf", 0.1, np.inf, 0.005)]
)
def test_an_update_is_the_twins(preset, decay, clip, tau):
    agent, updates = make(preset), []
    agent.train(14)
    loop, update = agent._loops[0], agent._loops[0]._update
    loop._update = lambda *given: (updates.append((snapshot(agent), given)), update(*given))
    agent.train(1)
    (before, (_, noise, *tensors)), (after, _) = updates
    batch = Batch(*(x if x is None or not len(x) else x[0] for x in tensors))
    assert batch.ahead_valid.any() and not batch.ahead_valid.all()

    w, target = folder(before, "weights/"), folder(before, "target/")
    groups = [
        {"params": [x.requires_grad_()], "weight_decay": decay * (x.ndim > 1)} for x in w.values()
    ]
    optimiser = torch.optim.AdamW(groups, lr=0.01, eps=1.5e-4)
    firsts, seconds = folder(before, "adam/first/"), folder(before, "adam/second/")
    for name, x in w.items():
        moments = {"exp_avg": firsts[name], "exp_avg_sq": seconds[name]}
        optimiser.state[x] = {"step": torch.tensor(6.0), **moments}
    twins_loss(w, target, batch, noise[0]).backward()
    torch.nn.utils.clip_grad_norm_(w.values(), clip)
    optimiser.step()
    for name, x in w.items():  # Each moves by about 0.01.
        np.testing.assert_allclose(after[f"weights/{name}"][0], x.detach(), 0, 2e-5, err_msg=name)
    for name, x in target.items():
        expected = x + tau * (w[name].detach() - x)
        np.testing.assert_allclose(after[f"target/{name}"][0], expected, 0, 1e-7 + 2e-5 * tau)


def test_a_reset_is_the_twins_and_the_target_network_acts():
    plain, reset = make("bbf"), make("bbf", hooks={"reset": {"period_steps": 13}})
    for agent in plain, reset:
        agent.train(14)
    before, after = snapshot(plain), snapshot(reset)
    seed = int(seeding.generator(3, "hooks.reset calls", 14).integers(2**62))
    fresh = DeepQAgent(plain.settings, Task(plain.task.env, (seed,))).get_state()
    for key, found in after.items():
        group, _, name = key.partition("/")
        if group in ("weights", "target"):
            keep = 0.5 * name.startswith(("encoder/", "losses.spr/transition"))
            expected = keep * before[key] + (1 - keep) * fresh[f"weights/{name}"]
            np.testing.assert_allclose(found, expected, atol=1e-7, err_msg=key)
        elif group == "adam":
            assert before[key].any() and not found.any()
        elif group == "replay":
            np.testing.assert_array_equal(found, before[key])
    image, target = Static(12).observation_space.sample(), folder(before, "target/")
    x = torch.tensor(image[None]).movedim(-1, 1).double() / 255
    q = logits(target, encode(target, x), None).softmax(2) @ SUPPORT
    np.testing.assert_allclose(plain.q_values([image]), q, atol=1e-5)
