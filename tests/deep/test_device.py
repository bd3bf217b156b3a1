"""The CUDA path on a pretend device; and the real thing where there is a GPU."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from benchmarks import launches
from benchmarks.pretend_gpu import META, pretend_gpu
from deep.parts import PARTS
from deep.toys import Cues, assert_same, make_mdp, snapshot, toy
from torch.utils._python_dispatch import _disable_current_modes

from qsweep_algos import EnvSpec, Evaluation, InputError, Task
from qsweep_algos.deep import DeepMDPAgent, DeepQAgent, PQNAgent, device_checks, doctor
from qsweep_algos.deep.losses.adapter import SHIPPED
from qsweep_algos.nn import device
from qsweep_algos.nn.device import choose

ROOT = Path(__file__).parents[2]
STATES, IMAGES = toy(Cues, look="state"), toy(Cues, look="first")
REPLAY = {"warmup_steps": 16, "steps_per_update": 2, "batch_size": 4, "target_period_steps": 4}
ROLLOUT = {"lanes": 2, "rollout_steps": 4, "epochs": 1, "minibatches": 2}
LOSSES = {name: {"class": name} for name in SHIPPED} | {
    "own": {"class": "deep.toys:InverseDynamics"}
}
CASES = {
    "soft": (DeepMDPAgent, STATES, {"temperature": 0.5, "latent_dim": 2}),
    "rainbow": (DeepQAgent, IMAGES, {"preset": "rainbow", "replay_capacity": 99}),
    "drq": (DeepMDPAgent, IMAGES, {"preset": "drq", "replay_capacity": 99}),
    "conv2": (DeepMDPAgent, IMAGES, {"transition_model": "conv2", "subtract_background": True}),
    "quantiles": (DeepQAgent, STATES, {"quantiles": 3, "munchausen": {}, "losses": LOSSES}),
    "own": (
        DeepMDPAgent,
        IMAGES,
        {"encoder": "deep.toys:ConvEncoder", "reconstruction_loss_weight": 1},
    ),
    "parts": (
        DeepQAgent,
        STATES,
        PARTS | {"exploration": None, "encoder": "deep.parts:FourierEncoder"},
    ),
    "bbf": (
        DeepQAgent,
        IMAGES,
        {
            "preset": "bbf",
            "encoder_width": 1,
            "hidden": [8],
            "updates_per_burst": 1,
            "hooks": {"reset": {"period_steps": 30}},
        },
    ),
    "masked": (DeepQAgent, EnvSpec(id="Taxi-v3"), {"action_mask": True}),
    "pqn": (PQNAgent, IMAGES, {"losses": LOSSES, "target": PARTS["target"]}),
}


def make(case, seeds=(0, 1), changes=None, **task):
    kind, env, config = CASES[case]
    config = (ROLLOUT if kind is PQNAgent else REPLAY) | {"epsilon": 1} | config | (changes or {})
    evaluation = Evaluation(episodes=1, max_episode_steps=6)
    return kind(kind.settings_type.from_config(config), Task(env, seeds, 99, evaluation, **task))


def assert_trains_as_on_the_cpu(case, **task):
    usual, other = make(case), make(case, **task)
    with usual.task.env.make() as env:
        observations = [env.reset(seed=seed)[0] for seed in range(6)]
    untrained = usual.q_values(observations, 1)
    with _disable_current_modes():  # A pretend GPU would only slow it.
        usual.train(40)
    other.train(40)
    expected = usual.q_values(observations, 1)
    tolerance = 0.05 * np.abs(expected - untrained).max()
    np.testing.assert_allclose(other.q_values(observations, 1), expected, atol=tolerance)
    return other


@pytest.mark.parametrize("case", CASES)
def test_captured_graphs_train_as_the_cpu_does(case):
    with pretend_gpu() as gpu:
        agent = assert_trains_as_on_the_cpu(case, gpu=1)
        assert gpu.counts["graphs"] >= 7
        assert np.isfinite(agent.evaluate()["q_loss"]).all()


def test_two_threads_train_as_one_does():
    assert_trains_as_on_the_cpu("conv2", threads=2)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_a_real_gpu_trains_as_the_cpu_does():
    for case in CASES:
        assert_trains_as_on_the_cpu(case, gpu=0.25)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_a_real_gpu_stores_samples_steps_and_pads_as_the_host_does():
    assert device_checks.check_loops(print)


def test_choosing_cuda_turns_tf32_off_and_determinism_on(monkeypatch):
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    with cudnn.flags(benchmark=True, deterministic=False, allow_tf32=True):
        matmul.allow_tf32 = True
        assert device.choose(0.25) == torch.device("cuda", 0)
        assert cudnn.deterministic
        assert not (cudnn.benchmark or cudnn.allow_tf32 or matmul.allow_tf32)


def test_atari_resumes_exactly_though_its_emulator_runs_during_the_update():
    config = REPLAY | {"warmup_steps": 4, "encoder": "tiny", "replay_capacity": 40, "n_step": 3}
    settings = DeepQAgent.settings_type.from_config(config | {"epsilon": 0.5})
    with pretend_gpu():
        whole, resumed = (DeepQAgent(settings, Task(launches.PONG, (0,), gpu=1)) for _ in range(2))
        whole.train(13)
        resumed.set_state(whole.get_state())
        for agent in whole, resumed:
            agent.train(9)
        assert_same(whole.get_state(), resumed.get_state())
        assert whole.get_state()["updates"] == 10 and not resumed.notes


@pytest.mark.parametrize(("case", "precision"), [("rainbow", "bf16"), ("pqn", "fp32")])
def test_a_resumed_agent_and_its_eager_calls_equal_the_graphs(case, precision):
    changes = {"epsilon": 0.2, "precision": precision, "losses": {}}
    with pretend_gpu():
        whole, resumed = (make(case, changes=changes, gpu=1) for _ in range(2))
        whole.train(33)
        resumed.set_state(whole.get_state())
        for agent in whole, resumed:
            agent.train(15)
        assert_same(snapshot(whole), snapshot(resumed))


@pytest.mark.parametrize("case", ["drq", "rainbow", "parts"])
def test_more_seeds_take_no_more_operations(case):
    counts = []
    for seeds in (0,) * 2, (0,) * 5:  # all alike, so that episodes end at the same steps
        with pretend_gpu() as gpu:
            agent = make(case, seeds, {"epsilon": 0, "encoder": None}, gpu=1)
            agent.train(26)
            gpu.counts.clear()
            agent.train(2)
        counts.append(gpu.counts)
    assert counts[0]["captured"] == counts[1]["captured"] > 0
    assert counts[0]["operations"] == counts[1]["operations"]
    assert counts[1]["syncs"] == 2  # to read the actions


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x + torch.ones(2), "mixes devices"),
        (lambda x: x * x.sum().item(), "reads the device"),
        (lambda x: x.copy_(torch.ones(2), non_blocking=True), "stale host memory"),
        (lambda x: x[x > 0], "reads the device"),
        (lambda x: x.scatter_add(0, x.long(), x), "would not repeat"),
        (lambda x: x.scatter(0, x.long(), torch.arange(2.0, device=META)), "would not repeat"),
        (lambda x: x.index_put((x.long(),), x), "would not repeat"),
        (lambda x: x.cumsum(0), "would not repeat"),
    ],
)
def test_the_pretend_device_catches_what_cuda_cannot_capture(function, message):
    with pretend_gpu(), pytest.raises(AssertionError, match=message):
        graphed = device.Graphed(function, META)
        for _ in range(5):
            graphed(torch.ones(2))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_missing_gpu_is_an_error():
    agent = make_mdp(Cues)
    with pytest.raises(InputError, match="finds no CUDA device"):
        DeepMDPAgent(agent.settings, dataclasses.replace(agent.task, gpu=0.25))


@pytest.mark.parametrize(
    ("needed", "share", "free", "kind"),
    [(8, 0.25, 40, "cuda"), (9.5, 0.25, 40, "cpu"), (9.5, 1, 40, "cuda"), (8, 1, 5, "cpu")],
)
def test_the_replay_goes_on_the_gpu_only_if_it_fits(monkeypatch, needed, share, free, kind):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free * 2**30, 40 * 2**30))
    lack = device.lack_of_room(torch.device("cuda", 0), share, needed * 2**30)
    assert bool(lack) == (kind == "cpu")


def test_a_replay_on_the_host_is_told_with_the_share_that_it_needs():
    with pretend_gpu(memory_bytes=2**34):
        agent = make("soft", gpu=0.01)
        agent.train(26)
        (note,) = agent.notes
        share = float(note.partition("resources.gpu: ")[2].partition(". ")[0])
        assert "host's memory" in note and not make("soft", gpu=share).notes


def test_the_doctor_passes_a_sound_gpu_and_fails_one_that_skips_its_graphs(monkeypatch):
    lines = []
    monkeypatch.setattr(doctor, "_rate", lambda *_: 1234.0)
    with pretend_gpu():
        assert doctor.check(lines.append, "DeepQ, CartPole")
        monkeypatch.setattr("benchmarks.pretend_gpu.Graph.replay", lambda _: None)
        assert not doctor.check(lines.append, "DeepQ, CartPole")
    assert lines[0].startswith("ok") and "1,234 steps a second" in lines[0]
    assert lines[1].startswith("FAILED")


BARE = """
import sys
for name in "ray mlflow pandas pyarrow psutil yaml ruamel typer rich qsweep".split():
    sys.modules[name] = None
from qsweep_algos.deep import doctor
doctor.ATARI |= {"warmup_steps": 12, "batch_size": 2, "encoder": "small", "replay_capacity": 50}
sys.argv[1:] = ["--atari-seconds", "0.1"]
doctor._ATARI_SEEDS = 2
from benchmarks.pretend_gpu import pretend_gpu
doctor._rate, rate = lambda *_: 1, doctor._rate
with pretend_gpu():
    assert all(doctor.check(print, name) for name in doctor._CHECKS)
doctor._rate = rate
doctor.main()
"""


def test_the_doctor_checks_a_gpu_and_times_atari_without_ray():
    output = subprocess.check_output([sys.executable, "-c", BARE], text=True, cwd=ROOT)
    assert f"torch {torch.__version__.partition('+')[0]}" in output and " cores, " in output
    assert "DeepQ, Pong" in output and "DeepMDP, Pong" in output


@pytest.mark.parametrize(
    ("build", "capability", "cure"),
    [
        (None, None, "CPU alone: install a CUDA build"),
        ("13.0", None, "built for CUDA 13.0.*driver 580.*cu126"),
        ("13.0", (7, 0), "not built for the GPU .compute capability 7.0.*cu126"),
    ],
)
def test_the_error_names_the_build_to_install(monkeypatch, build, capability, cure):
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(capability))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_100", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "GPU")
    with pytest.raises(InputError, match=cure):
        choose(1.0)
