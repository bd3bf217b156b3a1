"""A sweep's cost in words, as `qsweep check --time` prints it."""

from collections.abc import Iterator

from qsweep.engine.cost import SweepCost
from qsweep.ranking.text.wording import number

_UNITS = (("hours", 1), ("minutes", 60), ("seconds", 3600))


def cost_lines(cost: SweepCost) -> Iterator[str]:
    if not cost.core_hours[1]:
        yield "Nothing is left to train."
        return
    yield f"Expect {_amounts(cost.core_hours, cost.gpu_hours, cost.hours)}."
    for cause, most in cost.may_add.items():
        yield f"On top of that, {cause} may take as much as {_amounts(*zip(most))}."


def _amounts(cores: tuple[float, ...], gpus: tuple[float, ...], clock: tuple[float, ...]) -> str:
    used = _amount(cores, "core-") + (f" and {_amount(gpus, 'GPU-')}" if gpus[0] else "")
    return f"{used} ({_amount(clock)} on this machine)"


def _amount(hours: tuple[float, ...], kind: str = "") -> str:
    unit, scale = next((each for each in _UNITS if hours[0] * each[1] >= 1), _UNITS[-1])
    return f"{' to '.join(number(each * scale) for each in hours)} {kind}{unit}"
