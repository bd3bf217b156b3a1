"""Names what has moved when Ray, torch or Numba is upgraded, by using each *_private.py on it.

No Ray is started. What only a running one would reach is looked up in its compiled code.
"""

import ast
import importlib.util
import inspect
import os
import pkgutil
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from types import CodeType
from unittest import mock

import gymnasium
import numba
import numpy as np
import pytest
import ray
import torch
from harness import ROOT
from ray import tune
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.air.execution._internal.tracked_actor import TrackedActor
from ray.air.execution._internal.tracked_actor_task import TrackedActorTask
from ray.air.execution.resources import PlacementGroupResourceManager
from ray.exceptions import OutOfMemoryError, RayActorError
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.train._internal.storage import StorageContext
from ray.tune.execution import class_cache, tune_controller
from ray.tune.experiment import Trial
from ray.tune.schedulers import PopulationBasedTraining

from qsweep.engine import ray_private, ray_start, reporter
from qsweep_algos import numba_private
from qsweep_algos.nn import torch_private
from qsweep_algos.rllib import rllib_private

SOURCES = [*ROOT.glob("platform/**/*.py"), *ROOT.glob("algos/**/*.py")]
PRIVATE = [path for path in SOURCES if path.name.endswith("_private.py")]


def used_by(code):
    """The names and strings in compiled code, and so none that is only in a comment."""
    inner = (used_by(each) for each in code.co_consts if isinstance(each, CodeType))
    return {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}.union(
        *inner
    )


def used_in(module):
    return used_by(importlib.util.find_spec(module).loader.get_code(module))


@pytest.fixture
def undone(monkeypatch):
    """Takes back the patches that are meant to last as long as the process."""
    started = []
    start = mock._patch.start
    monkeypatch.setattr(mock._patch, "start", lambda patch: started.append(patch) or start(patch))
    handler = signal.getsignal(signal.SIGTERM)
    with mock.patch.dict(os.environ):
        yield
    signal.signal(signal.SIGTERM, handler)
    for patch in started:
        patch.stop()


@pytest.fixture
def storage(tmp_path, monkeypatch):
    monkeypatch.setattr("ray.train._internal.storage._get_ray_train_session_dir", lambda: tmp_path)
    return StorageContext(tmp_path / "stored", "sweep", trial_dir_name="trial")


def test_rays_counts():
    cpus, memory = ray_private.cpus_and_memory()
    assert 0 < cpus <= os.cpu_count() and memory > 10**8


def test_ray_takes_our_options_and_tune_our_actor_class(undone, tmp_path):
    # Ray lists every option that it does not know, before it starts anything.
    with pytest.raises(RuntimeError, match=r"Unknown keyword argument\(s\): halt$"):
        ray_private.init_alone(
            memory=10**9, temp_dir=str(tmp_path), configure_logging=False, halt=1
        )
    assert not ray.is_initialized()
    one, other = (class_cache._ActorClassCache().get(tune.Trainable) for _ in range(2))
    assert one is other and "runtime_env" not in one._default_options
    assert class_cache.DEFAULT_ENV_VARS.items() <= os.environ.items()


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("ray._private.node", "start_api_server start_monitor start_log_monitor"),
        ("ray._private.services", "start_ray_process get_dashboard_dependency_error"),
        ("ray._private.services", "--dashboard_agent_command={}"),
        ("ray._private.ray_constants", "raylet"),
        ("ray.tune.tune", "tag_callbacks"),
        ("ray.tune.execution.tune_controller", "_ObjectCache _ActorClassCache"),
        ("ray.air.execution._internal.actor_manager", "_actor_task_failed"),
    ],
)
def test_ray_still_goes_through_what_we_replace(module, names):
    """Within its functions: at the top of a module or class, a name is only being defined."""
    code = importlib.util.find_spec(module).loader.get_code(module)

    def in_functions(code):
        if code.co_flags & inspect.CO_OPTIMIZED:
            return used_by(code)
        return set().union(*(in_functions(c) for c in code.co_consts if isinstance(c, CodeType)))

    found = used_by(code) if module.endswith("constants") else in_functions(code)
    assert set(names.split()) <= found


def test_ray_reads_our_variables_and_flags():
    readers = ["_common.usage.usage_constants", "_private.ray_constants", "tune.utils.callback"]
    readers += ["tune.tune", "tune.execution.tune_controller", "tune.experimental.output"]
    read = set().union(*(used_in(f"ray.{module}") for module in readers))
    left = [name for name in ray_start.environment(None) if name not in read | {"PYTHONUNBUFFERED"}]
    raylet = Path(pkgutil.resolve_name("ray._private.services:RAYLET_EXECUTABLE")).read_bytes()
    settings = [name.removeprefix("RAY_") for name in left]
    settings += ["enable_metrics_collection", "enable_worker_prestart"]
    settings += ["prestart_worker_first_driver", "metrics_agent_port", "metrics_export_port"]
    settings += ["dashboard_agent_listen_port", "low on memory"]
    assert [name for name in settings if name.encode() not in raylet] == []


def test_callbacks_are_not_counted(undone):
    ray_private.stop_counting_callbacks()
    counter = pkgutil.resolve_name("ray.tune.tune:air_usage").tag_callbacks
    assert isinstance(counter, mock.Mock)


def test_a_worker_that_ray_ends_is_a_lost_actor(undone):
    heard = []
    task = TrackedActorTask(TrackedActor(0), on_error=lambda actor, error: heard.append(error))
    ray_private.survive_any_lost_worker()
    manager = RayActorManager(PlacementGroupResourceManager())
    with mock.patch.object(manager, "_cleanup_actor"):  # It would ask Ray for the actor.
        manager._actor_task_failed(task, OutOfMemoryError("low on memory"))
    assert isinstance(heard[0], RayActorError) and "low on memory" in str(heard[0])


def test_failures_are_forgiven_and_the_last_is_read(storage):
    trial = Trial("any", storage=storage, max_failures=1, stub=True)
    trial.init_local_path()
    for cause in ("first", "second"):
        trial.handle_error(RayActorError(error_msg=cause))
    assert (trial.num_failures, trial.should_recover()) == (2, False)
    assert reporter._last_failure(trial) == "second"
    ray_private.forgive(trial, 1)
    assert (trial.num_failures, trial.should_recover()) == (1, True)


def test_idle_workers_are_kept():
    with ray_private.keeping_workers(3):
        cache = tune_controller._ObjectCache(may_keep_one=True)
    assert [cache.cache_object("cpu", worker) for worker in range(4)] == [True] * 3 + [False]
    assert list(cache.flush_cached_objects()) == []


def test_rllib_loads_without_torch():
    call = f"ray_private.{ray_private.import_rllib.__name__}(torch=False)"
    code = (
        f"import sys; from qsweep.engine import ray_private; {call}; exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_pbt_ranks_and_perturbs():
    scheduler = PopulationBasedTraining(
        "step", "score", "max", 10, hyperparam_mutations={"x": lambda: 7.0}, synch=True
    )
    insides = ray_private.PbtInsides(scheduler)
    trials = [Trial("any", stub=True) for _ in range(4)]
    for score, trial in enumerate(trials):
        insides.add(trial)
        insides.note(trial, {"step": 10, "score": score, "values": {"x": 10.0 * score}})
    assert (insides.next_round, insides.steps_reached()) == (10, [10] * 4)
    assert insides.worst_and_best() == (trials[:1], trials[3:])
    assert insides.perturbed(trials[3])["x"] in (7, 24, 36)

    # Tune goes on with a paused trial only once the next round is beyond it.
    trials[0].set_status(Trial.PAUSED)
    controller = mock.Mock(get_trials=lambda: trials[:1])
    assert scheduler.choose_trial_to_run(controller) is None
    insides.next_round = 11
    assert scheduler.choose_trial_to_run(controller) is trials[0]


def test_a_trainable_has_a_log_folder_only_in_tune(storage, monkeypatch):
    quiet = type("Quiet", (rllib_private.NoLogFolder, tune.Trainable), {})
    assert Path(quiet().logdir) == Path(tempfile.gettempdir())
    monkeypatch.setenv("RAY_CHDIR_TO_TRIAL_DIR", "0")
    with mock.patch.dict(os.environ):
        assert quiet(storage=storage).logdir == storage.trial_working_directory


def test_a_bare_algorithm_has_its_timers_and_iteration():
    algorithm = object.__new__(rllib_private.BareAlgorithm)
    algorithm.set_up_metrics()
    assert vars(algorithm)
    algorithm.set_iteration(7)
    assert algorithm.iteration == 7


def test_what_a_config_and_the_registry_hold():
    config = AlgorithmConfig().rl_module(model_config={"fcnet_hiddens": [3]})
    assert rllib_private.given_model_config(config) == {"fcnet_hiddens": [3]}
    assert {*rllib_private.BOOKKEEPING, rllib_private.MODEL_CONFIG} <= vars(config).keys()
    tune.register_env("of-private-names", abs)
    assert rllib_private.registered_env("of-private-names") is abs
    assert rllib_private.registered_env("unregistered") is None


def test_rllib_shares_nothing_through_ray():
    with rllib_private.without_ray():
        assert pkgutil.resolve_name("ray.rllib.env.env_runner_group:ray").put(abs) is abs


def test_gymnasiums_time_limit_can_be_read_and_moved():
    env = gymnasium.wrappers.TimeLimit(gymnasium.make("MountainCar-v0").unwrapped, 5)
    assert env._max_episode_steps == 5
    env._max_episode_steps = 2
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(2)] == [False, True]


def test_torch_copies_and_takes_adams_step():
    weights, theirs = torch.zeros(3), torch.arange(3.0, requires_grad=True)
    torch_private.copy_each([weights], [theirs.detach()])
    theirs.grad = torch.tensor([1.0, -2, 0.001])
    torch.optim.Adam([theirs], lr=0.1, eps=0.01).step()
    tensors = [[weights], [theirs.grad], [torch.zeros(3)], [torch.zeros(3)]]
    torch_private.fused_adam(tensors, [torch.tensor(1.0)], torch.tensor(0.1), 0.01)
    torch.testing.assert_close(weights, theirs.detach())


def test_torch_hands_over_the_whole_batch_of_one_vmap():
    shapes, batch = [], torch.arange(6.0).view(2, 3)

    def doubled(row):
        return torch_private.outside_vmap(
            lambda whole: shapes.append(whole.shape) or 2 * whole, row
        )

    assert torch.equal(torch.vmap(doubled, in_dims=1)(batch), 2 * batch.T)
    assert shapes == [(3, 2)] and doubled(batch) is None


def test_numba_counts_bits_and_no_references():
    leading, trailing = numba_private.leading_zeros, numba_private.trailing_zeros
    assert numba.njit(lambda x: (leading(x), trailing(x)))(12) == (60, 2)
    with pytest.raises(Exception, match="NRT"):
        numba.njit(**numba_private.NO_REFERENCE_COUNTS)(lambda: np.empty(1))()


def test_numba_tells_when_it_compiles():
    with numba_private.event.install_recorder("numba:compiler_lock") as recorder:
        numba.njit(lambda: 1)()
    assert isinstance(recorder, numba_private.event.Listener) and recorder.buffer


def test_numba_has_the_helpers_that_our_kernels_are_built_with():
    """The kernels' own tests run them."""
    used = {name for path in SOURCES for name in re.findall(r"cgutils\.(\w+)", path.read_text())}
    assert used and all(callable(getattr(numba_private.cgutils, name)) for name in used)


def one():
    return 1


def test_numba_uses_its_cache_only_under_the_same_stamp(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    hits = []
    for stamp in "aab":
        dispatcher = numba.njit(cache=True)(one)
        numba_private.stamp_cache(dispatcher, stamp)
        dispatcher()
        hits.append(dispatcher.stats.cache_hits.total())
    assert hits == [0, 1, 0]


def test_all_that_the_private_modules_offer_is_tried_here():
    tried = used_by(compile(Path(__file__).read_text(), __file__, "exec"))
    for path in PRIVATE:
        body = ast.parse(path.read_text()).body
        offered = {node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        assert {name for name in offered if not name.startswith("_")} <= tried, path.name


def test_no_other_module_reaches_into_those_libraries():
    reaching = re.compile(
        r"\b(ray|torch|numba)(\.\w+)*(\._| import _)[a-zA-Z]|numba\.(core|cpython)|mock\."
        r"|\.(run_metadata|temporary_state)\b"  # of Tune's trials
    )
    assert {path for path in SOURCES if reaching.search(path.read_text())} == set(PRIVATE)

    # A private attribute that none of our classes defines is a library's.
    nodes = [n for p in SOURCES if p not in PRIVATE for n in ast.walk(ast.parse(p.read_text()))]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    ours = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    ours |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    stored = (each for each in attributes if isinstance(each.ctx, ast.Store))
    ours |= {each.attr for each in stored if getattr(each.value, "id", "") in ("self", "cls")}
    foreign = {each.attr for each in attributes if re.fullmatch(r"_[^_].*", each.attr)} - ours
    pythons = {"_exit", "_current_frames", "_replace", "_make", "_asdict", "_fields"}
    assert foreign - pythons == {"_max_episode_steps", "_np_random"}  # Gymnasium's
