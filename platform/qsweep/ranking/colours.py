"""Each row's colour, in the report and in MLflow. It follows the order of planning, never rank."""

import colorsys
from collections.abc import Collection, Mapping, Sequence

from qsweep.store.record import SweepRecord

PALETTE = (
    *("#2563c9", "#e8710a", "#14946b", "#c2402f", "#8250c8", "#0aa5c2", "#d4509b", "#8a6a3b"),
    *("#9aa80f", "#173a70", "#f0b429", "#0b5d42", "#f08c82", "#4d2a80", "#7fb2f0", "#52606d"),
)


def colour(number: int) -> str:
    """Past the palette, irrational steps keep hue, lightness and saturation from repeating."""
    if number < len(PALETTE):
        return PALETTE[number]
    hue, light, strength = (number * step % 1 for step in (0.618034, 0.414214, 0.732051))
    channels = colorsys.hls_to_rgb(hue, 0.3 + 0.25 * light, 0.55 + 0.35 * strength)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def _planned(record: SweepRecord) -> dict[str, str | None]:
    """Each configuration's method. Those that were taken out keep their places."""
    found = {each.trial.config_id: each.trial.method for each in (*record.trials, *record.retired)}
    return {name: found[name] for name in sorted(found, key=lambda name: (len(name), name))}


def sweep_colours(record: SweepRecord, best: Mapping[str | None, str]) -> dict[str, str]:
    """By config id. Of several methods, each one's `best` has the colour of the method."""
    planned = _planned(record)
    methods = list(dict.fromkeys(planned.values()))
    if len(best) < 2:
        return {name: colour(number) for number, name in enumerate(planned)}
    first = max(len(PALETTE), len(methods))
    found = {name: colour(number) for number, name in enumerate(planned, first)}
    return found | {name: colour(methods.index(method)) for method, name in best.items()}


def comparison_colours(records: Sequence[SweepRecord], names: Collection[str]) -> dict[str, str]:
    """The sweeps' come first, as they were planned, and then the files' by the alphabet."""
    order = []
    for record in records:
        sweep, planned = record.spec.name, _planned(record)
        order += [sweep, *(f"{sweep}/{part}" for part in (*planned.values(), *planned))]
    present = [name for name in dict.fromkeys([*order, *sorted(names)]) if name in names]
    return {name: colour(number) for number, name in enumerate(present)}
