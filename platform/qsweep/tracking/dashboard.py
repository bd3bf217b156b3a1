"""Saved views and notes for MLflow's dashboard, whose own first view shows no metric or setting."""

import json
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np

from qsweep.spec.trial import Trial
from qsweep.store.record import Header
from qsweep.tracking.keys import PARENT, SWEEP, env_key, key_for, seed_key, summary_key, value_text

if TYPE_CHECKING:
    from qsweep.ranking.leaderboard import Leaderboard

_VIEW_TAG = "mlflow.sharedViewState."  # an experiment's tag; the rest names the view in a link
# Without this, MLflow opens on its pages for language models, which have no runs.
_TRAINING = "workflowType=machine_learning"
_MOST_CHARACTERS = 5000  # of a tag, on MLflow servers from before August 2026
_SEED_CHARACTERS = 2000  # of those, for the keys of single seeds
_MOST_VIEWS = 60
_TIGHT = (",", ":")
_MOST_CHARTS = 4
_MOST_SETTINGS = 6
_RUN_NAME, _NAME_WIDTH = "attributes.`Run Name`", 430  # in pixels
_TRIALS_NOTE = "Each trial below has its latest values, at its own step: they are no ranking"
LIVE_ROWS = 20  # of the leaderboard while the sweep runs, as in `qsweep status`


def link(url: str, page: str | None) -> str:
    return f"{url.rstrip('/')}/#{page or f'/experiments?{_TRAINING}'}"


def page(experiment_id: str, view: str) -> str:
    return f"/experiments/{experiment_id}/runs?{_TRAINING}&viewStateShareKey={view}"


def curve_key(metric: str, env: str) -> str:
    return env_key(f"curve/{metric}", env)


def verdict_note(board: "Leaderboard", limit: int = 5000) -> str:
    """Indented, so that Markdown shows the user's text as it is."""
    lines = [board.sentence, *(f"Note: {note}" for note in board.warnings), *board.explanation]
    lines += [board.gap_caption] * any(row.gap for row in board.rows) + board.findings
    text = "\n\n".join(textwrap.fill(line, 70) for line in lines)
    return value_text(textwrap.indent(text, "    "), limit)


def is_provisional(board: "Leaderboard") -> bool:
    is_owed = any(reason.kind == "unfinished" for reason in board.verdict.reasons)
    return is_owed or board.search.record.status == "running"


def may_replace(note: str | None) -> bool:
    """Whether the description of the trials' experiment is not the user's own."""
    return not note or bool(re.fullmatch(rf"\[Leaderboard\]\(\S+\) · {_TRIALS_NOTE}", note))


@dataclass(frozen=True)
class Pages:
    """Descriptions that link a sweep's pages. MLflow folds all but their first line away."""

    sweep_id: str
    leaderboard_id: str
    trials_id: str
    run_ids: Mapping[str, str]  # by trial
    has_report: bool

    @property
    def leaderboard(self) -> str:
        return page(self.leaderboard_id, "leaderboard")

    def _run(self, trial_id: str, tab: str = "") -> str:
        return f"/experiments/{self.trials_id}/runs/{self.run_ids[trial_id]}{tab}?{_TRAINING}"

    def leaderboard_note(self, board: "Leaderboard") -> str:
        from qsweep.ranking.text.wording import count

        pages = {"Open the report": self._run(PARENT, "/artifacts/report.html")}
        pages = pages if self.has_report else {}
        pages["Every trial"] = page(self.trials_id, "env0")
        pages["The leader's seeds"] = page(self.leaderboard_id, "seeds") + "&compareRunsMode=CHART"
        links = _links(pages | {"Leaderboard": self.leaderboard})
        if board.search.record.status == "running":  # An open page would keep any figure here.
            more = f" · Only the first {LIVE_ROWS} until it ends" * (len(board.listed) > LIVE_ROWS)
            return f"**Running, so provisional.** Rows come as they are evaluated · {links}{more}"
        notes = f" and **{count(len(board.warnings), 'note')}**" * bool(board.warnings)
        state = "**Unfinished, so provisional** · " * is_provisional(board)
        return f"{state}{links} · Unfold for the verdict{notes}\n\n{verdict_note(board, 4000)}"

    def trials_note(self) -> str:
        return f"{_links({'Leaderboard': self.leaderboard})} · {_TRIALS_NOTE}"

    def row_note(self, config_id: str, troubles: Mapping[str, tuple[str, str]]) -> str:
        """`troubles` has an env and what went wrong there, by trial."""
        own = quote(f"tags.config_id = '{config_id}' and tags.`{SWEEP}` = '{self.sweep_id}'")
        trials = f"/experiments/{self.trials_id}/runs?{_TRAINING}&searchFilter={own}"
        trials += "&orderByKey=tags.env"  # In the order of time, they are folded into their parent.
        parts = [_links({"Its trials": trials, "Leaderboard": self.leaderboard})]
        for trial_id, (env, said) in troubles.items():
            pages = {f"Trial {trial_id}": self._run(trial_id)} if trial_id in self.run_ids else {}
            parts += [_links(pages), textwrap.indent(value_text(f"On {env}: {said}", 500), "    ")]
        return "\n\n".join(parts)


def _links(pages: Mapping[str, str]) -> str:
    return " · ".join(f"[{words}](#{target})" for words, target in pages.items())


def leaders_seeds(board: "Leaderboard") -> tuple[dict[str, list[str]], str]:
    """Keys by env for the seeds behind the first row's score, and a heading that says how many.

    They are as many as a saved view can name, in the order of `Configuration.curves`.
    """
    metric, envs = board.search.record.spec.objective.metric, board.deciding.scale.envs
    by_env = board.curves_of(board.rows[0]).by_env if board.rows else {}
    found = {
        env: [seed_key(env, s) for t in by_env[env] if metric in t.values for s in t.trial.seeds]
        for env in envs[:_MOST_CHARTS]
        if any(metric in t.values for t in by_env.get(env, ()))
    }
    most = _SEED_CHARACTERS // max(1, sum(len(keys[-1]) + 5 for keys in found.values()))
    total = max(map(len, found.values()), default=0)
    title = f"The leader's {metric} on {f'{most} of its' if total > most else 'all its'} {total}"
    title += " fresh seeds" if found and board.rows[0].is_fresh else " seeds"
    title += f", on {len(found)} of {len(envs)} envs" * (len(found) < len(envs))
    return {env: keys[:most] for env, keys in found.items()}, title


def leaderboard_views(header: Header, board: "Leaderboard") -> dict[str, str]:
    """The tags of the view that `qsweep ui` opens, and of the leader's seeds."""
    metric = header.spec.objective.metric
    # The score stays in sight.
    widths = {"metrics.`rank`": 80, "tags.`estimate`": 200, "metrics.`score`": 100}
    if board.verdict.baseline:
        widths = {"metrics.`order`": 80, "tags.`estimate`": 190, "tags.`gap_to_baseline`": 190}
        widths["tags.`against_baseline`"] = 150
    widths["metrics.`seeds`"] = 80
    columns = [*widths]
    columns += ["metrics.`step`"] * is_provisional(board)
    columns += ["tags.`scored_on`"] * any(row.is_fresh for row in board.rows)
    columns += ["tags.`in_tuning`"] * board.is_held_out
    columns += ["tags.`error`"] * any(row.mark in ("failed", "diverged") for row in board.rows)
    columns += ["tags.`method`", "metrics.`tuning/configurations`"] * bool(board.methods)
    columns += _settings(name for row in board.rows for name in row.swept)
    envs = board.deciding.scale.envs[:12]
    charts = [_chart(header, metric, [curve_key(metric, env)]) for env in envs]
    longest = max((len(row.label) for row in board.rows), default=0) + len(board.title)
    longest += (45 if is_provisional(board) else 25) + 10 * bool(board.verdict.baseline)
    widths[_RUN_NAME] = min(_NAME_WIDTH + 100, 60 + 7 * longest)
    views = _view("leaderboard", "Leaderboard", header, [], columns, True, charts, widths)
    keys, title = leaders_seeds(board)
    charts, only = [_chart(header, metric, own) for own in keys.values()], ["metrics.rank = 1"]
    name = "The leader's seeds"
    return views | _view("seeds", name, header, only, columns[:1], True, charts, heading=title)


def trial_views(header: Header, trials: Iterable[Trial]) -> dict[str, str]:
    """The experiment's tags: a view for each env, since scores sort only within one."""
    spec, objective, trials = header.spec, header.spec.objective, list(trials)
    others = [name for name, metric in header.metrics.items() if metric.mode]
    metrics = list(dict.fromkeys([objective.metric, *others]))[:_MOST_CHARTS]
    charts = [_chart(header, name, [key_for(name)]) for name in metrics]
    if objective.summary != "final":
        charts.insert(0, _chart(header, None, [summary_key(objective)]))
    keys = [chart["metricKey"] for chart in charts]
    swept = dict.fromkeys(name for trial in trials for name in trial.swept)
    columns = [f"metrics.`{keys[0]}`", "tags.`step`", "tags.`status`"]
    columns += [f"metrics.`{key}`" for key in keys[1:]]
    if spec.scheduler.kind == "pbt":  # A param keeps its first value.
        columns += [f"metrics.`{key_for(f'live_{name}')}`" for name in swept][:_MOST_SETTINGS]
    else:
        columns += _settings(swept)
    ascending = objective.sign < 0
    views: dict[str, str] = {}
    for index, env in enumerate(spec.every_env[:_MOST_VIEWS]):
        only = [f"tags.env = '{key_for(env.label)}'"] * (len(spec.every_env) > 1)
        views |= _view(f"env{index}", env.label[:100], header, only, columns, ascending, charts)
    return views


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
    heading: str = "Against env steps",
) -> dict[str, str]:
    """Sorted by the first column. An earlier sweep of the same name is filtered out.

    Where it is too long for a tag, the last charts and then the last columns are left out.
    """
    section = {"uuid": "curves", "name": heading, "display": True, "isReordered": True}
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
        "isAccordionReordered": True,  # or MLflow's own sections may come first
    }
    view = {"name": value_text(name), "createdAt": 0, "state": json.dumps(state, separators=_TIGHT)}
    text = json.dumps(view, separators=_TIGHT)
    if len(text) <= _MOST_CHARACTERS or not (charts or columns[1:]):
        return {_VIEW_TAG + key: text}
    fewer = columns if charts else columns[:-1]
    return _view(key, name, header, filters, fewer, ascending, charts[:-1], widths, heading)
