"""Writes the sweep file, the user's files and the requirements into a folder."""

import io
import os
import shutil
import textwrap
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path

from qsweep.export.pins import pinned
from qsweep.export.privacy import Privacy
from qsweep.messages import say
from qsweep.policies.restore import source_folder
from qsweep.ranking.text.wording import listed, some_of
from qsweep.spec.file.document import as_yaml
from qsweep.spec.planning.steps import report_steps
from qsweep.spec.user_code.listed_files import listed_files
from qsweep.spec.user_code.packages import packages_of
from qsweep.spec.user_code.reads import version_on_disk
from qsweep.spec.user_code.sources import copyable_files
from qsweep.store.folder import SweepFolder
from qsweep.store.journal import merged
from qsweep.store.record import OF_NO_INTERPRETER, SweepRecord
from qsweep.store.versions import CURE, canonical
from qsweep_algos.errors import InputError


def export(sweep: SweepFolder, target: Path) -> list[Path]:
    """Returns the files that it wrote, the sweep file first. None of them may exist."""
    record = sweep.read()
    if record.edited_files:
        edited = some_of(record.edited_files)
        raise InputError(f"the trials ran different versions of {edited}. {CURE}")
    folder = source_folder(record).resolve()
    files, moved, notes = _user_files(sweep, record, folder)
    data = pinned(sweep.current, record, folder)
    privacy = Privacy(data, record.folder, moved)
    body = as_yaml(privacy.of(data))
    if privacy.blanks:
        notes.append(f"A path or a secret was left out. Fill in {listed([*privacy.blanks])}.")
    cleaned = {}
    for name, path in files.items():
        content = (version := version_on_disk(path)) and version.content
        if content and (clean := privacy.of_file(content)) != content:
            cleaned[name] = clean
    if cleaned:
        notes.append(f"A path or a secret was taken out of {listed([*cleaned])}.")
    notes += _unrepeatable(sweep, record)
    opening = f"Repeats {sweep.name}. Follow requirements.txt, and `qsweep run` this file."
    comment = (line for note in (opening, *notes) for line in textwrap.wrap(note, 98))
    texts = {"sweep.yaml": "".join(f"# {line}\n" for line in comment) + body}
    texts |= _requirements(sweep, record, folder)
    ours = {f"{'qsweep-' * (name in files)}{name}": text.encode() for name, text in texts.items()}
    _write(target, ours | files | cleaned)
    for note in notes:
        say(f"note: {note}")
    return [target / name for name in (*ours, *files)]


def _user_files(
    sweep: SweepFolder, record: SweepRecord, folder: Path
) -> tuple[dict[str, Path], dict[str, str], list[str]]:
    """By their names in the export; the new names of tables from elsewhere; and notes."""
    spec, copies = record.spec, set(sweep.files.names("code"))
    ran = {name: each[-1] for name, each in merged(t.code for t in record.trials).items()}
    wanted = copyable_files(spec, folder) | {n: folder / n for n in ran if n.endswith(".py")}
    wanted = {name: path for name, path in wanted.items() if not _is_outside(name)}
    moved = {}
    for name, digest in sweep.current.tables.items():
        new = os.path.normpath(name)
        if _is_outside(name) or name.startswith("~"):
            new = moved[name] = f"tables/{digest[:8]}-{Path(name).name}"
            ran.pop(os.path.relpath(Path(record.folder, name), record.folder), None)
        home = Path(record.folder) if name in moved else folder
        wanted[new], ran[new] = home / Path(name).expanduser(), digest

    names = [name for method in spec.method_names for name in spec.method(method).files]
    files, unsure, in_list = {}, [], listed_files(folder, names)
    for name, path in sorted(wanted.items()):
        if not (now := version_on_disk(path)):
            continue
        if name in ran:
            if canonical(record, name, ran[name]) == canonical(record, name, now.digest):
                files[name] = path
        elif now.digest in copies:
            files[name] = path
        elif path not in in_list:  # or it was put in a listed folder since
            files[name] = path
            unsure.append(name)
    notes = []
    if unsure:
        notes.append(f"As it is today, since no trial recorded its version: {', '.join(unsure)}.")
    if lacking := sorted(ran.keys() - files.keys()):
        shown = (f"{Path(n).name if _is_outside(n) else n} ({ran[n][:12]})" for n in lacking)
        notes.append(
            "The trials also used these files, which lay outside the sweep file's folder, were not "
            f"listed under `files`, or are gone. Each has its SHA-256's start: {', '.join(shown)}."
        )
    return files, moved, notes


def _is_outside(name: str) -> bool:
    return Path(name).is_absolute() or ".." in Path(name).parts


def _unrepeatable(sweep: SweepFolder, record: SweepRecord) -> Iterator[str]:
    spec = record.spec
    if record.report_steps != report_steps(spec):
        lengths = {h.spec.steps for each in record.trials for h in sweep.headers_of(each)}
        if earlier := [f"--set steps={steps}" for steps in sorted(lengths - {spec.steps})]:
            first = ", then with ".join(earlier)
            yield f"It gained steps. For rows at the same steps, run this first with {first}."
    if spec.search.method == "optuna" or spec.scheduler.kind == "asha":
        yield "Optuna and ASHA follow the order in which results come, and may choose otherwise."
    if record.looks:
        yield f"Its verdict was look {record.looks + 1}, and stricter than a rerun's."
    if record.status != "finished":
        yield "It had not finished."


def _requirements(sweep: SweepFolder, record: SweepRecord, folder: Path) -> dict[str, str]:
    """Also a file for each script that has a Python of its own."""
    header = sweep.current
    ran = merged(each.versions for each in record.trials if not each.has_own_python)
    ours = {name: [version] for name, version in header.provenance.items()} | ran
    # The sweep file has this release's keys, and it trains what the earlier ones did.
    release = metadata.version("qsweep")
    ran_under = f" It ran under {listed(ours['qsweep'])}." * (ours["qsweep"] != [release])
    # No requirement, since an index would answer to that name with someone else's package.
    lines = [f"# First install qsweep {release}, from its repository or a wheel.{ran_under}"]
    for name, version in packages_of(header.spec, folder, sweep.trials.values()).items():
        lines += [f"{name}=={version}  # today's: the sweep has no record"] * (name not in ours)
    texts = {"requirements.txt": _pins(ours, lines)}
    for number, (method, own) in enumerate(header.interpreters.items(), 1):
        lines = [f"# For the `python` of {method or 'the script'}."]
        texts[f"requirements-script-{number}.txt"] = _pins({k: [v] for k, v in own.items()}, lines)
    return texts


def _pins(ran: dict[str, list[str]], lines: list[str]) -> str:
    """The build after a plus, as in 2.13.0+cpu, is on no public index."""
    lines = [
        f"# For Python {listed(ran['python'])}. A comment gives any other version that ran.",
        *lines,
    ]
    for name in sorted(ran.keys() - {*OF_NO_INTERPRETER, "python"}):
        version = ran[name][-1].partition("+")[0]
        lines.append(f"{name}=={version}" + f"  # {listed(ran[name])}" * (ran[name] != [version]))
    return "".join(f"{line}\n" for line in lines)


def _write(target: Path, files: Mapping[str, bytes | Path]) -> None:
    if taken := [name for name in files if os.path.lexists(target / name)]:
        raise InputError(f"{target} has {some_of(taken)} already. Give a new folder.")
    try:
        for name in files:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
        for name, source in files.items():
            file = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
            with file, (target / name).open("xb") as copy:
                copy.write(start := file.read(2))
                shutil.copyfileobj(file, copy)
                if start == b"#!":
                    os.fchmod(copy.fileno(), 0o755)
    except OSError as error:
        raise InputError(f"cannot write {error.filename or target}: {error.strerror}") from None
