"""Finds the user's own classes, named as `module:Class`."""

import pkgutil
from typing import Any

from qsweep_algos.errors import InputError, KeyPath


def import_named(reference: str, key: KeyPath) -> Any:
    try:
        return pkgutil.resolve_name(reference)
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise InputError(
            f"cannot import {reference!r}: {type(error).__name__}: {error}. "
            "Write module:Class, with the module installed or beside the sweep file.",
            key,
        ) from error
