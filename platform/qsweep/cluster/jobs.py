"""Runs a sweep on a Ray cluster through its Jobs API, so that it outlives the user's terminal."""

import asyncio
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import aiohttp
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobStatus, JobSubmissionClient

from qsweep.cluster.bundle import Bundle
from qsweep.messages import say
from qsweep.redaction import redact
from qsweep_algos.errors import InputError

MAX_UPLOAD_BYTES = 100 * 2**20  # the largest request that Ray's dashboard reads
STOP_WAIT_S = 120  # for trials to write checkpoints; Ray's own default is 3
STOPPED_EXIT_CODE = 143


@contextmanager
def connect(address: str) -> Iterator["Jobs"]:
    """Within the block, a lost connection or a refused token becomes one plain message."""
    if not address.startswith(("http://", "https://")) or redact(address) != address:
        raise InputError(
            f"{redact(address)} is not the address of a Ray dashboard. "
            "Write http://HEAD:8265, and put the token in RAY_AUTH_TOKEN."
        )
    # Ray prefers this variable, and then RAY_ADDRESS, to the client's own argument.
    os.environ["RAY_API_SERVER_ADDRESS"] = address
    try:
        yield Jobs(JobSubmissionClient(address))
    except AuthenticationError as error:
        raise InputError(
            f"{address} needs its token. Put what `ray get-auth-token` prints on the head in "
            "RAY_AUTH_TOKEN. For a cluster that has none, set RAY_AUTH_MODE=disabled."
        ) from error
    except (OSError, RuntimeError, aiohttp.ClientError) as error:
        raise InputError(
            f"the Ray dashboard at {address} failed: {str(error).rstrip('.')}. "
            "The same command follows a job that still runs, and resumes one that does not."
        ) from error


class Jobs:
    """The sweeps that one cluster runs as jobs."""

    def __init__(self, client: JobSubmissionClient) -> None:
        self._client = client

    def start(self, bundle: Bundle) -> str:
        """Returns the id of a new job, or of the one that already runs just this bundle."""
        metadata = {"sweep": bundle.name, "files": bundle.archive_name, **bundle.variables}
        if job := self._live(bundle.name):
            if job.metadata != metadata:
                raise InputError(
                    f"{bundle.name} is running as job {job.submission_id}, with other files or "
                    "options. Stop it first with --stop."
                )
            return str(job.submission_id)
        archive = bundle.archive()
        if len(archive) > MAX_UPLOAD_BYTES:
            raise InputError(
                f"the sweep's files take {len(archive) / 2**20:.0f} MiB, and Ray accepts "
                f"{MAX_UPLOAD_BYTES // 2**20}. Use `qsweep run` on the head."
            )
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, bundle.archive_name)
            path.write_bytes(archive)
            return self.submit(bundle.entrypoint, str(path), bundle.variables, metadata=metadata)

    def submit(
        self, entrypoint: str, working_dir: str, variables: dict[str, str], **options: Any
    ) -> str:
        variables = {**variables, "RAY_JOB_STOP_WAIT_TIME_S": str(STOP_WAIT_S)}
        runtime_env = {"working_dir": working_dir, "env_vars": variables}
        return self._client.submit_job(entrypoint=entrypoint, runtime_env=runtime_env, **options)

    def knows(self, job_id: str) -> bool:
        """False too while the head does not answer."""
        try:
            self._client.get_job_status(job_id)
        except (OSError, RuntimeError):
            return False
        return True

    def follow(self, job_id: str) -> int:
        """Prints the job's log until it ends, and returns the exit code of its `qsweep run`."""

        async def print_log() -> None:
            async for text in self._client.tail_job_logs(job_id):
                print(text, end="", flush=True)

        asyncio.run(print_log())
        job = self._wait(job_id)
        if job.status == JobStatus.STOPPED:
            return STOPPED_EXIT_CODE
        if job.driver_exit_code is None or job.driver_exit_code < 0:
            # The command was killed or never began, so its log does not say why it ended.
            say(job.message or "The job failed.")
            return 1
        return job.driver_exit_code

    def stop(self, name: str) -> str:
        """Interrupts the sweep, waits for its checkpoints, and returns its job's id."""
        job = self._live(name)
        if job is None:
            raise InputError(f"no job is running {name}.")
        job_id = str(job.submission_id)
        self._client.stop_job(job_id)
        self._wait(job_id)
        return job_id

    def _live(self, name: str) -> JobDetails | None:
        for job in self._client.list_jobs():
            # Drivers that were not submitted are listed too, without a submission id.
            is_ours = job.submission_id and (job.metadata or {}).get("sweep") == name
            if is_ours and not job.status.is_terminal():
                return job
        return None

    def _wait(self, job_id: str) -> JobDetails:
        while not (job := self._client.get_job_info(job_id)).status.is_terminal():
            time.sleep(1)
        return job
