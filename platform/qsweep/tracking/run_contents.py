"""What each MLflow run holds, within MLflow's limits on values."""

import json
from typing import Any

import numpy as np
from mlflow.entities import Metric

from qsweep.ranking.colours import PALETTE, colour
from qsweep.ranking.scores.seeds import breakdowns, diverged_seeds, seed_scores
from qsweep.ranking.text import notes
from qsweep.spec.file.document import as_yaml
from qsweep.spec.file.model import SweepSpec
from qsweep.spec.file.space import brief, flattened
from qsweep.spec.trial import Trial
from qsweep.stats.estimates import mean_interval
from qsweep.store.folder import SweepFolder
from qsweep.store.journal import last_step
from qsweep.store.record import Header, TrialRecord
from qsweep.store.results import as_csv, results_frame
from qsweep.tracking.keys import MOST_SEEDS, digest, key_for, seed_key, summary_key, value_text
from qsweep_algos.catalog import SCRIPT


def fingerprint(record: TrialRecord, rows: int) -> str:
    """Of the first rows. A row that is redone gets a new time, even if its values are the same."""
    return f"{rows}:{digest(record.times[:rows].tolist()) if rows else ''}"


def _seed_range(seeds: tuple[int, ...]) -> str:
    is_range = len(seeds) > 1 and seeds == tuple(range(seeds[0], seeds[0] + len(seeds)))
    return f"{seeds[0]}-{seeds[-1]}" if is_range else ", ".join(map(str, seeds))


def run_name(header: Header, record: TrialRecord) -> str:
    trial = record.trial
    parts = [f"{trial.method}: {trial.label}" if trial.method else trial.label]
    if len(record.lineage) > 1:
        last = ", ".join(f"{name}={value:.3g}" for name, value in record.lineage[-1][1].items())
        parts.append(f"ends at {last}")
    if len(header.spec.every_env) > 1:
        parts.append(trial.env.label)
    if trial.phase != "search":
        parts.append(trial.phase + " (test)" * trial.held_out)
    if trial.seeds != header.spec.seeds:
        parts.append(f"seeds {_seed_range(trial.seeds)}")
    if diverged := _diverged(header.spec, record):
        parts.insert(0, diverged)
    elif record.status == "pruned":
        parts.insert(0, "pruned")
    return value_text(" | ".join(parts), 240)


def _diverged(spec: SweepSpec, record: TrialRecord) -> str:
    lost = diverged_seeds(spec.objective, record.values).sum() if len(record.steps) else 0
    return f"{lost} of {len(record.trial.seeds)} diverged" if lost else ""


def trouble(spec: SweepSpec, record: TrialRecord) -> str:
    """Why it failed, or how many of its seeds diverged."""
    return (record.cause or "failed") if record.status == "failed" else _diverged(spec, record)


def trial_colour(folder: SweepFolder, trial: Trial) -> str:
    """Its configuration's. Only on fresh seeds is it known to be the best, and has its method's."""
    has_methods = len(folder.current.spec.method_names) > 1
    if has_methods and trial.phase != "search":
        planned = (*folder.trials.values(), *folder.retired.values())
        in_order = sorted(planned, key=lambda each: int(each.config_id[1:]))
        return colour([*dict.fromkeys(each.method for each in in_order)].index(trial.method))
    return colour(int(trial.config_id[1:]) + len(PALETTE) * has_methods)


def params(header: Header, trial: Trial) -> dict[str, str]:
    """A schedule is one param in words, to group runs by, and then one for each of its keys."""
    values: dict[str, Any] = {}
    for name, value in trial.resolved.items():
        if isinstance(value, dict) and value.get("kind") == "constant":
            values[name] = value["value"]
        elif isinstance(value, dict) and "kind" in value:
            given = {key: item for key, item in value.items() if item is not None}
            values |= {name: brief(given), **flattened(given, name)}
        else:
            values |= flattened(value, name)
    if trial.algorithm == SCRIPT:  # Its settings go by their own names too, as any algorithm's.
        values |= {
            name: each for name, each in flattened(trial.config).items() if name not in values
        }
    values |= {"algorithm": trial.algorithm, "env": trial.env.label}
    values |= {"method": trial.method} if trial.method else {}
    values |= {"seeds": _seed_range(trial.seeds), **trial.facts}
    return {key_for(name): value_text(value) for name, value in values.items()}


def _version_tags(versions: dict[str, str]) -> dict[str, str]:
    return {key_for(f"version.{name}"): value for name, value in versions.items()}


def trial_tags(record: TrialRecord) -> dict[str, str]:
    trial, convergence = record.trial, record.trial.convergence
    tags = {
        "config_id": trial.config_id,
        "env": key_for(trial.env.label),  # safe to put in a filter, as the param may not be
        "phase": trial.phase,
        "status": record.status,
        "pruned": str(record.status == "pruned").lower(),
        "checkpoint": record.checkpoint or "",
        "node": record.node,
        "device": record.device,
        "step_size_verdict": f"{convergence.label}: {convergence.reason}" if convergence else "",
        "notes": "\n".join(record.notes),
        "error": record.cause,
    }
    tags |= {"method": trial.method} if trial.method else {}
    tags |= {"copied_from": record.origin.sweep} if record.origin else {}
    tags |= _version_tags({name: ", then ".join(ran) for name, ran in record.versions.items()})
    return {key: value_text(value) for key, value in tags.items()}


def sweep_tags(folder: SweepFolder) -> dict[str, str]:
    """Tags and not params, which could not follow a sweep that is extended."""
    spec, objective = folder.current.spec, folder.current.spec.objective
    aim = f"{objective.mode} of {objective.summary} {objective.metric}"
    if objective.summary == "steps_to":
        aim = f"min of {notes.steps_until(objective)}"
    tags = {
        "algorithm": ", ".join(spec.algorithms),
        "env": ", ".join(env.label for env in spec.env),
        "seeds": _seed_range(spec.seeds),
        "steps": spec.steps,
        "objective": aim,
        "baseline": spec.baseline or "",
        "test": " ".join(notes.held_out(spec)),
        "storage": folder.files.location,
    }
    tags |= {"methods": ", ".join(spec.methods)} if spec.methods else {}
    return {key: value_text(value) for key, value in tags.items()} | _version_tags(
        folder.current.provenance
    )


def sweep_files(header: Header) -> dict[str, bytes]:
    return {
        "sweep.yaml": header.text.encode(errors="backslashreplace"),
        "sweep-as-run.yaml": as_yaml(header.document).encode(errors="backslashreplace"),
    }


def trial_files(record: TrialRecord) -> dict[str, bytes]:
    files = {"config.json": json.dumps(record.trial.resolved, indent=2)}
    if len(record.steps):
        files["seeds.csv"] = as_csv(results_frame([record]))
    if record.error:
        files["error.txt"] = record.error
    return {name: text.encode(errors="backslashreplace") for name, text in files.items()}


def points(header: Header, record: TrialRecord, first: int, last: int) -> list[Metric]:
    """For these rows: each metric's mean over seeds, the ends of its 95% interval, and the
    objective of the first seeds alone.
    """
    if first >= last:
        return []
    curves = {}
    diverged = breakdowns(header.spec.objective, record.values)[first:last]
    for name, values in record.values.items():
        rows = values[first:last]
        mean, low, high = mean_interval(rows)
        if name == "diverged":
            curves[name] = (diverged.sum(axis=1), np.ones(len(rows), bool))
            continue
        # A broken seed is not averaged away, and MLflow would store an infinity as 1.8e308.
        broken = (diverged | np.isinf(rows)).any(axis=1)
        curves[key_for(name)] = (np.where(broken, np.nan, mean), broken | ~np.isnan(mean))
        if name in header.metrics and header.metrics[name].mode:
            for end, curve in (("low", low), ("high", high)):
                curves[key_for(f"interval/{name}_{end}")] = (curve, ~broken & np.isfinite(curve))
    if (objective := header.spec.objective.metric) in record.values:
        for seed, curve in zip(
            record.trial.seeds[:MOST_SEEDS], record.values[objective].T, strict=False
        ):
            curves[seed_key(objective, seed)] = (curve[first:last], np.isfinite(curve[first:last]))
    if header.spec.objective.summary != "final":
        scores = np.array([_score(header.spec, record, row + 1) for row in range(first, last)])
        curves[summary_key(header.spec.objective)] = (scores, np.ones(len(scores), bool))
    steps, times = record.steps[first:last], record.times[first:last]
    return [
        Metric(key, float(curve[row]), round(times[row] * 1000), int(steps[row]))
        for row in range(len(steps))
        for key, (curve, present) in curves.items()
        if present[row]
    ]


def _score(spec: SweepSpec, record: TrialRecord, rows: int) -> float:
    """The seeds' mean summary of the first rows."""
    objective, steps = spec.objective.on(record.trial.env.label), record.steps[:rows]
    values = {name: curve[:rows] for name, curve in record.values.items()}
    if objective.summary == "steps_to":  # To have stopped early is not to have been quick.
        steps = np.r_[steps, max(steps[-1], last_step(spec, record.trial))]
        values = {name: np.vstack([curve, curve[-1]]) for name, curve in values.items()}
    if diverged_seeds(objective, values).any():
        return np.nan
    return float(mean_interval(seed_scores(objective, steps, values))[0])
