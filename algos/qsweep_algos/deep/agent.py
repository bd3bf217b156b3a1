"""What every agent with a Q network does: it splits the seeds among loops, and reports on them."""

import functools
import itertools
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos.agent import Description, State, Task
from qsweep_algos.deep.description import built_in_metrics, describe, exact_probe, refuse_taken
from qsweep_algos.deep.loop import Folders, TrainingLoop
from qsweep_algos.deep.members import Members
from qsweep_algos.deep.packing import packing_of
from qsweep_algos.deep.padding import refitted
from qsweep_algos.deep.plan import LearnerPlan
from qsweep_algos.deep.policy import GreedyPolicy
from qsweep_algos.envs.atari.scores import random_and_human
from qsweep_algos.evaluation import Evaluator
from qsweep_algos.nn import device
from qsweep_algos.nn.cuda import launching
from qsweep_algos.nn.layers import Weights
from qsweep_algos.pack import PackAgent, Packing, Trials, Values

Floats = NDArray[np.float64]

_RUNAWAY_Q = 1e12  # Clipped gradients can leave weights finite, and values far beyond any return.
_OBSERVATIONS_AT_ONCE = 512
_OWN_KEY = re.compile(r"([\w.-]+)/(\d+)/(\w+)")  # folder/member/name
_DIVERGED = {"diverged": ("diverged", "its weights or values are no longer finite")}


class NetworkAgent(PackAgent):
    _plan_type: ClassVar[Any]  # a `LearnerPlan`, made from the settings and the task

    @classmethod
    def describe(cls, settings: Any, task: Task) -> Description:
        return describe(cls._plan_type(settings, task))

    @classmethod
    def packing(cls, settings: Any, task: Task) -> Packing | None:
        return packing_of(cls._plan_type(settings, task))

    def __init__(self, settings: Any, task: Task, trials: Trials = ()) -> None:
        super().__init__(settings, task, trials)
        self._device = device.choose(task.gpu)
        device.keep_freed_memory()
        plans = [self._plan_type(*trial) for trial in self._trials]
        self._plans: list[Any] = [own for own in plans for _ in own.task.seeds]  # by member
        self._plan: LearnerPlan = max(plans, key=lambda own: own.actions)
        plan = self._plan
        self._built_in, self._metrics = {*built_in_metrics(plan)}, describe(plan).metrics
        self._warnings = {name: x for loss in plan.losses for name, x in loss.warnings.items()}
        self.observation_space = plan.env.observation_space
        self.action_space = plan.env.action_space
        plan.place(self._device)

        seeds = task.seeds
        self._loop_size = size = self._members_a_loop()
        cuts = [slice(first, first + size) for first in range(0, len(seeds), size)]
        self._loops = self._make_loops([Members(self._plans[c], seeds[c], plan) for c in cuts])
        self._threads = 1 if task.gpu else task.threads  # torch's. A GPU's cores are for the envs
        masked, games = settings.action_mask, [own.task.env for own in self._plans]
        self._evaluator = Evaluator(task.env, task.evaluation, masked, plan.clears_stack, games)
        self._told: set[tuple[str, int]] = set()  # events, and the members that they befell
        self._told_of_kernels: set[str] = set()

    def _members_a_loop(self) -> int:
        """One member's convolutions fill a CPU's cache, so there the seeds are faster in turn."""
        return len(self.task.seeds) if self.task.gpu or self._plan.packer.kind != "image" else 1

    @abstractmethod
    def _make_loops(self, groups: list[Members]) -> list[TrainingLoop]: ...

    @property
    def _steps(self) -> int:
        return self._loops[0].steps

    def train(self, steps: int) -> None:
        with device.computing(self._threads):
            for _ in itertools.zip_longest(*(loop.turns(steps) for loop in self._loops)):
                pass
        if self.task.gpu:
            self.notes += launching.take_notes(self._told_of_kernels)

    def evaluate_trials(self) -> list[Values]:
        groups = [self._loops] if self.task.gpu else [[loop] for loop in self._loops]
        with device.computing(self._threads):
            parts, capped = zip(*map(self._evaluate, groups), strict=True)
        everyones = _joined(parts)
        self._note_cuts(np.concatenate(capped), self._steps, self._evaluator.rules)
        return [self._results(trial, everyones) for trial in range(len(self._trials))]

    def _results(self, trial: int, everyones: Values) -> Values:
        members = self._members[trial]
        results = {name: values[members] for name, values in everyones.items()}
        for index in np.flatnonzero(results["diverged"] == 0).tolist():
            member = members.start + index
            for name, value in (self._exact(member) | self._hooks_metrics(member)).items():
                results.setdefault(name, np.full(len(results["diverged"]), np.nan))[index] = value
        game = self._trials[trial][1].env.id
        if "human_normalised" in results and (scale := random_and_human(game)):
            results["human_normalised"] = (results["return"] - scale[0]) / (scale[1] - scale[0])
        for name, (event, detail) in (_DIVERGED | self._warnings).items():
            self._tell(trial, event, results[name], detail)
        unlisted = self._warnings.keys() - self._metrics.keys()
        return {name: values for name, values in results.items() if name not in unlisted}

    def _evaluate(self, loops: list[TrainingLoop]) -> tuple[Values, NDArray[np.int64]]:
        """Their members play together. Also counts each one's episodes that reached the cap."""
        names, seeds = [*self._metrics, *self._warnings], [s for x in loops for s in x.seeds]
        values = {name: np.full(len(seeds), np.nan) for name in names}
        values |= _joined([loop.measure() for loop in loops])
        diverged = ~np.concatenate([x.parameters.finite().numpy(force=True) for x in loops])
        if loops[0].updates:
            diverged |= ~(np.abs(values["q_mean"]) < _RUNAWAY_Q)
        capped = np.zeros(len(seeds), np.int64)
        if not diverged.all():
            seen = [each for loop in loops for each in loop.collector.statistics()]
            policy = functools.partial(GreedyPolicy, loops, self._plan, self._device)
            values["return"] = self._evaluator.returns(policy, seeds, self._steps, seen).mean(1)
            capped = self._evaluator.capped * ~diverged
        values["train_return"] = np.concatenate([x.collector.recent_returns() for x in loops])
        values = {name: np.where(diverged, np.nan, values[name]) for name in names}
        values |= self._evaluator.rules.cuts(capped)
        return values | {"diverged": diverged.astype(np.float64)}, capped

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

    def _tell(self, trial: int, event: str, flags: Floats, detail: str) -> None:
        """Notes an event once for each seed that it befalls."""
        flagged = (np.flatnonzero(flags == 1) + self._members[trial].start).tolist()
        if new := [member for member in flagged if (event, member) not in self._told]:
            self._told.update((event, member) for member in new)
            who = f"seed{'s' * (len(new) > 1)} {', '.join(str(self.task.seeds[m]) for m in new)}"
            self._notes_of(trial).append(f"{event} in {who} by step {self._steps:,}: {detail}")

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

        return self._apply(q, observations, member, acting=True)[:, : self._plans[member].actions]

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

    def _spans(self, trial: int) -> list[tuple[TrainingLoop, slice, slice]]:
        """Each loop that has members of the trial, with their places in it and in the trial."""
        members, size, spans = self._members[trial], self._loop_size, []
        for number, loop in enumerate(self._loops):
            start = number * size
            first, last = max(members.start, start), min(members.stop, start + size)
            if first < last:
                own = slice(first - members.start, last - members.start)
                spans.append((loop, slice(first - start, last - start), own))
        return spans

    def trial_state(self, trial: int) -> State:
        """The same keys however the seeds were split into loops, so on any device."""
        parts = [loop.parameters.get_state(there) for loop, there, _ in self._spans(trial)]
        state = refitted(_joined(parts), self._plan, self._plans[self._members[trial].start])
        state["updates"] = self._loops[0].updates
        for number, member in enumerate(range(len(self.task.seeds))[self._members[trial]]):
            loop, index = self._locate(member)
            for name, folder in (loop.get_state(index) | loop.hooks.get_state(index)).items():
                state |= {f"{name}/{number}/{key}": value for key, value in folder.items()}
        return state

    def set_trial_states(self, states: Sequence[State]) -> None:
        members: list[Folders] = [{} for _ in self.task.seeds]
        for trial, (own, state) in enumerate(zip(self._members, states, strict=True)):
            for key, value in state.items():
                if found := _OWN_KEY.fullmatch(key):
                    folder, number, name = found.groups()
                    members[own.start + int(number)].setdefault(folder, {})[name] = value
            padded = refitted(state, self._plans[own.start], self._plan)
            for loop, there, here in self._spans(trial):
                loop.parameters.set_state(padded, here, there)
        size, resumed = self._loop_size, []
        for number, loop in enumerate(self._loops):
            own = slice(number * size, (number + 1) * size)
            loop.updates = int(states[0]["updates"])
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


def _joined(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
