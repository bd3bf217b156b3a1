"""What CUDA needs of an update, checked without it; and the real thing where there is a GPU."""

import dataclasses

import numpy as np
import pytest
import torch
from deep.toys import Cues, make_mdp, toy
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from qsweep_algos import InputError
from qsweep_algos.deep import DeepMDPAgent
from qsweep_algos.deep.architecture import Architecture
from qsweep_algos.deep.cohort import Cohort
from qsweep_algos.deep.learner import Learner
from qsweep_algos.nn import device

IMAGES = toy(Cues, look="first")
CASES = [
    (toy(Cues, look="state"), {"temperature": 0.5, "latent_dim": 2}),
    (IMAGES, {"atoms": 5, "dueling": True, "shift_pixels": 1, "precision": "bf16"}),
    (IMAGES, {"transition_model": "conv2", "subtract_background": True}),
    (IMAGES, {"encoder": "deep.toys:ConvEncoder", "reconstruction_loss_weight": 1}),
]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


class OnlyOnMeta(TorchDispatchMode):
    """Meta tensors have no values, so reading one on the host raises. This catches the reverse."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        # Adam's kernel has no meta version. On CUDA it is made to be captured.
        result = None if "fused_adam" in str(operation) else operation(*args, **(kwargs or {}))
        tensors = [t for t in tree_leaves((args, kwargs, result)) if isinstance(t, torch.Tensor)]
        assert all(tensor.is_meta for tensor in tensors), f"{operation} uses host memory"
        return result


@pytest.mark.parametrize(("env", "config"), CASES)
def test_an_update_neither_reads_the_device_nor_uses_host_tensors(env, config):
    agent, meta, calls = make_mdp(env, **config), torch.device("meta"), []
    agent._cohorts[0]._update = lambda *tensors: calls.append(tensors)
    agent.train(41)
    assert [(t.shape, t.dtype) for t in calls[0]] == [(t.shape, t.dtype) for t in calls[1]]
    architecture = Architecture(agent.settings, agent.task)
    architecture.network.place(meta, architecture.background())
    learner, tensors = Learner(architecture, (0,), meta), [t.to(meta) for t in calls[0]]
    with OnlyOnMeta():
        learner.update(*tensors)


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
    assert device.for_replay(torch.device("cuda", 0), share, needed * 2**30).type == kind


@pytest.mark.parametrize(("env", "config"), CASES)
@pytest.mark.parametrize(
    "change", [{"threads": 2}, pytest.param({"gpu": 0.25}, marks=needs_cuda)], ids=str
)
def test_torchs_own_operations_train_as_the_compiled_ones_do(env, config, change):
    compiled = make_mdp(env, (0, 1), epsilon=1, **config | {"precision": "fp32"})
    other = DeepMDPAgent(compiled.settings, dataclasses.replace(compiled.task, **change))
    observations = Cues(**env.args).every_observation()
    untrained = compiled.q_values(observations, 1)
    other.train(48)
    compiled.train(48)
    expected = compiled.q_values(observations, 1)
    tolerance = 0.05 * np.abs(expected - untrained).max()
    np.testing.assert_allclose(other.q_values(observations, 1), expected, atol=tolerance)


@pytest.mark.parametrize(("env", "config"), CASES[1:])
def test_images_batched_as_on_a_gpu_give_each_seed_its_own_result(env, config):
    agent = make_mdp(env, (0, 1), **config)
    cohort = Cohort(agent._architecture, (0, 1), device.CPU, device.CPU)
    agent.train(45)
    with device.computing(threads=1):
        cohort.train(45)
    for key, value in cohort.parameters.get_state().items():
        np.testing.assert_allclose(value, agent.get_state()[key], atol=1e-5, err_msg=key)
