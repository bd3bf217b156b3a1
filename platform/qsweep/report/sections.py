"""A sweep's report: the page that `qsweep report` writes, and that MLflow keeps."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from qsweep.ranking import wording
from qsweep.ranking.board import Row
from qsweep.ranking.comparison import Comparison
from qsweep.ranking.configurations import Configuration
from qsweep.ranking.leaderboard import Leaderboard, leaderboard, trial_notes
from qsweep.report.best import best_sweep_file, lineage_knots
from qsweep.report.figures import canvas
from qsweep.report.figures.curves import ERROR_METRIC, Series, curves_figure, lineage_figure
from qsweep.report.figures.sensitivity import Sensitivity
from qsweep.report.method import method_blocks, summary
from qsweep.report.page import (
    MOST_ROWS,
    Cell,
    Chart,
    Code,
    Facts,
    Page,
    Table,
    chart,
    how_it_is_judged,
    score_cell,
)
from qsweep.stats.estimates import EXACT
from qsweep.stats.slopes import fitted_slope
from qsweep.store.record import SweepRecord
from qsweep_algos.metrics import Metric

_MOST_PANELS = 60  # for the objective; other metrics get as many envs as fit in half of these
_MOST_SLOPES = 50
_MOST_HEAT_MAPS = 3  # of single envs
_MOST_TRACEBACKS = 10
_LATENT_METRICS = (
    *("reward_loss", "transition_loss", "reconstruction_loss", "gradient_penalty"),
    *("latent_spread", "reward_lipschitz", "transition_lipschitz"),
)
_BANDS = "The mean over seeds, with its 95% interval. A diverged seed leaves the mean from then on."


def render_report(record: SweepRecord) -> str:
    return report_page(record).html()


def report_page(record: SweepRecord, board: Leaderboard | None = None) -> Page:
    board = board or leaderboard(record)
    objective = record.spec.objective.metric
    metrics = {objective: Metric(objective)} | record.metrics
    page = Page(board, summary(record, board))
    curves = _Curves(page, board, metrics)
    latent = [name for name in _LATENT_METRICS if name in metrics]
    errors = [name for name in metrics if name == ERROR_METRIC]
    rest = [
        name
        for name in metrics
        if name not in (objective, *latent, *errors, "collapsed", "diverged")
    ]
    with canvas.style():
        page.add("Fresh seeds", _confirm_table(board))
        if objective not in errors:
            page.add("Learning curves", curves.chart("learning-curves", [objective]))
        for name in errors:
            page.add("Error curves", *curves.error_blocks(name))
        page.add_scores()
        _add_sensitivity(page, board)
        _add_lineage(page, board)
        if latent:
            losses = curves.chart("deepmdp-losses", [name for name in latent if name != objective])
            page.add("DeepMDP", _collapse_table(board), losses, *_latent_charts(record))
        title = "Learning curves" if objective in errors else "Other metrics"
        page.add(title, curves.chart("other-metrics", rest))
    if text := best_sweep_file(record, board):
        page.add("Best configuration", Code("As a sweep file", text, unfolded=True))
    page.add("Notes from trials", *_trial_blocks(record))
    page.add("Method", *method_blocks(record, board))
    return page


@dataclasses.dataclass
class _Curves:
    page: Page
    board: Leaderboard
    metrics: dict[str, Metric]

    def _series(self, row: Row) -> Series:
        configuration = self.board.configurations[row.name]
        colour = self.page.colours.get(row.name)
        return Series(row.label, colour, configuration, bool(row.standing.diverged))

    def chart(
        self, name: str, metrics: Sequence[str], series: Sequence[Series] = ()
    ) -> Chart | None:
        envs = self.board.ranking.scale.envs
        most = _MOST_PANELS if len(metrics) <= 1 else max(1, _MOST_PANELS // 2 // len(metrics))
        series = series or [self._series(row) for row in self.board.rows if row.standing.runs]
        figure = curves_figure(series, {key: self.metrics[key] for key in metrics}, envs[:most])
        what = f"{self.metrics[metrics[0]].label}. " if len(metrics) == 1 else ""
        which = f" The first {most} of {len(envs)} envs are shown." if len(envs) > most else ""
        return chart(name, figure, what + _BANDS + which)

    def error_blocks(self, metric: str) -> tuple[Chart | None, Table | None]:
        """Log-log curves, and their slopes beside the rate that theory gives."""
        envs = self.board.ranking.scale.envs[:_MOST_PANELS]
        rows = [row for row in self.board.rows if row.standing.runs]
        series = [self._series(row) for row in rows]
        lines = []
        for index, row in enumerate(rows[:_MOST_SLOPES]):
            fitted = [_slope_cell(series[index].configuration, env, metric) for env in envs]
            rate = row.convergence.rate if row.convergence else None
            theory = wording.NOTHING if rate is None else f"{rate:z.2f}"
            reason = Cell("", row.convergence.reason if row.convergence else "", "prose")
            lines.append((row, [*fitted, Cell(theory), reason]))
            if len(envs) <= 3:
                slopes = ", ".join(cell.text for cell in fitted)
                beside = "" if rate is None else f"; theory {theory}"
                label = f"{canvas.shortened(row.label, 56)}: slope {slopes}{beside}"
                series[index] = dataclasses.replace(series[index], label=label)
        if (drawn := self.chart("error-curves", [metric], series)) is None:
            return None, None
        caption = (
            "Slopes of the log of the mean error against the log of steps, fitted over the last "
            "tenfold of steps, with 95% intervals. The theory's rate is that of the noise in the "
            "long run: an error that is still forgetting its start, or a rarely visited pair, "
            "gives another."
        )
        return drawn, Table([*(f"Slope on {env}" for env in envs), "Theory", ""], lines, caption)


def _slope_cell(configuration: Configuration, env: str, metric: str) -> Cell:
    steps, errors = configuration.curves(env, metric)
    slope, low, high = fitted_slope(steps, errors)
    if np.isnan(slope):
        exact = errors.size and (errors[-1] < EXACT).all()
        return Cell("exact" if exact else wording.NOTHING)
    return Cell(f"{slope:z.2f}", "" if np.isnan(low) else f"{low:z.2f} to {high:z.2f}")


def _confirm_table(board: Leaderboard) -> Table | None:
    lines = []
    for row in board.rows:
        if fresh := row.confirmed:
            search = dataclasses.replace(score_cell(row.standing), look="")
            seeds = Cell(wording.seeds(fresh))
            lines.append((row, [search, Cell(str(row.standing.seeds)), score_cell(fresh), seeds]))
    caption = (
        "The search's scores flatter its leaders, which were picked for them. The fresh seeds "
        "played no part in that, so theirs is the score to quote."
    )
    return (
        Table(["In the search", "Seeds", "On fresh seeds", "Seeds"], lines, caption)
        if lines
        else None
    )


def _add_sensitivity(page: Page, board: Leaderboard) -> None:
    plots = Sensitivity(board.ranking, board.settings, page.quantity, page.log_scores)
    blocks = []
    if pair := plots.pair():
        caption = f"The score by {pair[0].name} and {pair[1].name}. Yellow is better. "
        if any(setting.is_continuous for setting in pair):
            caption += "The star leads; a cross has no comparable score."
        else:
            caption += "; ".join(
                f"{wording.SIGNS[m]} {words}" for m, words in wording.MEANINGS.items()
            )
            caption += ". Where other settings vary too, a cell shows the best."
        blocks.append(chart("heat-map", plots.heat_map(*pair), caption))
        if 1 < len(board.ranking.scale.envs) <= _MOST_HEAT_MAPS:
            for env, ranking in board.ranking.by_env.items():
                raw = Sensitivity(ranking, board.settings, board.metric, ranking.scale.is_error)
                if raw.scored:
                    figure = raw.heat_map(*pair)
                    blocks.append(chart(f"heat-map-{env}", figure, f"The same on {env} alone."))
    key = "Grey: each configuration. Blue: the best at each value, with its 95% interval."
    marks = " A star is the leader."
    marks += " A cross on the axis diverged." * bool(board.ranking.marked("diverged"))
    marks += " A dash on the axis was pruned." * bool(board.ranking.marked("pruned"))
    blocks.append(chart("sensitivity", plots.numeric_figure(), key + marks))
    for name, figure in plots.choice_figures().items():
        blocks.append(chart(f"sensitivity-{name}", figure, key))
    page.add("Sensitivity", *blocks)


def _add_lineage(page: Page, board: Leaderboard) -> None:
    if board.best and (knots := lineage_knots(board.configurations[board.best].trials[0])):
        caption = f"What trained the weights of {board.best}, through every member they came from."
        page.add("Schedule found", Chart("schedule", lineage_figure(knots, board.step), caption))


def _collapse_table(board: Leaderboard) -> Table | None:
    lines = []
    for row in board.rows[:MOST_ROWS]:
        trials = board.configurations[row.name].trials
        flags = [t.values["collapsed"] > 0 for t in trials if "collapsed" in t.values]
        if ever := sum(int(seeds.any(axis=0).sum()) for seeds in flags):
            now = sum(int(seeds[-1].sum()) for seeds in flags)
            runs = sum(seeds.shape[1] for seeds in flags)
            cells = [
                Cell(f"{now} of {runs}", look="diverged" * bool(now)),
                Cell(f"{ever} of {runs}"),
            ]
            lines.append((row, cells))
    caption = (
        "Warning: the latent collapsed in these runs. An encoder that ignores its input has no "
        "transition loss, so their low losses say nothing of the representation."
    )
    return Table(["Collapsed at the last step", "At any step"], lines, caption) if lines else None


def _latent_charts(record: SweepRecord) -> list[Chart]:
    from qsweep.report.figures.latent import (
        latent_figures,  # It imports far more than most reports need.
    )

    figures = latent_figures(record).items()
    return [Chart(f"latents-{i}", f, f"{caption}.") for i, (caption, f) in enumerate(figures, 1)]


def _trial_blocks(record: SweepRecord) -> list[Facts | Code]:
    blocks: list[Facts | Code] = []
    if notes := trial_notes(record)[:MOST_ROWS]:
        blocks.append(Facts(notes))
    failures = defaultdict(list)
    for trial in record.trials:
        if trial.status == "failed" and trial.error:
            failures[trial.error].append(trial.trial.config_id)
    for error, names in list(failures.items())[:_MOST_TRACEBACKS]:
        blocks.append(Code(f"Traceback of {wording.some_of(sorted(set(names)))}", error))
    return blocks


def comparison_page(comparison: Comparison) -> Page:
    envs = comparison.ranking.scale.envs
    words = [wording.count(len(comparison.rows), "method"), wording.count(len(envs), "env")]
    page = Page(comparison, words)
    series = [
        Series(row.label, page.colours.get(row.name), found, bool(row.standing.diverged))
        for row in comparison.rows
        if (found := comparison.configurations.get(row.name))
    ]
    with canvas.style():
        page.add_scores()
        figure = curves_figure(series, comparison.metrics, envs[:_MOST_PANELS])
        page.add("Learning curves", chart("learning-curves", figure, _BANDS))
    facts = [("Sources", ", ".join(comparison.sources)), ("Envs", ", ".join(envs))]
    page.add("Method", Facts([*facts, *how_it_is_judged(comparison)]))
    return page
