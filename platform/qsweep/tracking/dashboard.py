"""Saved views for MLflow's dashboard, whose own first view shows no metric and no setting."""

import json
from collections.abc import Iterable

from qsweep.store.record import Header
from qsweep.tracking.keys import area_key, key_for

_VIEW_TAG = "mlflow.sharedViewState."  # an experiment's tag; the rest names the view in a link
_MOST_VIEWS = 60
_MOST_CHARTS = 4


def link(url: str, experiment_id: str | None) -> str:
    """Without `workflowType`, MLflow opens on its pages for language models, which have no runs."""
    page = f"{url.rstrip('/')}/#/experiments"
    if experiment_id is None:
        return f"{page}?workflowType=machine_learning"
    return f"{page}/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey=env0"


def views(header: Header, swept: Iterable[str]) -> dict[str, str]:
    """The experiment's tags: a view for each env, since scores sort only within one."""
    spec, objective = header.spec, header.spec.objective
    others = [name for name, metric in header.metrics.items() if metric.mode]
    metrics = {area_key(objective): False} if objective.summary == "auc" else {}
    for name in list(dict.fromkeys([objective.metric, *others]))[:_MOST_CHARTS]:
        metrics[key_for(name)] = header.metrics[name].log_scale
    params = [key_for(name) for name in swept][:6]
    return {
        f"{_VIEW_TAG}env{index}": _view(
            env.label[:100],
            metrics,
            objective.mode == "min",
            params,
            f"tags.env = '{key_for(env.label)}'" if len(spec.env) > 1 else "",
        )
        for index, env in enumerate(spec.env[:_MOST_VIEWS])
    }


def _view(
    name: str, metrics: dict[str, bool], ascending: bool, params: list[str], search: str
) -> str:
    """The tag's value. `metrics` says which go on a log axis; the first is the objective."""
    run_name = "attributes.`Run Name`"
    columns = [f"metrics.`{key}`" for key in metrics] + [f"params.`{key}`" for key in params]
    section = {"uuid": "curves", "name": "Against env steps", "display": True, "columns": 2}
    charts = [
        {"uuid": key, "type": "LINE", "metricKey": key, "selectedMetricKeys": [key]}
        | {"metricSectionId": "curves", "scaleType": "log" if log else "linear"}
        | {"xAxisKey": "step", "yAxisKey": "metric", "runsCountToCompare": 20}
        | {"lineSmoothness": 0}  # Left out, the curves are smoothed.
        for key, log in metrics.items()
    ]
    state = {
        "searchFilter": search,
        "orderByKey": columns[0],
        "orderByAsc": ascending,
        "selectedColumns": columns,
        "columnOrder": [run_name, *columns],  # Widths count only beside an order.
        "columnWidths": {run_name: 430},
        "runsHiddenMode": "FIRST_20_RUNS",
        "compareRunSections": [section | {"isReordered": True, "cardHeight": 330}],
        "compareRunCharts": charts,
    }
    return json.dumps({"name": name, "createdAt": 0, "state": json.dumps(state)})
