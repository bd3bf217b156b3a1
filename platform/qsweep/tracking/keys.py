"""Names that MLflow accepts, for keys that may be the user's own text."""

import hashlib
import json
import re
from typing import Any

from qsweep.spec.file.model import Objective

SWEEP, TRIAL, CONFIGURATION = "qsweep.sweep_id", "qsweep.trial_id", "qsweep.config_id"
PARENT = "sweep"  # in place of a trial's id
DELIVERED = "qsweep.delivered"  # set after all else: the state that a run holds
OPENING = "qsweep.opening"  # an experiment's tag: the page that `qsweep ui` opens
NOTE, COLOUR = "mlflow.note.content", "mlflow.runColor"
MOST_SEEDS = 10  # of a trial, that get a curve of their own
_PLAIN_KEY = re.compile(r"[\w\- :]+([./][\w\- :]+)*")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def key_for(name: str) -> str:
    """One bad key would make MLflow refuse a whole batch. The digest keeps mended keys distinct."""
    if len(name) <= 200 and _PLAIN_KEY.fullmatch(name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', name)[:180]}-{digest(name)[:6]}"


def summary_key(objective: Objective) -> str:
    """Of a trial's score, where that is not the metric's last value."""
    return key_for(f"{objective.metric}_{objective.summary}")


def seed_key(metric: str, seed: int) -> str:
    return key_for(f"seed/{metric}_{seed}")


def env_key(metric: str, env: str) -> str:
    return key_for(f"{metric}/{env}")


def summary_name(sweep: str) -> str:
    """Of the sibling experiment. No sweep has a space in its name."""
    return f"{sweep} leaderboard"


def value_text(value: Any, limit: int = 5000) -> str:
    """For a tag or param: short enough, and with any undecodable byte spelt out."""
    text = value if isinstance(value, str) else json.dumps(value)
    text = text.encode(errors="backslashreplace").decode()
    return text if len(text) <= limit else f"{text[: limit - 16]}... {digest(text)}"
