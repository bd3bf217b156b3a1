"""What every agent with a Q network does: it splits the seeds among loops, and reports on them."""

import re
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos.agent import Agent, Description, State, Task
from qsweep_algos.deep.description import built_in_metrics, describe, exact_probe, refuse_taken
from qsweep_algos.deep.loop import Folders, TrainingLoop
from qsweep_algos.deep.plan import LearnerPlan
from qsweep_algos.envs.atari.scores import random_and_human
from qsweep_algos.evaluation import Evaluator
from qsweep_algos.nn import device
from qsweep_algos.nn.layers import Weights

Floats = NDArray[np.float64]

_RUNAWAY_Q = 1e12  # Clipped gradients can leave weights finite, and values far beyond any return.
_OBSERVATIONS_AT_ONCE = 512
_OWN_KEY = re.compile(r"([\w.-]+)/(\d+)/(\w+)")  # folder/member/name
_DIVERGED = {"diverged": ("diverged", "its weights or values are no longer finite")}


class NetworkAgent(Agent):
    _plan_type: ClassVar[Any]  # a `LearnerPlan`, made from the settings and the task

    @classmethod
    def describe(cls, settings: Any, task: Task) -> Description:
        return describe(cls._plan_type(settings, task))

    def __init__(self, settings: Any, task: Task) -> None:
        super().__init__(settings, task)
        self._device = device.choose(task.gpu)
        device.keep_freed_memory()
        plan = self._plan_type(settings, task)
        self._plan: LearnerPlan = plan
        self._built_in, self._metrics = {*built_in_metrics(plan)}, describe(plan).metrics
        self._warnings = {name: x for loss in plan.losses for name, x in loss.warnings.items()}
        self.observation_space = plan.env.observation_space
        self.action_space = plan.env.action_space
        plan.place(self._device)

        seeds = task.seeds
        # One member's convolutions fill a CPU's cache, so there the seeds are faster in turn.
        together = task.gpu or plan.packer.kind != "image"
        self._loop_size = size = len(seeds) if together else 1
        self._loops = self._make_loops([seeds[i : i + size] for i in range(0, len(seeds), size)])
        masked = settings.action_mask
        self._evaluator = Evaluator(task.env, task.evaluation, masked, plan.clears_stack)
        self._told: set[tuple[str, int]] = set()

    @abstractmethod
    def _make_loops(self, groups: list[tuple[int, ...]]) -> list[TrainingLoop]: ...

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
        for member in np.flatnonzero(results["diverged"] == 0).tolist():
            for name, value in (self._exact(member) | self._hooks_metrics(member)).items():
                results.setdefault(name, np.full(len(self.task.seeds), np.nan))[member] = value
        if "human_normalised" in results and (scale := random_and_human(self.task.env.id)):
            results["human_normalised"] = (results["return"] - scale[0]) / (scale[1] - scale[0])
        for name, (event, detail) in (_DIVERGED | self._warnings).items():
            self._tell(event, results[name], detail)
        unlisted = self._warnings.keys() - self._metrics.keys()
        return {name: values for name, values in results.items() if name not in unlisted}

    def _evaluate(self, loop: TrainingLoop) -> dict[str, Floats]:
        names = [*self._metrics, *self._warnings]
        values = {name: np.full(len(loop.seeds), np.nan) for name in names} | loop.measure()
        diverged = ~loop.parameters.finite().numpy(force=True)
        if loop.updates:
            diverged |= ~(np.abs(values["q_mean"]) < _RUNAWAY_Q)
        capped = np.zeros(len(loop.seeds), np.int64)
        if not diverged.all():
            seen = loop.collector.statistics()
            returns = self._evaluator.returns(loop.policy, loop.seeds, loop.steps, seen)
            values["return"] = returns.mean(1)
            capped = self._evaluator.capped * ~diverged
        values["train_return"] = loop.collector.recent_returns()
        values = {name: np.where(diverged, np.nan, values[name]) for name in names}
        values |= self._evaluator.rules.cuts(capped)
        return values | {"diverged": diverged.astype(np.float64)}

    def _exact(self, member: int) -> dict[str, float]:
        if not (probe := exact_probe(self._plan)):
            return {}
        measured = probe.measure(**self._probed(probe.observations, member))
        return {name: value for name, value in measured.items() if name in self._metrics}

    def _hooks_metrics(self, member: int) -> dict[str, float]:
        """A hook may come up with a name that it did not give when it was tried."""
        loop, index = self._locate(member)
        found: dict[str, float] = {}
        for metrics in loop.hooks.metrics[index].values():
            refuse_taken(metrics, {*found, *self._built_in})
            found |= metrics
        return found

    def _probed(self, observations: Any, member: int) -> dict[str, Any]:
        outputs: dict[str, Any] = {"q": self.q_values(observations, member)}
        if self._metrics.keys() & {"bisimulation_agreement", "position_r2"}:
            outputs["latents"] = self.latents(observations, member)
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

        def q(weights: Weights, latents: Tensor) -> Tensor:
            return network.head.expectation(network.outputs(weights, latents))

        return self._apply(q, observations, member, acting=True)

    def latents(self, observations: Any, member: int = 0) -> Floats:
        """φ(s): (N, D)."""
        return self._apply(lambda _, latents: latents, observations, member)

    def _apply(
        self,
        head: Callable[[Weights, Tensor], Tensor],
        observations: Any,
        member: int,
        *,
        acting: bool = False,
    ) -> Floats:
        loop, index = self._locate(member)
        everyones = loop.learner.acting if acting else loop.parameters.current
        weights = {name: w[index : index + 1] for name, w in everyones.items()}
        packed = torch.from_numpy(self._plan.packer.pack(observations))
        chunks = (chunk[None].to(self._device) for chunk in packed.split(_OBSERVATIONS_AT_ONCE))
        outputs = [head(weights, self._plan.network.encode(weights, chunk)) for chunk in chunks]
        return torch.cat(outputs, 1)[0].double().numpy(force=True)

    def wrapper_statistics(self, member: int = 0) -> dict[str, Any]:
        loop, index = self._locate(member)
        return loop.collector.statistics()[index]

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
            for name, folder in (loop.get_state(index) | loop.hooks.get_state(index)).items():
                state |= {f"{name}/{member}/{key}": value for key, value in folder.items()}
        return state

    def set_state(self, state: State) -> None:
        members: list[Folders] = [{} for _ in self.task.seeds]
        for key, value in state.items():
            if found := _OWN_KEY.fullmatch(key):
                folder, member, name = found.groups()
                members[int(member)].setdefault(folder, {})[name] = value
        size, resumed = self._loop_size, []
        for number, loop in enumerate(self._loops):
            own = slice(number * size, (number + 1) * size)
            loop.parameters.set_state(state, own)
            loop.updates = int(state["updates"])
            for index, folders in enumerate(members[own]):
                loop.hooks.set_state(index, folders)
            resumed.append(loop.set_state(members[own]))
        if not all(resumed):
            self.notes.append(
                f"restarted the episodes in progress at step {self._steps:,}, as truncations: "
                "their actions did not lead back to them, as happens if an env ignores its seed. "
                "Everything else was restored"
            )

    def close(self) -> None:
        self._evaluator.close()
        while self._loops:
            self._loops.pop().collector.close()
