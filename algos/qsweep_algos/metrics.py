"""What a reported number means, and the metrics that several agents share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Metric:
    label: str
    mode: Literal["min", "max"] | None = None  # which way is better; None for a diagnostic
    log_scale: bool = False


RETURN = Metric("Evaluation return", "max")
TRAIN_RETURN = Metric("Return of recent training episodes", "max")
Q_ERROR = Metric("Largest error in Q", "min", log_scale=True)
REGRET = Metric("Regret of the greedy policy", "min")

# Where qsweep chose the cap on episodes: that cap if it cut any of a seed's, and else 0.
CUT_AT = "cut_at"

SHARED = {"return": RETURN, "train_return": TRAIN_RETURN, "q_error": Q_ERROR, "regret": REGRET}


def last_step_key(metric: str) -> str:
    """Beside a metric whose reports stopped early: the step of the last."""
    return f"{metric}_last_step"


def reported_as(metric: str, settings: Mapping[str, Any]) -> str | None:
    """A script's own name for the metric; None where qsweep measured it.

    `settings` are a trial's, as they are stored.
    """
    names = settings.get("metrics") if "command" in settings else None
    return names.get(metric) if isinstance(names, Mapping) else None


def ground_truth(metric: str, settings: Mapping[str, Any]) -> str | None:
    """What an exact metric is measured against, in words; None for any other metric.

    Two values measure the same thing only if these are equal.
    """
    if metric not in ("q_error", "regret", "limit_regret") or "gamma" not in settings:
        return None
    truth, terms = "the optimal policy", {"γ": settings["gamma"]}
    if metric == "q_error":
        truth = "Q*"
        # Without `form`, a temperature is for exploration.
        if "form" in settings and _short(settings.get("temperature") or 0) != "0":
            truth = f"soft Q* ({settings['form']})"
            prior = settings.get("prior") if settings["form"] == "kl" else None
            terms |= {"τ": settings["temperature"], "prior": prior}
        terms["munchausen"] = settings.get("munchausen")
    legal = " over legal actions" if settings.get("action_mask") else ""
    given = (f"{name} = {_short(value)}" for name, value in terms.items() if value is not None)
    return f"{truth}{legal} at {', '.join(given)}"


def _short(value: Any) -> str:
    if not isinstance(value, Mapping):
        return f"{value:.15g}" if isinstance(value, int | float) else str(value)
    if value.get("kind") == "constant":
        return _short(value["value"])
    parts = (f"{k}={_short(v)}" for k, v in sorted(value.items()) if k != "kind" and v is not None)
    return f"{value.get('kind', '')}({', '.join(parts)})"
