"""Names that MLflow accepts, for keys that may be the user's own text."""

import hashlib
import json
import re
from typing import Any

from qsweep.spec.model import Objective

_PLAIN_KEY = re.compile(r"[\w\- :]+([./][\w\- :]+)*")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def key_for(name: str) -> str:
    """One bad key would make MLflow refuse a whole batch. The digest keeps mended keys distinct."""
    if len(name) <= 200 and _PLAIN_KEY.fullmatch(name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', name)[:180]}-{digest(name)[:6]}"


def area_key(objective: Objective) -> str:
    return key_for(f"{objective.metric}_auc")
