"""What a deep trial will report, and what is logged with it."""

import copy
from collections.abc import Iterable

import torch

from qsweep_algos.agent import Description
from qsweep_algos.deep.hooks.rehearsal import StandIn, facts_of
from qsweep_algos.deep.hooks.runner import Reach
from qsweep_algos.deep.plan import LearnerPlan
from qsweep_algos.envs.atari.game import PROTOCOLS
from qsweep_algos.envs.atari.scores import random_and_human
from qsweep_algos.errors import InputError
from qsweep_algos.metrics import RETURN, TRAIN_RETURN, Metric
from qsweep_algos.nn.device import CPU
from qsweep_algos.truth.probes import Probe, probe_of

_MADE_UP_OBSERVATIONS = 32


def exact_probe(plan: LearnerPlan) -> Probe | None:
    """The truth to measure against, if it is known. It is for the env's own, unclipped rewards."""
    if plan.is_atari or plan.clip_rewards:
        return None
    return probe_of(plan.task.env, plan.settings.gamma, plan.settings.action_mask)


def built_in_metrics(plan: LearnerPlan) -> dict[str, Metric]:
    """All but the hooks'."""
    metrics = {"return": RETURN, "train_return": TRAIN_RETURN}
    if plan.is_atari and random_and_human(plan.task.env.id):
        metrics["human_normalised"] = Metric("Human-normalised score", "max")
    for loss in plan.losses:
        metrics |= loss.metrics
    if probe := exact_probe(plan):
        metrics |= probe.metrics(latent=True, rewards=plan.predicts_rewards)
    if not plan.learns_q_star:
        metrics.pop("q_error", None)
    return metrics


def describe(plan: LearnerPlan) -> Description:
    metrics = built_in_metrics(plan)
    facts = {"encoder": plan.network.encoder_name, "updates": plan.update_rule}
    if (protocol := plan.env.atari_protocol) is not None:
        facts["atari_protocol"] = f"{protocol}: {PROTOCOLS[protocol].summary}"
    for loss in plan.losses:
        facts |= loss.facts
    needs_total_steps = None
    for timed in plan.hooks:
        part, hook = timed.part, facts_of(timed, _stand_in(plan))
        with part.blamed():
            refuse_taken(hook.metrics, {*metrics})
        metrics |= hook.metrics
        needs_total_steps = part.name if hook.reads_total_steps else needs_total_steps
    return Description(
        metrics,
        plan.host_bytes(),
        facts=facts,
        resolved=plan.resolved(),
        notes=tuple(plan.notes()),
        needs_total_steps=needs_total_steps,
    )


def refuse_taken(names: Iterable[str], taken: set[str]) -> None:
    if shared := (taken | {"diverged"}).intersection(names):
        raise InputError(f"the metric {min(shared)} is taken. Give the hook's another name")


def _stand_in(plan: LearnerPlan) -> StandIn:
    def make() -> Reach:
        space = copy.deepcopy(plan.env.observation_space)
        space.seed(0)
        packed = plan.packer.pack([space.sample() for _ in range(_MADE_UP_OBSERVATIONS)])
        replayed, parameters = torch.from_numpy(packed)[None], plan.parameters((0,), CPU)
        return Reach(
            plan.network, parameters, plan.task.total_steps, lambda: replayed, lambda _: None
        )

    shapes = (item for layer in plan.layers for item in layer.shapes.items())
    return StandIn((*shapes, *plan.terms, plan.has_target, plan.task.total_steps), make)
