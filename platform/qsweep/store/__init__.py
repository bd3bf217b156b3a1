"""What a sweep keeps: its folder, journal, checkpoints and lock."""

import os
from pathlib import Path

DEFAULT_STORAGE = "qsweep-runs"


def storage_or_default(given: str | Path | None) -> str | Path:
    return given or os.getenv("QSWEEP_STORAGE") or DEFAULT_STORAGE
