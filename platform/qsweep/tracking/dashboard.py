"""Saved views and notes for MLflow's dashboard, whose own first view shows no metric or setting."""

import json
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from qsweep.spec.trial import Trial
from qsweep.store.record import Header
from qsweep.tracking.keys import MOST_SEEDS, SWEEP, area_key, env_key, key_for, seed_key, value_text

if TYPE_CHECKING:
    from qsweep.ranking.leaderboard import Leaderboard

_VIEW_TAG = "mlflow.sharedViewState."  # an experiment's tag; the rest names the view in a link
# Without this, MLflow opens on its pages for language models, which have no runs.
_TRAINING = "workflowType=machine_learning"
_MOST_CHARACTERS = 5000  # of a tag, on MLflow servers from before August 2026
_MOST_VIEWS = 60
_TIGHT = (",", ":")
_MOST_CHARTS = 4
_MOST_SETTINGS = 6
_RUN_NAME, _NAME_WIDTH = "attributes.`Run Name`", 430  # in pixels


def link(url: str, page: str | None) -> str:
    return f"{url.rstrip('/')}/#{page or f'/experiments?{_TRAINING}'}"


def page(experiment_id: str, view: str) -> str:
    return f"/experiments/{experiment_id}/runs?{_TRAINING}&viewStateShareKey={view}"


def curve_key(metric: str, env: str) -> str:
    return env_key(f"curve/{metric}", env)


def verdict_note(board: "Leaderboard", limit: int = 5000) -> str:
    """Indented, so that Markdown shows the user's text as it is."""
    lines = [board.sentence, *(f"Note: {note}" for note in board.warnings), *board.findings]
    text = "\n\n".join(textwrap.fill(line, 70) for line in lines)
    return value_text(textwrap.indent(text, "    "), limit)


def experiment_note(board: "Leaderboard", trials_id: str, parent_id: str) -> str:
    from qsweep.ranking.text.wording import count

    report = f"/experiments/{trials_id}/runs/{parent_id}/artifacts/report.html?{_TRAINING}"
    pages = {
        "Open the report": report,
        "Every trial": page(trials_id, "env0"),
        "The leader's seeds": page(trials_id, "seeds") + "&compareRunsMode=CHART",
    }
    links = " · ".join(f"[{words}](#{target})" for words, target in pages.items())
    notes = f" and **{count(len(board.warnings), 'note')}**" * bool(board.warnings)
    # MLflow folds all but the first line away.
    return f"{links} · Unfold for the verdict{notes}\n\n{verdict_note(board, 4000)}"


def leaderboard_view(header: Header, board: "Leaderboard") -> dict[str, str]:
    """The tag of the view that `qsweep ui` opens."""
    metric = header.spec.objective.metric
    columns = ["metrics.`rank`", "tags.`standing`", "metrics.`score`", "tags.`estimate`"]
    columns += ["metrics.`seeds`"]
    columns += ["tags.`scored_on`"] * any(row.is_fresh for row in board.rows)
    columns += ["tags.`method`", "metrics.`tuning/configurations`"] * bool(board.methods)
    columns += _settings(name for row in board.rows for name in row.swept)
    charts = [
        _chart(header, metric, [curve_key(metric, env)]) for env in board.ranking.scale.envs[:12]
    ]
    longest = max((len(row.label) for row in board.rows), default=0)
    widths = dict(zip(columns, (80, 100, 100, 200, 80), strict=False))  # The score stays in sight.
    widths[_RUN_NAME] = min(_NAME_WIDTH, 80 + 7 * longest)
    return _view("leaderboard", "Leaderboard", header, [], columns, True, charts, widths)


def trial_views(header: Header, trials: Iterable[Trial], best: str | None) -> dict[str, str]:
    """The experiment's tags: a view for each env, since scores sort only within one."""
    spec, objective, trials = header.spec, header.spec.objective, list(trials)
    others = [name for name, metric in header.metrics.items() if metric.mode]
    metrics = list(dict.fromkeys([objective.metric, *others]))[:_MOST_CHARTS]
    charts = [_chart(header, name, [key_for(name)]) for name in metrics]
    if objective.summary == "auc":
        charts.insert(0, _chart(header, None, [area_key(objective)]))
    keys = [chart["metricKey"] for chart in charts]
    swept = dict.fromkeys(name for trial in trials for name in trial.swept)
    columns = [f"metrics.`{keys[0]}`", "tags.`status`", *(f"metrics.`{key}`" for key in keys[1:])]
    if spec.scheduler.kind == "pbt":  # A param keeps its first value.
        columns += [f"metrics.`{key_for(f'live_{name}')}`" for name in swept][:_MOST_SETTINGS]
    else:
        columns += _settings(swept)
    ascending = objective.mode == "min"
    views: dict[str, str] = {}
    for index, env in enumerate(spec.env[:_MOST_VIEWS]):
        only = [f"tags.env = '{key_for(env.label)}'"] * (len(spec.env) > 1)
        views |= _view(f"env{index}", env.label[:100], header, only, columns, ascending, charts)

    best = best or next((trial.config_id for trial in trials), "")
    only = [f"tags.config_id = '{key_for(best)}'"]
    own = [trial for trial in trials if trial.config_id == best]
    groups = list(dict.fromkeys(trial.seeds[:MOST_SEEDS] for trial in own))[:_MOST_CHARTS]
    charts = [
        _chart(header, objective.metric, [seed_key(objective.metric, seed) for seed in seeds])
        for seeds in groups
    ]
    return views | _view("seeds", "Single seeds", header, only, columns, ascending, charts)


def _settings(names: Iterable[str]) -> list[str]:
    return [f"params.`{key_for(name)}`" for name in dict.fromkeys(names)][:_MOST_SETTINGS]


def _chart(header: Header, metric: str | None, keys: Sequence[str]) -> dict[str, Any]:
    """Lines against env steps, on the axes that suit the metric and the spacing of the steps."""
    steps = header.report_steps
    log_steps = len(steps) > 3 and np.median(steps) < 0.2 * steps[-1]
    log_values = metric in header.metrics and header.metrics[metric].log_scale
    return {
        "uuid": keys[0],
        "type": "LINE",
        "metricKey": keys[0],
        "selectedMetricKeys": keys,
        "metricSectionId": "curves",
        "scaleType": "log" if log_values else "linear",
        "xAxisScaleType": "log" if log_steps else "linear",
        "xAxisKey": "step",
        "yAxisKey": "metric",
        "runsCountToCompare": 20,
        "lineSmoothness": 0,  # Left out, the curves are smoothed.
        "useGlobalLineSettings": False,
    }


def _view(
    key: str,
    name: str,
    header: Header,
    filters: list[str],
    columns: list[str],
    ascending: bool,
    charts: list[dict[str, Any]],
    widths: dict[str, int] | None = None,
) -> dict[str, str]:
    """Sorted by the first column. An earlier sweep of the same name is filtered out.

    Where it is too long for a tag, the last charts and then the last columns are left out.
    """
    section = {"uuid": "curves", "name": "Against env steps", "display": True, "isReordered": True}
    state = {
        "searchFilter": " and ".join([*filters, f"tags.`{SWEEP}` = '{header.sweep_id}'"]),
        "orderByKey": columns[0],
        "orderByAsc": ascending,
        "selectedColumns": columns,
        "columnOrder": [_RUN_NAME, *columns],  # Widths count only beside an order.
        "columnWidths": widths or {_RUN_NAME: _NAME_WIDTH},
        "runsHiddenMode": "FIRST_20_RUNS",
        "compareRunSections": [section | {"columns": 1 + (len(charts) > 1), "cardHeight": 360}],
        "compareRunCharts": charts,
    }
    view = {"name": value_text(name), "createdAt": 0, "state": json.dumps(state, separators=_TIGHT)}
    text = json.dumps(view, separators=_TIGHT)
    if len(text) <= _MOST_CHARACTERS or not (charts or columns[1:]):
        return {_VIEW_TAG + key: text}
    fewer = columns if charts else columns[:-1]
    return _view(key, name, header, filters, fewer, ascending, charts[:-1], widths)
