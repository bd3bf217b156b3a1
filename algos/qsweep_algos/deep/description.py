"""What a deep trial will report, and what is logged with it."""

from qsweep_algos.agent import Description
from qsweep_algos.deep.plan import LearnerPlan
from qsweep_algos.envs.atari import game as atari
from qsweep_algos.envs.atari.scores import random_and_human
from qsweep_algos.metrics import RETURN, TRAIN_RETURN, Metric
from qsweep_algos.truth.probes import Probe, probe_of


def exact_probe(plan: LearnerPlan) -> Probe | None:
    """The truth to measure against, if it is known. It is for the env's own, unclipped rewards."""
    if plan.is_atari or plan.clip_rewards:
        return None
    settings = plan.settings
    return probe_of(plan.task.env, settings.gamma, settings.action_mask)


def describe(plan: LearnerPlan) -> Description:
    settings, protocol = plan.settings, plan.env.atari_protocol
    metrics = {"return": RETURN, "train_return": TRAIN_RETURN}
    facts = {
        "encoder": plan.network.encoder_name,
        "updates": plan.update_rule,
    }
    if protocol is not None:
        facts["atari_protocol"] = f"{protocol}: {atari.PROTOCOLS[protocol].summary}"
        if random_and_human(plan.task.env.id):
            metrics["human_normalised"] = Metric("Human-normalised score", "max")
    for loss in plan.losses:
        metrics |= loss.metrics
        facts |= loss.facts
    if probe := exact_probe(plan):
        metrics |= probe.metrics(latent=True, rewards=plan.model is not None)
    if settings.munchausen:  # It widens the gaps between actions on purpose, so Q is not Q*.
        metrics.pop("q_error", None)
    network = plan.network
    resolved = {
        "encoder": network.encoder_name,
        "hidden": list(network.hidden),
        "clip_rewards": plan.clip_rewards,
    }
    if plan.model:
        resolved["transition_model"] = plan.model.transition_name
    return Description(metrics, plan.host_bytes(), facts=facts, resolved=resolved)
