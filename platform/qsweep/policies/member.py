"""Makes one seed of an agent's population the one that answers unless another is named."""

import inspect
from typing import Any

from qsweep_algos.agent import Agent


def default_to(agent: Agent, member: int) -> None:
    """For `act`, `q_values` and every other method that takes a `member`."""
    for name, function in inspect.getmembers(type(agent), inspect.isfunction):
        if not name.startswith("_") and "member" in inspect.signature(function).parameters:
            setattr(agent, name, _defaulting(getattr(agent, name), member))


def _defaulting(method: Any, member: int) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(method).bind_partial(*args, **kwargs).arguments
        return method(*args, **kwargs, **({} if "member" in given else {"member": member}))

    return call
