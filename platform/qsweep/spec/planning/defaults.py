"""A default that changes, in a release or in the user's agent, never changes a stored sweep."""

from typing import Any

from qsweep_algos.agent import Settings
from qsweep_algos.upgrade import upgraded_settings

Changes = dict[str, tuple[Any, Any]]  # by setting: the stored value, and today's default


def left_to_default(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude=settings.model_fields_set)


def changed_defaults(settings: Settings, stored: dict[str, Any]) -> Changes:
    """`settings` are made today from a stored `config`, and `stored` is what that came to then."""
    stored = upgraded_settings(stored)
    return {
        name: (stored[name], value)
        for name, value in left_to_default(settings).items()
        if name in stored and not _covers(value, stored[name])
    }


def with_stored_defaults(
    settings_type: type[Settings], config: dict[str, Any], stored: dict[str, Any]
) -> dict[str, Any]:
    changes = changed_defaults(settings_type.from_config(config), stored)
    return {name: then for name, (then, _) in changes.items()} | config


class Inheritance:
    """The defaults that have changed since a method's trials were stored, for its new points."""

    def __init__(self) -> None:
        self._families: list[tuple[dict[str, Any], Changes]] = []

    def add(self, settings: Settings, stored: dict[str, Any]) -> None:
        family = left_to_default(settings), changed_defaults(settings, stored)
        if family[1] and family not in self._families:
            self._families.append(family)

    def __contains__(self, name: str) -> bool:
        return any(name in changes for _, changes in self._families)

    def of(self, settings: Settings) -> Changes:
        """A default that another key implies, as a preset does, passes only to the like of it."""
        if not self._families:
            return {}
        left, fields = left_to_default(settings), type(settings).model_fields
        found: Changes = {}
        for theirs, changes in self._families:
            alike = all(left.get(name, value) == value for name, value in theirs.items())
            for name, change in changes.items():
                is_plain = getattr(settings, name) == fields[name].default
                if left.get(name, ...) == change[1] and (alike or is_plain):
                    found.setdefault(name, change)
        return found


def _covers(now: Any, stored: Any) -> bool:
    """Whether they are equal, but for keys that were added since."""
    if isinstance(now, dict) and isinstance(stored, dict):
        return all(key in now and _covers(now[key], value) for key, value in stored.items())
    return repr(now) == repr(stored) or now == stored  # NaN equals NaN here
