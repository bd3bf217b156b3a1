"""Which trials train as one population. Packs are formed anew at every start, and never stored."""

import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from qsweep.spec.file.model import SweepSpec
from qsweep.spec.planning.agent_arguments import agent_arguments
from qsweep.spec.planning.plan import Plan
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.sources import beside
from qsweep.store.journal import last_step
from qsweep_algos.catalog import AGENTS, built_in_agent
from qsweep_algos.errors import InputError
from qsweep_algos.pack import PackAgent, Packing

Pack = list[Trial]

_COPIES = 2  # of a pack's state in memory, while it resumes. One may be a GPU's
_OPTUNA_ROUNDS = 4  # At least so many packs follow each other in a place, and learn from the last.


class PackPlanner:
    """`memory_bytes` is what one place has for its trials, and `gpu_bytes` the same on its GPU.
    `known` is another planner's, and spares this one importing torch to ask the agents again.
    """

    def __init__(
        self,
        spec: SweepSpec,
        folder: Path,
        memory_bytes: float = math.inf,
        known: dict[str, Any] | None = None,
        gpu_bytes: float | None = None,
    ) -> None:
        self._gpu_bytes = math.inf if gpu_bytes is None else gpu_bytes
        self._spec, self._folder, self.memory_bytes = spec, folder, memory_bytes
        self.known = {name: each and Packing(*each) for name, each in (known or {}).items()}

    def packs(self, trials: Sequence[Trial], places: int) -> list[Pack]:
        """As few as their limits allow, but a multiple of `places`, so that none stands idle."""
        groups = self._groups(trials)
        counts = [math.ceil(len(group) / self._most_trials(group)) for group in groups]
        seeds = [sum(len(trial.seeds) for trial in group) for group in groups]
        divisible = [i for i in reversed(range(len(groups))) if counts[i] < len(groups[i])]
        for _ in range(-sum(counts) % places):
            if divisible := [i for i in divisible if counts[i] < len(groups[i])]:
                counts[max(divisible, key=lambda i: seeds[i] / counts[i])] += 1
        packs = []
        for group, count in zip(groups, counts, strict=True):
            by_size = sorted(group, key=lambda trial: -len(trial.seeds))
            packs += [by_size[first::count] for first in range(count)]
        position = {trial.id: number for number, trial in enumerate(trials)}
        return sorted(packs, key=lambda pack: position[pack[0].id])

    def suggestions(self, plan: Plan, places: int) -> int:
        """How many configurations Optuna proposes at a time for one place."""
        methods = [name for name, method in plan.methods.items() if method.is_adaptive]
        most: list[int] = []
        for name in methods:
            groups = self._groups([each for each in plan.known_trials if each.method == name])
            kinds = sum(len({trial.env for trial in group}) for group in groups)
            if kinds > len(self._spec.env):  # It samples what a pack must share.
                return 1
            most += map(self._most_trials, groups)
        samples, fits = self._spec.search.samples or 1, min(most, default=1)
        rounds = max(_OPTUNA_ROUNDS, math.ceil(samples / (places * fits)))
        each = math.ceil(samples / (places * rounds))
        return each * len(methods) if each > 1 else 1

    def _groups(self, trials: Iterable[Trial]) -> list[list[Trial]]:
        groups: dict[object, list[Trial]] = {}
        for number, trial in enumerate(trials):
            packing = self.packing(trial)
            groups.setdefault(packing.key if packing else number, []).append(trial)
        return list(groups.values())

    def _most_trials(self, group: list[Trial]) -> int:
        if (packing := self.packing(group[0])) is None:
            return 1
        seeds = max(len(trial.seeds) for trial in group)
        paying, copies = packing.most_seeds // seeds, _COPIES - bool(packing.gpu_bytes)
        fitting = self.memory_bytes / (copies * max(1, *(t.memory_bytes for t in group)))
        if packing.gpu_bytes:  # A pack is padded to its widest game.
            widest = max(each.gpu_bytes for each in map(self.packing, group) if each)
            fitting = min(fitting, self._gpu_bytes / (seeds * widest))
        return max(1, int(min(paying, fitting, self._spec.max_pack or math.inf)))

    def packing(self, trial: Trial) -> Packing | None:
        """A user's agent, even a subclass of ours, may do anything with its one `settings`."""
        spec = self._spec
        is_bred = spec.scheduler.kind == "pbt" and trial.phase == "search"
        if spec.max_pack == 1 or is_bred or trial.algorithm not in AGENTS:
            return None
        work = [trial.algorithm, last_step(spec, trial), trial.steps]
        env = [trial.env.id, trial.env.args]
        if (name := _digest(work, env, trial.resolved)) not in self.known:
            if found := self._ask(trial):
                found = found._replace(key=_digest(work, found.mixes_envs or env, found.key))
            self.known[name] = found
        return self.known[name]

    def _ask(self, trial: Trial) -> Packing | None:
        agent_type, gpu = built_in_agent(trial.algorithm), self._spec.resources.gpu
        assert issubclass(agent_type, PackAgent)
        try:
            with beside(self._folder, reload=False):
                arguments = agent_arguments(agent_type, self._spec, trial, self._folder, {}, gpu)
                return agent_type.packing(*arguments)
        except InputError:  # A user's file has changed since. The trial will say so itself.
            return None


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
