"""Names what has moved when Ray, torch or Numba is upgraded. The *_private.py modules use these."""

import inspect
import pkgutil
import re

import pytest
from harness import ROOT

PBT = "ray.tune.schedulers.pbt:PopulationBasedTraining"
CONFIG = "ray.rllib.algorithms.algorithm_config:AlgorithmConfig"
# For each module, function or class: its attributes, or words that its source must have.
PRIVATE = {
    "ray._common.utils": "get_system_memory",
    "ray._private.utils": "get_num_cpus get_dashboard_dependency_error",
    "ray._private.services": "start_ray_process dashboard_agent_command",
    "ray._private.node:Node": "start_api_server start_monitor start_log_monitor",
    "ray.air._internal.usage": "tag_callbacks",
    "ray.air.execution._internal.actor_manager:RayActorManager": "_actor_task_failed",
    "ray.rllib.utils.framework:try_import_torch": "RLLIB_TEST_NO_TORCH_IMPORT",
    "ray:init": "_memory _temp_dir _node_ip_address _system_config",
    "ray.tune.schedulers.pbt": "_PBTTrialState",
    PBT: "_trial_state _save_trial_state _quantiles _get_new_config _next_perturbation_sync",
    "ray.tune.execution.tune_controller": "_ObjectCache",
    "ray.tune.execution.class_cache": "DEFAULT_ENV_VARS _ActorClassCache",
    "ray.tune.utils.object_cache": "_max_num_objects",
    "ray.tune.registry": "_global_registry",
    "ray.tune:Trainable": "_setup_logdir _logdir _storage _iteration",
    "ray.rllib.algorithms.algorithm:Algorithm": "_set_up_metrics",
    CONFIG: "_model_config _is_frozen _is_atari _validate_config _prior_exploration_config",
    "gymnasium.wrappers:TimeLimit": "_max_episode_steps",
    "torch": "_foreach_copy_ _fused_adam_",
    "numba.core.cgutils": "alloca_once alloca_once_value for_range get_or_insert_function",
    "numba.cpython.unsafe.numbers": "leading_zeros trailing_zeros",
    "numba.core.options": "_nrt",
    "numba.core.dispatcher:Dispatcher": "_cache",
    "numba.core.caching": "_cache_file _source_stamp",
}


@pytest.mark.parametrize("owner", PRIVATE)
def test_a_private_name_is_where_we_use_it(owner):
    found = pkgutil.resolve_name(owner)
    for name in PRIVATE[owner].split():
        there = hasattr(found, name) or re.search(rf"\b{name}\b", inspect.getsource(found))
        assert there, f"{name} has left {owner}"


def test_no_other_module_reaches_into_those_libraries():
    reaching = re.compile(r"\b(ray|torch|numba)(\.\w+)*(\._| import _)[a-zA-Z]|numba\.core|mock\.")
    sources = [*ROOT.glob("platform/**/*.py"), *ROOT.glob("algos/**/*.py")]
    found = {path.name for path in sources if reaching.search(path.read_text())}
    assert found == {f"{library}_private.py" for library in ("ray", "rllib", "torch", "numba")}
