"""Finds the folders that the wheel carries, in a checkout as well."""

from pathlib import Path
from typing import Literal


def shipped(folder: Literal["tune_configs", "k8s"]) -> Path:
    package = Path(__file__).parent
    in_wheel = package / "shipped" / folder
    return in_wheel if in_wheel.is_dir() else package.parents[1] / folder
