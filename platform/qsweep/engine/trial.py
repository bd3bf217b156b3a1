"""What Tune runs on a worker: one pack of trials after another, in the user's folder.

A trial resumes from its own journal, so Tune's checkpoints and snapshots are never needed.
"""

import contextlib
import os
import socket
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.tune import Trainable

from qsweep.child import load_cheaply
from qsweep.engine import ray_private
from qsweep.engine.ray_start import unseen
from qsweep.engine.training import Training, training_of
from qsweep.engine.trial_run import Worker
from qsweep.spec.trial import Trial
from qsweep.spec.user_code import reads
from qsweep.store.attempt import ReplacedError
from qsweep.store.files import Files, StorageError
from qsweep.store.outages import expect_answers
from qsweep.store.record import Header
from qsweep_algos.catalog import WITHOUT_TORCH


@dataclass(frozen=True)
class TrialContext:
    """What all of a sweep's trials are told."""

    location: str
    start: int
    header: Header
    scratch: Path  # of Tune's process
    user_files: dict[str, bytes] | None  # None where workers share the driver's disk
    cores: int = 0  # as `Worker.cores`


class SweepTrial(Trainable):
    """A result has `reports`, or `trouble` if its pack must be split, or `fatal` with a message
    when the whole sweep must stop. A report is of one trial: its `id`, `done`, `step` and
    `checkpoint_step`, `score` where a scheduler decides, and `error` when it fails."""

    def setup(self, config: dict[str, Any], context: TrialContext) -> None:  # type: ignore[override]
        load_cheaply()
        expect_answers()
        self._context, self._gpu_failed = context, False
        self._training: Training | None = None
        self._worker: Worker | None = None
        self._folder, self._scratch = Path(context.header.folder).resolve(), context.scratch
        if context.user_files is not None:
            self._scratch = Path(self.logdir)
            self._folder = Path(tempfile.mkdtemp(dir=self.logdir)).resolve()
            for name, data in context.user_files.items():
                (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self._folder / name).write_bytes(data)
                (self._folder / name).chmod(0o755 if data.startswith(b"#!") else 0o644)
        sys.path.append(str(self._folder))
        ray_private.import_rllib(torch=not set(context.header.spec.algorithms) <= WITHOUT_TORCH)
        self._watch = contextlib.ExitStack()  # for as long as the worker lives
        self._watch.enter_context(reads.watching(self._folder))

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        if self._gpu_failed:
            os._exit(1)  # A CUDA error can outlast its trial. Tune gives the next one a new worker.
        return True

    def step(self) -> dict[str, Any]:
        context = self._context
        try:
            if self._worker is None:
                on_cluster = context.user_files is not None
                if on_cluster and (message := unseen(context.location, context.start)):
                    return {"done": True, "fatal": message}  # on a node that joined later
                self._worker = Worker(
                    Files(context.location),
                    context.start,
                    context.header,
                    self._folder,
                    self._scratch,
                    *_node_and_device(),
                    on_cluster,
                    context.cores,
                )
            if self._training is None:
                pack = list(map(Trial.model_validate_json, self.config["trials"]))
                self._training = training_of(self._worker, pack)
            result = self._training.advance()
        except ReplacedError:
            return {"done": True}
        except StorageError as error:
            return {"done": True, "fatal": str(error)}
        failed = any("error" in report for report in result.get("reports", ()))
        trouble = result.get("trouble", "")  # A pack that is merely too large spoils no worker.
        failed |= "CUDA" in trouble and "out of memory" not in trouble
        self._gpu_failed = failed and context.header.spec.resources.gpu > 0
        return result

    def cleanup(self) -> None:
        training, self._training = self._training, None
        if training is not None:
            training.close()


def _node_and_device() -> tuple[str, str]:
    """Ray's node id tells apart several nodes on one host."""
    node = f"{socket.gethostname()} ({ray.get_runtime_context().get_node_id()[:8]})"
    gpus = ray.get_gpu_ids()
    return node, f"cuda:{gpus[0]}" if gpus else "cpu"
