"""Which episodes a method's returns come from."""

import re

from qsweep.spec.file.model import SweepSpec
from qsweep.store.upgrade import earlier_reading

TRAINING = "training episodes"
EVALUATION = "evaluation episodes"
UNSTATED = "episodes of a kind that is not stated"
_SOUNDS_EVALUATED = re.compile("eval|test|valid", re.IGNORECASE)


def measure_of(spec: SweepSpec, method: str | None, metric: str) -> str | None:
    """In words, which are equal for like returns. None for a metric that is no return."""
    if metric not in ("return", "train_return"):
        return None
    episodes = "evaluation" if metric == "return" else "training"
    if tags := spec.method(method).metrics:
        if not (stated := spec.stated_episodes(method, metric)):
            tag = getattr(tags.get(metric), "tag", tags.get(metric))
            return UNSTATED if _SOUNDS_EVALUATED.search(str(tag)) else TRAINING
        episodes = stated
    if episodes == "training":
        return TRAINING + earlier_reading(spec)
    rules = spec.evaluation.model_dump(include={"epsilon", "max_episode_steps"}, exclude_none=True)
    asked = ", ".join(f"{name}: {value:g}" for name, value in rules.items())
    return EVALUATION + f" with {asked}" * bool(asked) + earlier_reading(spec)
