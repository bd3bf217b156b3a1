"""The journal as one table: a row for each configuration, env, seed and step."""

import io
from collections.abc import Iterable
from typing import Any, TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qsweep.store.record import TrialRecord

_KEYS = ("config_id", "env", "seed", "step")


def results_frame(trials: Iterable[TrialRecord], *, final: bool = False) -> pd.DataFrame:
    """`final` keeps each trial's last row. Only a sweep with fresh seeds has a column `phase`,
    one with `methods` a column `method`, and one that has had `test.steps` a column `test_steps`.
    """
    stored = [trial for trial in trials if len(trial.steps)]
    if not stored:
        return pd.DataFrame(columns=list(_KEYS))
    rows = slice(-1, None) if final else slice(None)
    sizes = [len(each.steps[rows]) * len(each.trial.seeds) for each in stored]

    def repeated(values: list[Any]) -> pd.Series:
        return pd.Series(values).repeat(sizes).reset_index(drop=True)

    columns: dict[str, Any] = {
        "config_id": repeated([each.trial.config_id for each in stored]),
        "env": repeated([each.trial.env.label for each in stored]),
        "seed": np.concatenate([np.repeat(e.trial.seeds, len(e.steps[rows])) for e in stored]),
        "step": np.concatenate([np.tile(e.steps[rows], len(e.trial.seeds)) for e in stored]),
    }
    if any(each.trial.method for each in stored):
        columns = {"method": repeated([each.trial.method for each in stored])} | columns
    taken = (*columns, "phase", "test_steps", "train_seconds")
    metrics = dict.fromkeys(name for each in stored for name in each.values)
    for name in dict.fromkeys(name for each in stored for name in each.trial.swept):
        column = f"config.{name}" if name in (*taken, *metrics) else name
        columns[column] = repeated([each.trial.swept.get(name) for each in stored])
    for name in sorted(metrics, key=lambda name: name == "diverged"):
        columns[f"metric.{name}" if name in taken else name] = np.concatenate(
            [
                each.values[name][rows].T.ravel() if name in each.values else np.full(size, np.nan)
                for each, size in zip(stored, sizes, strict=True)
            ]
        )
    if any(each.trial.phase != "search" for each in stored):
        columns["phase"] = repeated([each.trial.phase for each in stored])
    if any(each.trial.steps for each in stored):
        columns["test_steps"] = repeated([each.trial.steps for each in stored]).astype("Int64")
    columns["train_seconds"] = np.concatenate(
        [np.tile(_seconds(each)[rows], len(each.trial.seeds)) for each in stored]
    )
    return pd.DataFrame(columns, copy=False)


def _seconds(stored: TrialRecord) -> NDArray[np.float64]:
    known = stored.train_seconds_by_row
    return known.round(6) if len(known) else np.full(len(stored.steps), np.nan)


def as_csv(frame: pd.DataFrame) -> str:
    text = io.StringIO()
    write_csv(frame, text)
    return text.getvalue()


def write_csv(frame: pd.DataFrame, out: TextIO) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    frame = frame.rename(columns=_inert)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(_inert)
    frame.to_csv(out, index=False, lineterminator="\n")


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
