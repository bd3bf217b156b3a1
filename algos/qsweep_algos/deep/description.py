"""What a deep trial will report, and what is logged with it."""

from qsweep_algos.agent import Description
from qsweep_algos.deep.architecture import Architecture
from qsweep_algos.envs import atari
from qsweep_algos.envs.atari_scores import random_and_human
from qsweep_algos.metrics import RETURN, TRAIN_RETURN, Metric
from qsweep_algos.truth.probes import Probe, probe_of


def exact_probe(architecture: Architecture) -> Probe | None:
    """The truth to measure against, if it is known. It is for the env's own, unclipped rewards."""
    if architecture.is_atari or architecture.clip_rewards:
        return None
    settings = architecture.settings
    return probe_of(architecture.task.env, settings.gamma, settings.action_mask)


def describe(architecture: Architecture) -> Description:
    settings, protocol = architecture.settings, architecture.env.atari_protocol
    metrics = {"return": RETURN, "train_return": TRAIN_RETURN}
    facts = {
        "encoder": architecture.network.encoder_name,
        "updates": architecture.update_rule,
    }
    if protocol is not None:
        facts["atari_protocol"] = f"{protocol}: {atari.PROTOCOLS[protocol].summary}"
        if random_and_human(architecture.task.env.id):
            metrics["human_normalised"] = Metric("Human-normalised score", "max")
    for loss in architecture.losses:
        metrics |= loss.metrics
        facts |= loss.facts
    if probe := exact_probe(architecture):
        metrics |= probe.metrics(latent=True, rewards=architecture.model is not None)
    if settings.munchausen:  # It widens the gaps between actions on purpose, so Q is not Q*.
        metrics.pop("q_error", None)
    network = architecture.network
    resolved = {
        "encoder": network.encoder_name,
        "hidden": list(network.hidden),
        "clip_rewards": architecture.clip_rewards,
    }
    if architecture.model:
        resolved["transition_model"] = architecture.model.transition_name
    return Description(metrics, architecture.host_bytes(), facts=facts, resolved=resolved)
