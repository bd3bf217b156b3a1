"""The sections of a sweep's report, and of a comparison's."""

import dataclasses
from collections import defaultdict

import numpy as np

from qsweep.ranking.compare.comparison import Comparison
from qsweep.ranking.leaderboard import Leaderboard, leaderboard, trial_notes
from qsweep.ranking.scores.configurations import Curves
from qsweep.ranking.settings import Setting
from qsweep.ranking.text import wording
from qsweep.report import tables
from qsweep.report.best import best_sweep_file, lineage_knots
from qsweep.report.blocks import MOST_ROWS, Block, Cell, Code, Column, Facts, Table
from qsweep.report.figures.chart import Chart
from qsweep.report.figures.curves import ERROR_METRIC, PROBED, lineage_panel
from qsweep.report.figures.heat_map import HeatMap
from qsweep.report.figures.race import race_chart
from qsweep.report.figures.sensitivity import Sensitivity
from qsweep.report.method import how_it_is_judged, method_blocks, summary
from qsweep.report.page import Page, reads_on_log_axis
from qsweep.report.style import Style
from qsweep.stats.estimates import EXACT
from qsweep.stats.slopes import fitted_slope
from qsweep.store.folder import read_kept
from qsweep.store.record import SweepRecord
from qsweep_algos.catalog import SCRIPT
from qsweep_algos.metrics import Metric

_PLAIN = Style()
_MOST_SLOPES, _MOST_SLOPE_ENVS = 50, 60
_MOST_HEAT_MAPS = 3  # of single envs
_MOST_TRACEBACKS = 10
_OUTPUT_LINES, _OUTPUT_CHARACTERS = 40, 8_000
_LATENT_METRICS = (
    *("reward_loss", "transition_loss", "reconstruction_loss", "gradient_penalty"),
    *("latent_spread", "reward_lipschitz", "transition_lipschitz"),
)


def report_page(
    record: SweepRecord, board: Leaderboard | None = None, style: Style = _PLAIN
) -> Page:
    unstyled = board or leaderboard(record)
    board = style.relabelled(unstyled)
    objective = record.spec.objective.metric
    metrics = {objective: Metric(objective)} | record.metrics
    metrics[objective] = dataclasses.replace(metrics[objective], mode=record.spec.objective.mode)
    if SCRIPT in record.spec.algorithms and len(record.spec.algorithms) > 1:  # Each has its own.
        metrics = {name: Metric(name, m.mode, m.log_scale) for name, m in metrics.items()}
    page = Page(board, summary(record, board), style, record.spec.objective)
    latent = {name: metrics[name] for name in _LATENT_METRICS if name in metrics}
    shown_elsewhere = (objective, *latent, ERROR_METRIC, "collapsed", "diverged")
    rest = {name: metric for name, metric in metrics.items() if name not in shown_elsewhere}

    page.add("Methods", tables.methods_table(board))
    if race := board.race:
        setting = f"The race on {tables.where(race.ranking.scale)}."
        chart = race_chart(race, page.named, page.quantity, setting)
        page.add("Race", chart, tables.race_table(race, board.rows))
    if objective != ERROR_METRIC:
        page.add(
            "Learning curves", *page.both_curves("learning-curves", {objective: metrics[objective]})
        )
    if ERROR_METRIC in metrics:
        blocks: list[Block | None] = [*_error_blocks(page, metrics[ERROR_METRIC])]
        if objective == ERROR_METRIC:
            error = {objective: metrics[objective]}
            blocks.append(page.curves("error-curves-by-time", error, by_time=True))
        page.add("Error curves", *blocks)
    page.add_scores()
    if board.is_held_out:
        page.add("Tuning", tables.tuning_table(board))
    else:
        page.add("Fresh seeds", tables.fresh_table(board))
    page.add("Sensitivity", tables.importance_table(board), *_sensitivity_charts(board))
    page.add("Schedule found", _lineage_chart(board))
    losses = page.curves("deepmdp-losses", {k: m for k, m in latent.items() if k != objective})
    page.add("Representation", tables.collapse_table(board), losses, *_latents(record, board))
    title = "Learning curves" if objective == ERROR_METRIC else "Other metrics"
    page.add(title, page.curves("other-metrics", rest))
    if text := best_sweep_file(record, unstyled):
        title = "Best configuration" if board.is_settled else "Leading configuration so far"
        page.add(title, Code("As a sweep file", text, unfolded=True))
    page.add("Notes from trials", *_trial_blocks(record), *_script_outputs(record, board))
    page.add("Method", *method_blocks(record, board))
    return page


def _latents(record: SweepRecord, board: Leaderboard) -> list[Chart]:
    if not record.metrics.keys() & PROBED:
        return []
    from qsweep.report.figures.latent import latent_charts  # It imports far more than most need.

    return latent_charts(record, board)


def _error_blocks(page: Page, metric: Metric) -> tuple[Chart | None, Table | None]:
    """Log-log curves, and their slopes beside the rate that theory gives."""
    board = page.board
    envs = board.deciding.scale.envs[:_MOST_SLOPE_ENVS]
    rows = [(r, found) for r in board.listed if r.quoted.runs and (found := board.curves_of(r))]
    lines, suffixes = [], {}
    for row, curves in rows[:_MOST_SLOPES]:
        fitted = [_slope_cell(curves, env) for env in envs]
        rate = row.convergence.rate if row.convergence else None
        theory = Cell(wording.NOTHING) if rate is None else Cell(f"{rate:z.2f}", numbers=(rate,))
        lines.append(
            (row, [*fitted, theory, Cell(row.convergence.reason if row.convergence else "")])
        )
        if len(envs) == 1 and fitted[0].numbers:
            beside = "" if rate is None else f"; theory {theory.text}"
            suffixes[row.name] = f": slope {fitted[0].text}{beside}"
    if (drawn := page.curves("error-curves", {ERROR_METRIC: metric}, suffixes)) is None:
        return None, None
    caption = (
        "Slopes of the log of the mean error against the log of steps, fitted over the last "
        f"tenfold of steps, with 95% intervals over {tables.runs_behind([r for r, _ in lines])}. "
        "The theory's rate is that of the noise in the long run: an error that is still "
        "forgetting its start, or a rarely visited pair, gives another."
    )
    caption += f" The best {len(lines)} of {len(rows):,} are listed." * (len(lines) < len(rows))
    columns = [Column(f"Slope on {env}", better=-1, env=env) for env in envs]
    columns += [Column("Theory", better=-1), Column("Why", look="prose", on_page_only=True)]
    return drawn, Table("slopes", "Configuration", columns, lines, caption)


def _slope_cell(curves: Curves, env: str) -> Cell:
    steps, errors = curves.curves(env, ERROR_METRIC)
    slope, low, high = fitted_slope(steps, errors)
    if np.isnan(slope):
        exact = errors.size and (errors[-1] < EXACT).all()
        return Cell("exact" if exact else wording.NOTHING)
    ends = "" if np.isnan(low) else f"{low:z.2f} to {high:z.2f}"
    return Cell(f"{slope:z.2f}", ends, (slope, low, high))


def _sensitivity_charts(board: Leaderboard) -> list[Chart | None]:
    if not board.methods:
        return _charts_of_settings(board, board.settings, None)
    return [c for m in board.methods for c in _charts_of_settings(board, m.settings, m.name)]


def _charts_of_settings(
    board: Leaderboard, settings: list[Setting], method: str | None
) -> list[Chart | None]:
    shares = {each.setting: each.share for each in board.importance if each.method == method}
    settings = sorted(settings, key=lambda setting: -shares.get(setting.name, 0))
    ranking, log = board.ranking, reads_on_log_axis(board.ranking)
    quantity = wording.quantity(board.metric, ranking.scale)
    plots = Sensitivity(ranking, settings, board.best, quantity, log)
    rows = tables.in_search([row for row in board.rows if row.method == method])
    suffix, note = (f"-{method}", f" of {rows[0].method_label}") if method else ("", "")
    note += ", on the search's seeds" * any(row.confirmed for row in board.rows)
    runs = f"{tables.setting_of(rows)} {wording.scale_note(ranking.scale)}" if rows else ""
    charts = [plots.chart(f"sensitivity{suffix}", note, runs)]
    if pair := plots.pair():
        maps = [HeatMap(ranking, pair, {r.name: r.mark for r in board.rows}, quantity, log)]
        for env, alone in (
            ranking.by_env.items() if 1 < len(ranking.scale.envs) <= _MOST_HEAT_MAPS else ()
        ):
            maps.append(
                HeatMap(alone, pair, {}, f"{board.metric} on {env}", reads_on_log_axis(alone))
            )
        caption = [
            f"The score by {pair[0].name} and {pair[1].name}{note}. {runs} Yellow is better."
        ]
        panels = [each.panel() for each in maps]
        charts.append(Chart(f"heat-map{suffix}", panels, " ".join(caption + maps[0].key())))
    return charts


def _lineage_chart(board: Leaderboard) -> Chart | None:
    if not (board.best and (knots := lineage_knots(board.configurations[board.best].trials[0]))):
        return None
    caption = f"What trained the weights of {board.best}, through every member they came from."
    caption += f" {tables.setting_of(tables.in_search(board.rows[:1]))}"
    return Chart("schedule", [lineage_panel(*each, board.step) for each in knots.items()], caption)


def _trial_blocks(record: SweepRecord) -> list[Block]:
    blocks: list[Block] = []
    if notes := trial_notes(record)[:MOST_ROWS]:
        blocks.append(Facts(notes))
    failures = defaultdict(list)
    for trial in record.trials:
        if trial.status == "failed" and trial.error:
            failures[trial.error].append(trial.trial.config_id)
    for error, names in list(failures.items())[:_MOST_TRACEBACKS]:
        blocks.append(Code(f"The error of {wording.some_of(sorted(set(names)))}", error))
    return blocks


def _script_outputs(record: SweepRecord, board: Leaderboard) -> list[Block]:
    """The end of what each script printed, in one run of its best configuration."""
    blocks: dict[str | None, Block] = {}
    for row in board.rows:
        for stored in board.configurations[row.name].trials:
            is_script = stored.trial.algorithm == SCRIPT
            if is_script and row.method not in blocks and "output.txt" in stored.kept:
                text = read_kept(record, stored, "output.txt").decode(errors="replace")
                tail = "\n".join(text.splitlines()[-_OUTPUT_LINES:])[-_OUTPUT_CHARACTERS:]
                title = f"The last lines of {stored.trial.title}, seed {stored.trial.seeds[0]}"
                blocks[row.method] = Code(
                    title, f"{tail}\n\n(All of it: {stored.kept['output.txt']})"
                )
    return [*blocks.values()]


def comparison_page(comparison: Comparison, style: Style = _PLAIN) -> Page:
    envs = comparison.ranking.scale.envs
    words = [wording.count(len(comparison.rows), "method"), wording.count(len(envs), "env")]
    page = Page(style.relabelled(comparison), words, style)
    page.add_scores()
    page.add("Learning curves", *page.both_curves("learning-curves", comparison.metrics))
    facts = [("Sources", ", ".join(comparison.sources)), ("Envs", ", ".join(envs))]
    page.add("Method", Facts([*facts, *how_it_is_judged(comparison)]))
    return page
