"""How large a sweep is: the limits on what its keys multiply to, and the disk that it takes."""

from dataclasses import dataclass

from qsweep.spec.file.model import SweepSpec
from qsweep.spec.planning.steps import report_steps
from qsweep_algos.errors import InputError

MAX_ROWS = 50_000_000  # The leaderboard and the report hold them all in memory.
MAX_EPISODES = 10**10
MAX_EPISODES_AT_A_POINT = 10**8  # of one trial, which holds their scores

_BYTES_A_VALUE = 20  # in the journal
_BYTES_A_POINT = 4096  # of a trial: a block for a file of rows
_BYTES_A_TRIAL = 24_000
_MLFLOW_BYTES_A_METRIC = 1_000  # at each point of a trial


@dataclass(frozen=True)
class Size:
    """With every run that `confirm` and `until` may add."""

    spec: SweepSpec
    configurations: int

    @property
    def search_runs(self) -> int:
        """A run is one seed of one configuration on one env."""
        return self.configurations * len(self.spec.env) * len(self.spec.seeds)

    @property
    def confirm_runs(self) -> int:
        spec, methods = self.spec, len(self.spec.method_names)
        top = methods if methods > 1 else spec.confirm_top
        return min(top, self.configurations) * len(spec.as_tested.env) * spec.confirm_seeds

    @property
    def entrants(self) -> int:
        """Of the race."""
        methods = len(self.spec.method_names)
        return methods if methods > 1 else self.configurations

    @property
    def race_runs(self) -> int:
        until = self.spec.until
        return self.entrants * len(self.spec.as_tested.env) * until.max_seeds if until else 0

    @property
    def runs(self) -> int:
        return self.search_runs + self.confirm_runs + self.race_runs

    def check(self) -> None:
        spec, points = self.spec, len(report_steps(self.spec))
        rows, episodes = self.runs * points, spec.evaluation.episodes
        key = "until" if self.race_runs > self.search_runs else "seeds"
        if rows > MAX_ROWS:
            raise InputError(
                f"{self.runs:,} runs (configurations × envs × seeds) × {points:,} evaluation "
                f"points make {rows:,} rows of results, past the limit of {MAX_ROWS:,}. "
                "Lower `evaluation.points`, or run fewer.",
                (key,),
            )
        for times, limit, what in (
            (rows, MAX_EPISODES, f"{rows:,} evaluations (runs × points)"),
            (spec.most_seeds_per_trial, MAX_EPISODES_AT_A_POINT, "one trial's seeds"),
        ):
            if times * episodes > limit:
                raise InputError(
                    f"{episodes:,} episodes for each of {what} make {times * episodes:,}, "
                    f"past the limit of {limit:,}. Lower `evaluation.episodes`.",
                    ("evaluation", "episodes"),
                )

    def disk_bytes(self, trials: int, metrics: int, checkpoint_bytes: int) -> int:
        """Roughly. `trials` and their `checkpoint_bytes` are the search's, and the rest like it."""
        points = len(report_steps(self.spec))
        a_trial = _BYTES_A_TRIAL + points * (_BYTES_A_POINT + metrics * _MLFLOW_BYTES_A_METRIC)
        values = self.search_runs * points * metrics * _BYTES_A_VALUE
        return (trials * a_trial + values + checkpoint_bytes) * self.runs // self.search_runs
