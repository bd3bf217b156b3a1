"""DeepQ and DeepMDP as agents: they split the seeds into loops, and report on them."""

import re
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos.agent import Agent, Description, Settings, State, Task
from qsweep_algos.deep.description import describe, exact_probe
from qsweep_algos.deep.dqn.loop import DQNLoop
from qsweep_algos.deep.loop import TrainingLoop
from qsweep_algos.deep.losses.deepmdp import COLLAPSED_SPREAD
from qsweep_algos.deep.networks.latent_model import DeepMDPModel
from qsweep_algos.deep.plan import LearnerPlan
from qsweep_algos.deep.replay.frames import replay_bytes
from qsweep_algos.deep.settings import DeepMDPSettings, DeepQSettings
from qsweep_algos.envs.atari.scores import random_and_human
from qsweep_algos.evaluation import Evaluator
from qsweep_algos.nn import device
from qsweep_algos.nn.layers import Weights

Floats = NDArray[np.float64]

_RUNAWAY_Q = 1e12  # Clipped gradients can leave weights finite, and values far beyond any return.
_OBSERVATIONS_AT_ONCE = 512
_OWN_KEY = re.compile(r"(\w+)/(\d+)/(\w+)")  # folder/member/name


class DeepQAgent(Agent):
    """DQN and its usual refinements, on any env with discrete actions."""

    settings_type: ClassVar[type[Settings]] = DeepQSettings
    _plan_type: ClassVar[type[LearnerPlan]] = LearnerPlan

    @classmethod
    def describe(cls, settings: Any, task: Task) -> Description:
        return describe(cls._plan_type(settings, task))

    def __init__(self, settings: Any, task: Task) -> None:
        super().__init__(settings, task)
        self._device = device.choose(task.gpu)
        device.keep_freed_memory()
        self._plan = plan = self._plan_type(settings, task)
        self._metrics = describe(plan).metrics
        self.observation_space = plan.env.observation_space
        self.action_space = plan.env.action_space
        plan.network.place(self._device, plan.background())

        seeds = task.seeds
        # One member's convolutions fill a CPU's cache, so there the seeds are faster in turn.
        together = task.gpu or plan.packer.kind != "image"
        self._loop_size = size = len(seeds) if together else 1
        self._loops = self._make_loops([seeds[i : i + size] for i in range(0, len(seeds), size)])
        self._evaluator = Evaluator(task.env, task.evaluation, settings.action_mask)
        self._told: set[tuple[str, int]] = set()

    def _make_loops(self, groups: list[tuple[int, ...]]) -> list[TrainingLoop]:
        plan, task = self._plan, self.task
        replay = replay_bytes(self.settings.replay_capacity, plan.packer)
        needed_bytes = len(task.seeds) * (plan.learner_bytes() + replay)
        place, note = device.for_replay(self._device, task.gpu, needed_bytes)
        if note:
            self.notes.append(note)
        return [DQNLoop(plan, seeds, self._device, place) for seeds in groups]

    @property
    def _steps(self) -> int:
        return self._loops[0].steps

    def train(self, steps: int) -> None:
        with device.computing(self.task.threads):
            for loop in self._loops:
                loop.train(steps)

    def evaluate(self) -> dict[str, Floats]:
        with device.computing(self.task.threads):
            parts = [self._evaluate(loop) for loop in self._loops]
        results = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        self.notes += self._evaluator.take_notes()
        healthy = np.flatnonzero(results["diverged"] == 0).tolist()
        if probe := exact_probe(self._plan):
            for member in healthy:
                outputs = self._probed(probe.observations, member)
                for name, value in probe.measure(**outputs).items():
                    if name in results:
                        results[name][member] = value
        if "human_normalised" in results and (scale := random_and_human(self.task.env.id)):
            results["human_normalised"] = (results["return"] - scale[0]) / (scale[1] - scale[0])
        self._tell("diverged", results["diverged"], "its weights or values are no longer finite")
        return results

    def _evaluate(self, loop: TrainingLoop) -> dict[str, Floats]:
        values = {name: np.full(len(loop.seeds), np.nan) for name in self._metrics}
        values |= loop.measure()
        diverged = ~loop.parameters.finite().numpy(force=True)
        if loop.updates:
            diverged |= ~(np.abs(values["q_mean"]) < _RUNAWAY_Q)
        if not diverged.all():
            returns = self._evaluator.returns(loop.policy, loop.seeds, loop.steps)
            values["return"] = returns.mean(1)
        values["train_return"] = loop.collector.recent_returns()
        values = {name: np.where(diverged, np.nan, values[name]) for name in self._metrics}
        return values | {"diverged": diverged.astype(np.float64)}

    def _probed(self, observations: Any, member: int) -> dict[str, Any]:
        outputs: dict[str, Any] = {"q": self.q_values(observations, member)}
        if self._metrics.keys() & {"bisimulation_agreement", "position_r2"}:
            outputs["latents"] = self.latents(observations, member)
        settings = self._plan.settings
        if settings.temperature is not None:  # A soft learner has its own fixed point.
            temperature = self._plan.value(settings.temperature, max(self._steps, 1))
            outputs |= {"temperature": temperature or None, "form": settings.form}
        return outputs

    def _tell(self, event: str, flags: Floats, detail: str) -> None:
        """Notes an event once for each seed that it befalls."""
        flagged = (seed for seed, flag in zip(self.task.seeds, flags, strict=True) if flag == 1)
        if seeds := [seed for seed in flagged if (event, seed) not in self._told]:
            self._told.update((event, seed) for seed in seeds)
            who = f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
            self.notes.append(f"{event} in {who} by step {self._steps:,}: {detail}")

    def act(self, observations: Any, member: int = 0, masks: Any = None) -> NDArray[np.int64]:
        """`masks` (N, actions) says which actions are allowed."""
        q = self.q_values(observations, member)
        best = (q if masks is None else np.where(masks, q, -np.inf)).argmax(1)
        return best + self._plan.first_action

    def q_values(self, observations: Any, member: int = 0) -> Floats:
        """(N, actions), for a batch of the env's own observations and the seed at `member`."""
        network = self._plan.network
        return self._apply(
            lambda w, z: network.head.expectation(network.outputs(w, z)), observations, member
        )

    def latents(self, observations: Any, member: int = 0) -> Floats:
        """φ(s): (N, D)."""
        return self._apply(lambda _, latents: latents, observations, member)

    def _apply(
        self, head: Callable[[Weights, Tensor], Tensor], observations: Any, member: int
    ) -> Floats:
        loop, index = self._locate(member)
        weights = {name: w[index : index + 1] for name, w in loop.parameters.current.items()}
        packed = torch.from_numpy(self._plan.packer.pack(observations))
        outputs = [
            head(weights, self._plan.network.encode(weights, chunk[None].to(self._device)))[0]
            for chunk in packed.split(_OBSERVATIONS_AT_ONCE)
        ]
        return torch.cat(outputs).double().numpy(force=True)

    def _locate(self, member: int) -> tuple[TrainingLoop, int]:
        loop, index = divmod(member, self._loop_size)
        return self._loops[loop], index

    def get_state(self) -> State:
        """The same keys however the seeds were split into loops, so on any device."""
        parts = [loop.parameters.get_state() for loop in self._loops]
        state: State = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        state["updates"] = self._loops[0].updates
        for member in range(len(self.task.seeds)):
            loop, index = self._locate(member)
            for name, folder in loop.get_state(index).items():
                state |= {f"{name}/{member}/{key}": value for key, value in folder.items()}
        return state

    def set_state(self, state: State) -> None:
        members: list[dict[str, State]] = [{} for _ in self.task.seeds]
        for key, value in state.items():
            if found := _OWN_KEY.fullmatch(key):
                folder, member, name = found.groups()
                members[int(member)].setdefault(folder, {})[name] = value
        size, resumed = self._loop_size, []
        for number, loop in enumerate(self._loops):
            own = slice(number * size, (number + 1) * size)
            loop.parameters.set_state(state, own)
            loop.updates = int(state["updates"])
            resumed.append(loop.set_state(members[own]))
        if not all(resumed):
            cause = "the env ignores its seed"
            if self._plan.is_atari:
                cause = "the checkpoint is from before Atari's games could be replayed"
            self.notes.append(
                f"restarted the episodes in progress at step {self._steps:,}, as "
                f"truncations: {cause}. Everything else was restored"
            )

    def close(self) -> None:
        self._evaluator.close()
        while self._loops:
            self._loops.pop().collector.close()


class DeepMDPAgent(DeepQAgent):
    """DeepQ whose latents must also predict the reward and the next latent (Gelada et al. 2019)."""

    settings_type: ClassVar[type[Settings]] = DeepMDPSettings

    def __init__(self, settings: DeepMDPSettings, task: Task) -> None:
        super().__init__(settings, task)
        assert self._plan.model is not None
        self._model: DeepMDPModel = self._plan.model

    def evaluate(self) -> dict[str, Floats]:
        results = super().evaluate()
        self._tell(
            "latent collapse",
            results["collapsed"],
            f"different observations have latents within {COLLAPSED_SPREAD} of each other, so a "
            "small transition loss means nothing. If transition_loss_weight is above 0, lower it "
            "or ramp it in",
        )
        return results

    def set_state(self, state: State) -> None:
        planes = "weights/transition/conv0/weight" in state
        if planes and self.settings.transition_model == "auto":  # trained under format 1's default
            self.close()
            settings = self.settings.model_copy(update={"transition_model": None})
            DeepMDPAgent.__init__(self, settings, self.task)
        super().set_state(state)

    def _probed(self, observations: Any, member: int) -> dict[str, Any]:
        rewards = self.predicted_rewards(observations, member)
        return super()._probed(observations, member) | {"rewards": rewards}

    def predicted_rewards(self, observations: Any, member: int = 0) -> Floats:
        """R̄(φ(s), a): (N, actions)."""
        return self._apply(self._model.rewards, observations, member)

    def predicted_next_latents(self, observations: Any, member: int = 0) -> Floats:
        """f(φ(s), a): (N, actions, D)."""

        def for_every_action(weights: Weights, latents: Tensor) -> Tensor:
            actions = torch.arange(self._plan.actions, device=latents.device)
            each = (action.expand(latents.shape[:2]) for action in actions)
            return torch.stack([self._model.next_latents(weights, latents, a) for a in each], 2)

        return self._apply(for_every_action, observations, member)
