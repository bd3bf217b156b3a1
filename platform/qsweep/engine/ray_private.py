"""All that we use of Ray's and Tune's private parts.

tests/test_private_names.py notices if one moves. Ray is imported on use: it is slow to load.
"""

import contextlib
import functools
import importlib
import logging
import os
import subprocess
import sys
from collections import defaultdict
from types import SimpleNamespace
from typing import Any
from unittest import mock


def cpus_and_memory() -> tuple[float, int]:
    """Ray's own counts, which respect a container's limits."""
    from ray._common.utils import get_system_memory
    from ray._private.utils import get_num_cpus

    return get_num_cpus(), get_system_memory()


def init_alone(*, memory: int, temp_dir: str, **options: Any) -> None:
    """Starts a Ray on loopback, with nothing in it that a sweep does not need."""
    import ray
    from ray._private import services
    from ray._private.node import Node
    from ray.tune.execution import class_cache

    usual = services.start_ray_process

    def without_agent(command: list[str], kind: str, **options: Any) -> Any:
        """The raylet insists on a dashboard agent, which would only serve the API server."""
        if kind == "raylet":
            idle = [sys.executable, "-S", "-c", "import signal; signal.pause()"]
            ports = ("metrics-agent-port", "metrics_export_port", "dashboard_agent_listen_port")
            command = [*command, f"--dashboard_agent_command={subprocess.list2cmdline(idle)}"]
            command += [f"--{port}=-1" for port in ports]
        return usual(command, kind, **options)

    # A worker with a runtime env imports Ray twice. Here it inherits the variables without one.
    os.environ.update(class_cache.DEFAULT_ENV_VARS)
    plain = staticmethod(functools.cache(ray.remote))
    mock.patch.object(class_cache._ActorClassCache, "get", plain).start()

    # Ray's API server asks the cloud metadata addresses which provider it is on, even with the
    # dashboard and usage statistics off. A sweep needs nothing from it, nor from the autoscaler.
    with (
        mock.patch.object(Node, "start_api_server"),
        mock.patch.object(Node, "start_monitor"),
        mock.patch.object(Node, "start_log_monitor"),  # The driver reads the logs at the end.
        mock.patch.object(services, "start_ray_process", without_agent),
        # It would import the agent's web server, only to see whether it is installed.
        mock.patch("ray._private.utils.get_dashboard_dependency_error", return_value=None),
    ):
        ray.init(
            address="local",
            include_dashboard=False,
            _memory=memory,
            _temp_dir=temp_dir,
            _node_ip_address="127.0.0.1",
            _system_config={
                "enable_metrics_collection": False,
                # These start a worker for each core, where a sweep needs one for each trial.
                "enable_worker_prestart": False,
                "prestart_worker_first_driver": False,
            },
            **options,
        )


def stop_counting_callbacks() -> None:
    """To count them for its usage statistics, Tune would import MLflow, Comet and W&B."""
    mock.patch("ray.air._internal.usage.tag_callbacks").start()


def survive_any_lost_worker() -> None:
    """Tune would raise when a worker ends in an unusual way, as by Ray's own memory monitor."""
    from ray.air.execution._internal.actor_manager import RayActorManager
    from ray.exceptions import RayActorError, RayError, RayTaskError

    usual = RayActorManager._actor_task_failed

    def failed(self: Any, tracked_actor_task: Any, exception: Exception) -> None:
        if isinstance(exception, RayError) and not isinstance(exception, RayTaskError):
            preempted = getattr(exception, "preempted", False)
            exception = RayActorError(error_msg=str(exception), preempted=preempted)
        usual(self, tracked_actor_task, exception)

    mock.patch.object(RayActorManager, "_actor_task_failed", failed).start()


def forgive(trial: Any, failures: int) -> None:
    """So many of a trial's failures no longer count towards its `max_failures`."""
    trial.run_metadata.num_failures -= failures


def keeping_workers(count: int) -> contextlib.AbstractContextManager[Any]:
    """Tune would end all idle workers but one, though the next round must then start them anew."""
    from ray.tune.utils.object_cache import _ObjectCache

    def cache(**options: Any) -> Any:
        made: Any = _ObjectCache(**options)
        made._max_num_objects = defaultdict(lambda: count)
        return made

    return mock.patch("ray.tune.execution.tune_controller._ObjectCache", cache)


def import_rllib(*, torch: bool) -> None:
    """RLlib loads torch unless it is told not to, which takes five times as long as itself."""
    logging.getLogger("ray.rllib.utils.framework").setLevel(logging.ERROR)  # It says so 60 times.
    with mock.patch.dict(os.environ, {} if torch else {"RLLIB_TEST_NO_TORCH_IMPORT": "1"}):
        importlib.import_module("qsweep_algos.rllib.algorithms")


class PbtInsides:
    """Tune's PBT ranks, perturbs and keeps its trials' state only in private methods."""

    def __init__(self, scheduler: Any) -> None:
        self._scheduler = scheduler

    @property
    def next_round(self) -> int:
        return self._scheduler._next_perturbation_sync

    @next_round.setter
    def next_round(self, step: int) -> None:
        self._scheduler._next_perturbation_sync = step

    def add(self, trial: Any) -> None:
        from ray.tune.schedulers.pbt import _PBTTrialState

        self._scheduler._trial_state[trial] = _PBTTrialState(trial)

    def note(self, trial: Any, result: dict[str, Any]) -> None:
        state = self._scheduler._trial_state[trial]
        self._scheduler._save_trial_state(state, result["step"], result, trial)

    def steps_reached(self) -> list[int]:
        """By each trial that has not ended."""
        states = self._scheduler._trial_state.items()
        return [state.last_train_time for trial, state in states if not trial.is_finished()]

    def worst_and_best(self) -> tuple[list[Any], list[Any]]:
        return self._scheduler._quantiles()

    def perturbed(self, source: Any) -> dict[str, float]:
        """The `values` of the source's last result, after one exploring step."""
        result = self._scheduler._trial_state[source].last_result
        holder = SimpleNamespace(config=dict(result["values"]))
        return self._scheduler._get_new_config(holder, holder)[0]
