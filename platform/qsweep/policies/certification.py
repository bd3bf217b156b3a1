"""The certificate of a trained DeepMDP checkpoint, and its wording."""

import dataclasses
import textwrap
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from qsweep.policies.restore import restore_agent, source_folder
from qsweep.spec.user_code.sources import beside
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep_algos.catalog import agent_class
from qsweep_algos.envs.exact.model import require_model
from qsweep_algos.errors import InputError
from qsweep_algos.mdp import Bound, Certificate, LatentModel, certify
from qsweep_algos.mdp.certificates import check_size
from qsweep_algos.mdp.distances import DISTANCES
from qsweep_algos.truth.probes import list_observations

WIDTH = 100
NAMES = {
    "value_difference": "Value difference",
    "suboptimality": "Suboptimality",
    "representation": "Representation",
    "local_value_difference": "Local value difference",
    "local_representation": "Local representation",
    "lipschitz_values": "Lipschitz values",
    "suboptimality_by_k_star": "Suboptimality by K*",
    "bisimulation": "Bisimulation",
}
POLICIES = {
    "optimal": "the latent model's optimal policy",
    "agent": "the agent's greedy policy",
    "uniform": "the uniform policy",
}


@dataclass(frozen=True)
class Audit:
    config_id: str
    env: str
    seed: int
    step: int
    policy: str
    latent_states: int
    certificate: Certificate

    def as_data(self) -> dict[str, Any]:
        data = dataclasses.asdict(self)
        found = data.pop("certificate")
        del found["reward_losses"], found["transition_losses"]
        return data | {"snapped": True, "contracts": self.certificate.contracts} | found

    def as_text(self) -> str:
        found = self.certificate
        heading = f"{self.config_id} on {self.env}, seed {self.seed}, step {self.step:,}"
        parts = [
            f"{heading}, γ = {found.gamma:g}",
            textwrap.fill(self._method(), WIDTH),
            self._constants(),
            "\n".join([_HEADER, *(_line(*item) for item in found.bounds.items())]),
            textwrap.fill(self._summary(), WIDTH),
        ]
        return "\n\n".join(parts)

    def _method(self) -> str:
        found = self.certificate
        text = (
            "The latent model was made finite by snapping each predicted latent to the nearest "
            f"encoded state: {len(found.reward_losses):,} live states, on {self.latent_states:,} "
            "latent points. The bounds are about that model, and not the raw network. "
        )
        if found.ending_distance:
            text += (
                "Snapping to a terminal state predicts the ending, which lies at distance "
                f"{found.ending_distance:.4g} from every point. "
            )
        xi = "discounted occupancy" if found.episodic else "stationary distribution"
        return (
            f"{text}Values are those of {POLICIES[self.policy]}, and ξ is its {xi}. "
            "A bound on pairs of states shows the pair with the least slack."
        )

    def _constants(self) -> str:
        c = self.certificate
        distance = DISTANCES[c.distance]
        contraction = "below 1" if c.contracts else "not below 1, so there is no K*"
        rows = [
            ("L_R", c.reward_loss, f"largest reward loss; {c.local_reward_loss:.4g} under ξ"),
            (
                "L_P",
                c.transition_loss,
                f"largest {distance.label}; {c.local_transition_loss:.4g} under ξ",
            ),
            ("K_R", c.reward_constant, "Lipschitz constant of the latent reward"),
            (
                "K_P",
                c.transition_constant,
                f"of the latent transition; γ·K_P = {c.gamma * c.transition_constant:.4g}, "
                + contraction,
            ),
            ("K_V", c.value_constant, f"{distance.seminorm_label} of the latent values, measured"),
        ]
        return "\n".join(f"{name} {value:10.4g}  {meaning}" for name, value, meaning in rows)

    def _summary(self) -> str:
        statuses = [bound.status for bound in self.certificate.bounds.values()]
        if "violated" in statuses:
            return "A bound is violated. The theorems rule that out, so this is a fault in qsweep."
        if "holds" not in statuses:
            return (
                "This certificate is vacuous: no bound is below the trivial one, which is known "
                "without any model."
            )
        loss = self.certificate.bounds["suboptimality"]
        guarantee = (
            f"From any state, the latent model's optimal policy loses at most {loss.bound:.4g}, "
            f"where the worst policy loses {loss.trivial:.4g}."
            if loss.status == "holds"
            else "The bound on suboptimality is vacuous: the worst policy would meet it."
        )
        return (
            f"{statuses.count('holds')} of {len(statuses)} bounds are below the trivial one, "
            f"which is known without any model. {guarantee}"
        )


_HEADER = f"{'Result':<23}{'true':>10}{'bound':>11}{'trivial':>11}  status"


def _line(key: str, bound: Bound) -> str:
    numbers = (bound.true, bound.bound, bound.trivial)
    cells = " ".join(f"{'-':>10}" if value is None else f"{value:10.4g}" for value in numbers)
    status = f"{bound.status}: {bound.reason}" if bound.reason else bound.status
    if bound.status == "holds" and bound.informative < 1:
        status += f", but vacuous on {min(max(1 - bound.informative, 0.01), 0.99):.0%} of pairs"
    return f"{NAMES[key]:<23}{cells}  {status}"


def certify_checkpoint(
    record: SweepRecord,
    stored: TrialRecord,
    member: int,
    distance: str,
    policy: str,
) -> Audit:
    folder, algorithm = source_folder(record, stored), stored.trial.algorithm
    with beside(folder):
        if not hasattr(agent_class(algorithm), "predicted_next_latents"):
            raise InputError(
                f"{stored.trial.config_id} trained {algorithm}, which has no latent model. "
                "A certificate needs a DeepMDP sweep."
            )
        spec = stored.trial.env.beside(folder)
        try:
            mdp = require_model(spec)
        except InputError as error:
            raise InputError(
                f"{error}. A certificate covers every state, so it needs an env such as "
                "qsweep/DonutGrid-v0, qsweep/PixelGrid-v0 or one with a table P."
            ) from None
        check_size(int(mdp.live.sum()))
        with spec.make() as made:
            observations = list_observations(made)
        agent: Any = restore_agent(record, stored)
    with closing(agent):
        model = LatentModel.snapped(
            mdp,
            agent.latents(observations, member),
            agent.predicted_rewards(observations, member),
            agent.predicted_next_latents(observations, member),
        )
        chosen: Any = None
        if policy == "uniform":
            chosen = np.full((model.mdp.states, mdp.actions), 1 / mdp.actions)
        elif policy == "agent":
            chosen = np.zeros(model.mdp.states, np.int64)
            chosen[model.encoding[mdp.live]] = agent.q_values(observations, member).argmax(1)[
                mdp.live
            ]
    return Audit(
        config_id=stored.trial.config_id,
        env=stored.trial.env.label,
        seed=stored.trial.seeds[member],
        step=stored.checkpoint_step,
        policy=policy,
        latent_states=model.mdp.states,
        certificate=certify(mdp, model, agent.settings.gamma, distance, chosen),
    )
