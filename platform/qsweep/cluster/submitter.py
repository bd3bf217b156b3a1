"""The command of a RayJob's submitter pod: `python -m` this, with the job's folder and entrypoint.

KubeRay's own waits for ever on a head whose node has died. The operator then fails the job after
300 s of failed status checks, and never retries that. It does retry when the submitter fails.
"""

import os
import sys
import threading
import time

from qsweep.cluster.jobs import Jobs, connect
from qsweep.messages import say
from qsweep_algos.errors import InputError

SILENCE_S = 50  # The pod's two tries must both end well within the operator's 300 s.
_ASK_EVERY_S = 5


class _Watchdog:
    """Ray's client has no time-outs, so only ending the process ends a request that hangs."""

    def __init__(self) -> None:
        self._heard = time.monotonic()
        threading.Thread(target=self._watch, daemon=True).start()

    def listen_to(self, jobs: Jobs, job_id: str) -> None:
        threading.Thread(target=self._ask, args=(jobs, job_id), daemon=True).start()

    def _ask(self, jobs: Jobs, job_id: str) -> None:
        while True:
            if jobs.knows(job_id):
                self._heard = time.monotonic()
            time.sleep(_ASK_EVERY_S)

    def _watch(self) -> None:
        while time.monotonic() - self._heard < SILENCE_S:
            time.sleep(1)
        say(f"The head has not answered for {SILENCE_S} s. A new cluster will resume the sweep.")
        os._exit(1)


def main(working_dir: str, entrypoint: str) -> None:
    """Ends with code 0 once the job has ended in any way: the operator reads how from Ray."""
    job_id, watchdog = os.environ["RAY_JOB_SUBMISSION_ID"], _Watchdog()
    while True:
        try:
            with connect(f"http://{os.environ['RAY_DASHBOARD_ADDRESS']}") as jobs:
                if not jobs.knows(job_id):
                    jobs.submit(entrypoint, working_dir, {}, submission_id=job_id)
                watchdog.listen_to(jobs, job_id)
                jobs.follow(job_id)
                return
        except InputError as error:
            say(str(error.__cause__ or error))
            time.sleep(_ASK_EVERY_S)


if __name__ == "__main__":
    main(*sys.argv[1:])
