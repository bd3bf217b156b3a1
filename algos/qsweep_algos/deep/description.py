"""What a deep trial will report, and what is logged with it."""

from qsweep_algos.agent import Description
from qsweep_algos.deep.blueprint import Blueprint
from qsweep_algos.envs import atari
from qsweep_algos.envs.atari_scores import random_and_human
from qsweep_algos.metrics import RETURN, TRAIN_RETURN, Metric
from qsweep_algos.truth.probes import Probe, probe_of

_Q_METRICS = {
    "return": RETURN,
    "train_return": TRAIN_RETURN,
    "q_loss": Metric("Q loss"),
    "q_mean": Metric("Mean of the greedy action's Q"),
}
_MODEL_METRICS = {
    "reward_loss": Metric("Reward loss", "min", log_scale=True),
    "transition_loss": Metric("Transition loss", "min", log_scale=True),
    "gradient_penalty": Metric("Gradient penalty"),
    "reward_lipschitz": Metric("Steepest sampled slope of the reward model"),
    "transition_lipschitz": Metric("Steepest sampled slope of the transition model"),
    "latent_spread": Metric("Spread of the latents", log_scale=True),
    "collapsed": Metric("Latent collapsed"),
}


def exact_probe(blueprint: Blueprint) -> Probe | None:
    """The truth to measure against, if it is known. It is for the env's own, unclipped rewards."""
    if blueprint.is_atari or blueprint.clip_rewards:
        return None
    return probe_of(blueprint.task.env, blueprint.settings.gamma)


def describe(blueprint: Blueprint) -> Description:
    settings, protocol = blueprint.settings, blueprint.env.atari_protocol
    metrics = dict(_Q_METRICS)
    facts = {
        "encoder": blueprint.network.encoder_name,
        "updates": f"{settings.updates_per_burst} every {settings.burst_period_steps} steps",
    }
    if protocol is not None:
        facts["atari_protocol"] = f"{protocol}: {atari.PROTOCOLS[protocol].summary}"
        if random_and_human(blueprint.task.env.id):
            metrics["human_normalised"] = Metric("Human-normalised score", "max")
    if blueprint.model is not None:
        facts["transition_model"] = blueprint.model.transition_name
        metrics |= _MODEL_METRICS
        if "reconstruction" in settings.loss_weights():
            metrics["reconstruction_loss"] = Metric("Reconstruction loss", "min", log_scale=True)
    if probe := exact_probe(blueprint):
        metrics |= probe.metrics(latent=blueprint.model is not None)
    return Description(metrics, blueprint.host_bytes(), facts=facts)
