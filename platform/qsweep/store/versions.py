"""Which versions of the user's files the trials ran, and their copies in the sweep's folder."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from qsweep.store.files import Files
from qsweep.store.record import Header, SweepRecord, TrialRecord

CURE = (
    "`qsweep run` with --redo-stale runs the stale trials again, and with --accept-edits "
    "declares that the edit changes no result."
)
_MOST_NAMED = 5


def canonical(sweep: Header | SweepRecord, path: str, digest: str) -> str:
    """Equal for two versions of a file that were declared to give the same results."""
    return sweep.same_code.get(path, {}).get(digest, digest)


def stale_files(header: Header, trial: TrialRecord) -> list[str]:
    """Those that it ran in another version than the newest start's. Unknown is not stale."""
    return [
        path
        for path, digests in trial.code.items()
        if path in header.code
        and len({canonical(header, path, each) for each in (*digests, header.code[path])}) > 1
    ]


def edited_files(header: Header, trials: Iterable[TrialRecord]) -> list[str]:
    """Those of which the trials ran several versions."""
    seen: dict[str, set[str]] = defaultdict(set)
    for trial in trials:
        for path, digests in trial.code.items():
            seen[path].update(canonical(header, path, each) for each in digests)
    return sorted(path for path, digests in seen.items() if len(digests) > 1)


def code_note(header: Header, trials: list[TrialRecord]) -> str | None:
    stale = [files for trial in trials if (files := stale_files(header, trial))]
    if edited := edited_files(header, trials):
        return (
            f"The trials ran different versions of {named(edited)}, so their results cannot be "
            f"compared, and no winner is named. {CURE}"
        )
    if stale:
        paths = named(sorted({path for files in stale for path in files}))
        return f"{len(stale)} of {len(trials)} trials ran before an edit of {paths}. {CURE}"
    return None


def named(paths: list[str]) -> str:
    more = len(paths) - _MOST_NAMED
    return ", ".join(paths[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def accepted(header: Header, trials: Iterable[TrialRecord]) -> dict[str, dict[str, str]]:
    """`same_code`, once every version that these trials ran counts as the header's."""
    same = {path: dict(digests) for path, digests in header.same_code.items()}
    for trial in trials:
        for path in stale_files(header, trial):
            equal = {canonical(header, path, each) for each in trial.code[path]}
            equal |= {each for each, to in header.same_code.get(path, {}).items() if to in equal}
            now = canonical(header, path, header.code[path])
            same.setdefault(path, {}).update(dict.fromkeys(equal - {now}, now))
    return same


def store_copies(files: Files, contents: dict[str, bytes]) -> None:
    """`contents` is by digest."""
    for digest in contents.keys() - set(files.names("code") if contents else ()):
        files.write(f"code/{digest}", contents[digest])


def restore_copies(files: Files, code: dict[str, str], folder: Path) -> None:
    """Writes into `folder` each of these files that belongs there, and of which there is a copy."""
    stored = set(files.names("code"))
    for name, digest in code.items():
        if digest in stored and (path := (folder / name).resolve()).is_relative_to(folder):
            data = files.read(f"code/{digest}")
            if hashlib.sha256(data).hexdigest() == digest:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
