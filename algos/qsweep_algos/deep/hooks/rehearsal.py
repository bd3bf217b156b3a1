"""Tries a `Hook` on a new network, to learn its metrics and whether it can serve."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from qsweep_algos.deep.debugging import unseen
from qsweep_algos.deep.hooks.runner import HookRunner, Reach, Timed
from qsweep_algos.deep.parts.attributes import fingerprint
from qsweep_algos.errors import InputError
from qsweep_algos.importing import cached_until_unload
from qsweep_algos.metrics import Metric
from qsweep_algos.nn.device import CPU


@dataclass(frozen=True)
class HookFacts:
    metrics: dict[str, Metric] = field(default_factory=dict)
    reads_total_steps: bool = False


_KNOWN = {  # A large network takes seconds to make.
    "reset": HookFacts(reads_total_steps=True),
    "dormant": HookFacts({"dormant": Metric("Share of dormant units", "min")}),
}


@dataclass(frozen=True)
class StandIn:
    """Makes a learner of one seed. Equal `shapes` make equal ones."""

    shapes: tuple[Any, ...]
    make: Callable[[], Reach] = field(compare=False)


def facts_of(hook: Timed, stand_in: StandIn) -> HookFacts:
    """Raises `InputError` for a hook that fails its rehearsal."""
    part = hook.part
    if part.is_shipped:
        return _KNOWN[part.reference]
    with part.blamed():
        return HookFacts() if part.unbatched else _rehearsed(hook, stand_in)


@cached_until_unload(256)
def _rehearsed(hook: Timed, stand_in: StandIn) -> HookFacts:
    """Two calls, and the same two with a resume between them."""
    part, due, endings = hook.part, hook.next_due(0), []
    for resumes in False, True:
        reach = stand_in.make()
        first, second = (HookRunner([hook], (0,), reach, CPU) for _ in range(2))
        try:
            with unseen():
                first.call(due)
                second.set_state(0, first.get_state(0))
                (second if resumes else first).call(hook.next_due(due))
        except InputError:
            raise
        except Exception as error:  # The user's code may raise anything.
            raise InputError(f"{part.reference} raised {type(error).__name__}: {error}") from error
        endings.append(fingerprint(reach.parameters.get_state()))
    if endings[0] != endings[1]:
        raise InputError(
            f"{part.reference} would neither repeat nor resume. Draw from `learner.random` or with "
            "torch.randn_like, and keep what it remembers in attributes of `self`"
        )
    metrics = {name: Metric(name) for name in second.metrics[0][part.name]}
    return HookFacts(metrics, bool(reach.asked_for_length))
