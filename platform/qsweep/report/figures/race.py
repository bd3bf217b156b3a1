"""A race: how long each entrant lasted, and how the gaps to the leader were pinned down."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from qsweep.ranking.verdict.race import Race
from qsweep.report.figures import canvas
from qsweep.report.figures.chart import Chart, Panel
from qsweep.report.figures.scores import Named

_MOST_CLOSE = 5  # rivals whose gaps are drawn


def _look(one: Named) -> dict[str, Any]:
    return {"color": one.colour, "gid": canvas.pickable(one.colour)}


def race_chart(race: Race, named: Sequence[Named], quantity: str, setting: str) -> Chart | None:
    entrants = [one for one in named if one.row.name in race.entrants]
    if not (race.rounds and entrants):
        return None
    dropped = {name: each.seeds for each in race.rounds for name in each.dropped}
    # Those that lasted longest are the close ones. The others' gaps would flatten theirs.
    rounds_run = {n: sum(n in each.gaps for each in race.rounds) for n in race.entrants}
    last = race.rounds[-1].leader
    rivals = [one for one in entrants if one.row.name in race.rounds[0].gaps.keys() - {last}]
    close = [one for one in rivals if rounds_run[one.row.name] >= min(2, len(race.rounds))]
    close = sorted(close or rivals, key=lambda one: -rounds_run[one.row.name])
    close = close[: _MOST_CLOSE * (2 if race.baseline else 1)]  # There each is a question.

    margins = [-race.within, *[race.within] * bool(race.baseline)] if race.within else []

    def seed_axis(axes: Axes) -> None:
        seeds = [each.seeds for each in race.rounds]
        axes.set(xscale="log", xlim=(seeds[0] / 1.35, seeds[-1] * 1.35))
        axes.set_xticks([], minor=True)
        axes.set_xticks(seeds, [f"{count:,}" for count in seeds])

    def draw_lives(axes: Axes) -> None:
        seed_axis(axes)
        for place, one in enumerate(entrants):
            name, look = one.row.name, _look(one)
            seeds = [each.seeds for each in race.rounds if name in each.gaps]
            alive = slice(-1 if name in dropped else None)
            axes.plot(seeds, [place] * len(seeds), "o-", markevery=alive, ms=4, lw=1.4, **look)
            if name in dropped:
                axes.plot(dropped[name], place, "x", ms=6, mew=1.6, **look)
        canvas.set_title(axes, "Who is left")
        canvas.set_labels(axes, "fresh seeds")

    def draw_gaps(axes: Axes) -> None:
        seed_axis(axes)
        held = [0.0, *margins]
        for index, one in enumerate(close):
            name, look = one.row.name, _look(one)
            found = [(each.seeds, *each.gaps[name]) for each in race.rounds if name in each.gaps]
            seeds, value, low, high = np.array(found).T
            seeds = seeds * 1.05 ** (index - (len(close) - 1) / 2)
            axes.plot(seeds, value, "o-", ms=4, lw=1, **look)
            axes.vlines(seeds, low, high, lw=1.4, **look)
            held += [*value, *low, *high]
        canvas.fit_axis(axes, "y", np.array(held))
        axes.axhline(0, color=canvas.INK, linewidth=0.8)
        for margin in margins:
            axes.axhline(margin, color=canvas.GREY, linewidth=0.8, linestyle="--")
        canvas.set_title(
            axes, "Less the baseline" if race.baseline else "Behind the round's leader"
        )
        canvas.set_labels(axes, "fresh seeds", f"gap in {quantity}")

    panels = [Panel(draw_lives, rows=[one.label for one in entrants])]
    gone = "dropped there, as surely behind another entrant or for want of a score"
    above = "One that lies above zero is surely behind."
    within = f"{race.within or 0:g}"
    near = f"Above the dashed line, a rival is no more than {within} better than the leader."
    if race.baseline:
        gone, above = "settled there", "One that misses zero is surely better or worse."
        near = f"Between the dashed lines, a method is within {within} of the baseline."
    caption = [
        setting,
        "Each round gives those that are left more fresh seeds.",
        f"A cross: {gone}." * any(one.row.name in dropped for one in entrants),
        f"The best {len(entrants)} of the {len(race.entrants):,} entrants are drawn."
        * (len(entrants) < len(race.entrants)),
    ]
    if close:
        panels.append(Panel(draw_gaps, height=2.6))
        caption += [
            f"Gaps are drawn for the {len(close)} that lasted longest."
            * (len(close) < len(race.entrants) - 1),
            "Their intervals are wider than 95%, to pay for every round and every entrant.",
            above,
            near * bool(race.within),
        ]
    legend = [(one.label, one.colour) for one in close]
    return Chart("race", panels, " ".join(filter(None, caption)), legend)
