"""DQN's network and losses, as they follow from its settings and the env."""

from functools import cached_property

from qsweep_algos.agent import Task
from qsweep_algos.deep.dqn import support
from qsweep_algos.deep.dqn.settings import DeepMDPSettings, DeepQSettings
from qsweep_algos.deep.losses.adapter import AdaptedLoss
from qsweep_algos.deep.losses.batched import BatchedLoss
from qsweep_algos.deep.losses.deepmdp import DeepMDPLoss
from qsweep_algos.deep.losses.temporal_difference import TemporalDifference
from qsweep_algos.deep.networks.heads import CategoricalHead, QuantileHead, ScalarHead, ValueHead
from qsweep_algos.deep.networks.latent_model import DeepMDPModel
from qsweep_algos.deep.networks.q_network import QNetwork
from qsweep_algos.deep.parts.settings import LossSettings
from qsweep_algos.deep.plan import LearnerPlan
from qsweep_algos.deep.replay.frames import replay_bytes
from qsweep_algos.deep.replay.priorities import priority_bytes
from qsweep_algos.deep.targets.adapter import AdaptedTarget, StackedTarget
from qsweep_algos.deep.targets.batched import TargetRule
from qsweep_algos.deep.targets.hard import HardTarget
from qsweep_algos.deep.targets.munchausen import MunchausenTarget
from qsweep_algos.deep.targets.soft import SoftTarget
from qsweep_algos.errors import InputError

_FEWEST_COPIES = 10  # to the target network, in a run that a preset's period suits
_DEVICE_RECORD_BYTES = 32  # that a transition takes there beyond what it does on the host
_DEVICE_PRIORITY_BYTES = 24  # a leaf, and its copies during a draw


class DQNPlan(LearnerPlan):
    settings: DeepQSettings
    has_target = True

    def __init__(self, settings: DeepQSettings, task: Task) -> None:
        super().__init__(settings, task, settings.batch_size)
        self.target_tau, self.acts_with_target = settings.target_tau, settings.act_with_target
        self.prioritised = settings.priority is not None
        self.clears_stack = settings.clear_stack and self.is_atari
        self.learns_q_star = not settings.munchausen  # which widens the gaps between actions

    def _make_network(self) -> QNetwork:
        settings = self.settings
        head: ValueHead = ScalarHead(settings.td_loss)
        if settings.quantiles:
            head = QuantileHead(settings.quantiles)
        elif settings.atoms > 1:
            head = CategoricalHead(settings.atoms, *self._support)
        sigma = settings.noisy_sigma if settings.noisy else None
        return QNetwork(
            settings, self.packer, self.actions, head, dueling=settings.dueling, noisy_sigma=sigma
        )

    def _make_losses(self) -> list[BatchedLoss]:
        settings = self.settings
        lags = settings.target_period_steps > 1 or settings.updates_per_burst > 1
        if settings.target_tau:
            lags = settings.target_tau < 1
        lags |= bool(settings.hooks)  # A hook may change one network and not the other.
        double, weights = settings.double or bool(settings.target), settings.loss_weights("q")
        return [TemporalDifference(weights, self._target_rule(), double=double, lags=lags)]

    def _target_rule(self) -> TargetRule:
        settings = self.settings
        if settings.target:
            sizes = self.batch_size, self.actions
            return AdaptedTarget(
                StackedTarget(settings.target, self.value, *sizes, settings.action_mask)
            )
        if given := settings.munchausen:
            return MunchausenTarget(given.temperature, given.alpha, given.clip)
        if settings.temperature is not None:
            return SoftTarget(settings.temperature, settings.form)
        return HardTarget()

    @cached_property
    def _returns(self) -> tuple[float, float]:
        """What a support must cover. Nothing without one, or on Atari, which ±10 is for."""
        settings = self.settings
        if settings.atoms == 1 or (self.is_atari and self.clip_rewards):
            return 0.0, 0.0
        return support.returns(
            self.task.env, settings.gamma, settings.action_mask, self.clip_rewards
        )

    @cached_property
    def _support(self) -> tuple[float, float]:
        least, most = self.settings.v_min, self.settings.v_max
        if least is None or most is None:
            fitted = support.covering(*self._returns)
            least, most = fitted[0] if least is None else least, fitted[1] if most is None else most
        if least >= most:
            raise InputError(
                f"v_min must be below v_max, but they are {least:g} and {most:g}",
                ("config", "v_min"),
            )
        return least, most

    def resolved(self) -> dict[str, object]:
        return super().resolved() | dict(zip(("v_min", "v_max"), self._support, strict=True))

    def notes(self) -> list[str]:
        settings, notes = self.settings, super().notes()
        if settings.target_tau and self._is_given("target_period_steps"):
            notes.append("`target_tau` replaces copies, so `target_period_steps` has no effect")
        (least, most), (low, high) = self._support, self._returns
        if settings.atoms > 1 and max(least - low, high - most) > (most - least) / 4:
            fitted = support.covering(low, high)
            notes.append(
                f"the support, {least:g} to {most:g}, cannot hold the returns of "
                f"{self.task.env.label}, so Q will be clipped. Write `v_min: {fitted[0]:g}` and "
                f"`v_max: {fitted[1]:g}`"
            )
        if settings.preset and (steps := self.task.total_steps) and (slow := self._too_slow(steps)):
            notes.append(
                f"the preset {settings.preset} is made for longer runs than {steps:,} steps. "
                f"Shorten {', '.join(slow)}"
            )
        return notes

    def _too_slow(self, steps: int) -> list[str]:
        """The preset's periods that leave a run of this length little to learn from."""
        settings, period = self.settings, self.settings.target_period_steps
        epsilon = self.value(settings.epsilon, steps)
        slow = {
            "warmup_steps": (2 * settings.warmup_steps > steps, f"{settings.warmup_steps:,}"),
            "target_period_steps": (
                not settings.target_tau and period * _FEWEST_COPIES > steps,
                f"{period:,}",
            ),
            "epsilon": (not self.exploration and epsilon > 0.5, f"still {epsilon:.2f} at the end"),
        }
        for part, every, _ in self.hooks:
            slow[f"{part.name}.period_steps"] = (
                part.reference == "reset" and 2 * every > steps,
                f"{every:,}",
            )
        return [f"`{n}` ({text})" for n, (so, text) in slow.items() if so and not self._is_given(n)]

    @property
    def update_rule(self) -> str:
        return f"{self.settings.updates_per_burst} every {self.settings.burst_period_steps} steps"

    def _experience_bytes(self) -> int:
        capacity = self.settings.replay_capacity
        priorities = priority_bytes(capacity) if self.prioritised else 0
        return replay_bytes(capacity, self.packer, self.task.total_steps) + priorities

    def device_bytes(self) -> int:
        """A GPU has to set aside a replay's whole capacity."""
        capacity = self.settings.replay_capacity
        records = capacity * (_DEVICE_RECORD_BYTES + _DEVICE_PRIORITY_BYTES * self.prioritised)
        return super().device_bytes() + replay_bytes(capacity, self.packer) + records


class DeepMDPPlan(DQNPlan):
    settings: DeepMDPSettings
    predicts_rewards = True

    def _make_losses(self) -> list[BatchedLoss]:
        settings = self.settings
        self.model = DeepMDPModel(settings, self.network)
        losses = [*super()._make_losses(), DeepMDPLoss(settings, self.model)]
        for name, weight in settings.loss_weights("reconstruction").items():
            dense = {"class": name, "weight": weight, "hidden": settings.head_hidden, "channels": 0}
            decoder = LossSettings.model_validate(dense)
            losses.append(AdaptedLoss(name, decoder, self.network, self.batch_size, self.value))
        return losses

    def resolved(self) -> dict[str, object]:
        return super().resolved() | {"transition_model": self.model.transition_name}
