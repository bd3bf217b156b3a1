"""Agents on the pretend device, with the GPU's kernels run by Triton's interpreter."""

import numpy as np
import pytest
from benchmarks.pretend_gpu import pretend_gpu
from deep.toys import Cues, assert_same, toy
from nn.interpreter import interpreting

from qsweep_algos import EnvSpec, Task
from qsweep_algos.deep import DeepMDPAgent, doctor
from qsweep_algos.nn.cuda import adam, convolution, launching, stacks

IMAGES = toy(Cues, look="first")
SMALL = {"warmup_steps": 8, "batch_size": 2, "encoder": "tiny", "hidden": [], "head_hidden": []}
SMALL |= {"preset": "drq", "n_step": 1, "epsilon": 1, "replay_capacity": 99}


@pytest.fixture(autouse=True)
def brief_checks(monkeypatch):
    monkeypatch.setattr(convolution, "_PART_ROWS", 64)


def make():
    settings = DeepMDPAgent.settings_type.from_config(
        SMALL | {"gradient_penalty_weight": 1, "lipschitz_target": 0.01}
    )
    return DeepMDPAgent(settings, Task(IMAGES, (0,), 99, gpu=1))


def test_deepmdp_trains_on_the_kernels_as_on_torch_and_resumes_to_the_bit():
    with pretend_gpu():
        usual = make()
        start = {k: x.copy() for k, x in usual.get_state().items() if k.startswith("weights/")}
        usual.train(12)
        expected = usual.get_state()
    with pretend_gpu() as gpu, interpreting("meta") as programs:
        whole, resumed = make(), make()
        whole.train(11)
        resumed.set_state(whole.get_state())
        for agent in whole, resumed:  # The first replays a graph, and the second runs eagerly.
            agent.train(1)
        found = whole.get_state()
        assert_same(found, resumed.get_state())
    assert gpu.counts["graphs"] and not whole.notes
    assert {*programs.launched} >= {"convolve", "weight_gradient", "input_gradient", "adamw"}
    for key, before in start.items():
        wanted = expected[key]
        assert np.abs(found[key] - wanted).max() <= 0.01 * np.abs(wanted - before).max(), key


def test_atari_augments_in_the_gather_exactly_as_it_would_after_it(monkeypatch):
    config = SMALL | {"n_step": 2, "precision": "bf16", "losses": {"spr": {"class": "spr"}}}
    settings = DeepMDPAgent.settings_type.from_config(config | {"hidden": [8]})
    task = Task(EnvSpec(id="ALE/Pong-v5"), (0,), 99, gpu=1)
    monkeypatch.setattr(stacks, "_BLOCK", 4096)  # The interpreter is slow to start each program.
    for module in adam, convolution:
        monkeypatch.setattr(module, "trusted", lambda *_: False)
    with pretend_gpu(), interpreting("meta"):
        fused, apart = DeepMDPAgent(settings, task), DeepMDPAgent(settings, task)
        apart._loops[0].learner.frames = None
        for agent in fused, apart:
            agent.train(12)
        assert_same(fused.get_state(), apart.get_state())
        used = {name.partition("frames")[2]: fault for name, fault in launching.faults.items()}
        assert used == {"": None, ", shifted, brightened in bfloat16": None}


def test_an_agent_and_the_doctor_both_name_a_kernel_that_fails(monkeypatch):
    def no_compiler(*_):
        raise RuntimeError("Failed to find\nC compiler")

    lines = []
    monkeypatch.setattr(convolution, "launch", no_compiler)
    monkeypatch.setattr(doctor, "_BRIEF", SMALL)
    with pretend_gpu(), interpreting("meta"):
        assert not doctor.check_kernels(lines.append, IMAGES)
        monkeypatch.setattr(adam, "launch", lambda *_: None)  # only to be quick
        agent = make()
        agent.train(9)
        agent.train(1)
    (note,) = agent.notes
    assert "torch does its work" in note and note.endswith("Failed to find C compiler")
    assert "ok: AdamW for bfloat16, 8 at a time" in lines
    assert {line.split()[1] for line in lines if line.startswith("FAILED")} == {"convolution"}
