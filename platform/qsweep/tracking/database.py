"""What we do to an SQLite store's file directly, where MLflow has no call for it or a slow one."""

import contextlib
import math
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric

from qsweep.tracking.uris import sqlite_uri

ARTIFACTS = "mlflow-artifacts"


def create(path: Path) -> None:
    """Under another name first: MLflow cannot open one whose creation a kill cut short."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        MlflowClient(sqlite_uri(draft)).search_experiments()
        if not path.exists():
            draft.rename(path)


def add_history(path: Path, run_id: str, points: Sequence[Metric]) -> list[Metric]:
    """Inserts points eight times as fast as MLflow does, and returns those that are left to it.

    Those are each key's last, which it checks and keeps as the run's value, and any not finite.
    """
    last = {point.key: point for point in sorted(points, key=lambda point: point.step)}
    rows, left = [], []
    for point in points:
        if point is last[point.key] or not math.isfinite(point.value):
            left.append(point)
        else:
            rows.append((run_id, point.key, point.value, point.timestamp, point.step))
    if rows:
        with _transaction(path) as database:
            database.executemany(
                "INSERT INTO metrics (run_uuid, key, value, timestamp, step, is_nan) "
                "VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT DO NOTHING",
                rows,
            )
    return left


def find_moved_artifacts(path: Path) -> None:
    """MLflow stores absolute paths, and has no call to change them once the database has moved."""
    if not (path.parent / ARTIFACTS).is_dir():
        return
    here = f"{(path.parent / ARTIFACTS).as_uri()}/"
    with _transaction(path) as database:
        for (location,) in database.execute("SELECT artifact_location FROM experiments").fetchall():
            _, found, name = location.rpartition(f"/{ARTIFACTS}/")
            is_ours = found and location.startswith("file:") and location != here + name
            if is_ours and (path.parent / ARTIFACTS / name).is_dir():
                for table, column in ("experiments", "artifact_location"), ("runs", "artifact_uri"):
                    database.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                        {"old": location, "new": here + name},
                    )


def is_another_stores(path: Path, artifact_uri: str) -> bool:
    """A database that was copied without its artifacts still points to the original's."""
    is_ours = artifact_uri.startswith("file:") and f"/{ARTIFACTS}/" in artifact_uri
    return is_ours and not artifact_uri.startswith(f"{(path.parent / ARTIFACTS).as_uri()}/")


@contextlib.contextmanager
def _transaction(path: Path) -> Iterator[sqlite3.Connection]:
    """`rw` makes no empty file in place of a store that was deleted."""
    connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", timeout=30, uri=True)
    with contextlib.closing(connection), connection:
        connection.execute("PRAGMA foreign_keys = ON")
        yield connection
