"""All that the platform knows of earlier formats. `qsweep_algos.upgrade` has the checkpoints'."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qsweep.spec.file.model import SweepSpec
from qsweep.store.record import TrialRecord
from qsweep_algos.catalog import AGENTS, SCRIPT
from qsweep_algos.envs.atari.game import game_of
from qsweep_algos.envs.spec import EnvSpec, is_stock
from qsweep_algos.errors import InputError
from qsweep_algos.evaluation import Evaluation, evaluation_rules
from qsweep_algos.metrics import reported_as
from qsweep_algos.upgrade import CONVENTIONS

# The digests of the algorithms in those releases that trained as this one does.
_RELEASED = {"0.1.0": [], "0.2.0": [], "0.3.0": ["8d90adfff425"]}
_OUR_NETWORKS = re.compile(r"qsweep_algos\.(deep|Deep|PQN)")
_LOST_REPLAY = "from RLlib's own state, which leaves out the replay buffer"
_WITHOUT_REPLAY = ("PPO", "APPO", "IMPALA")
_STOPPED_EARLY = re.compile(r"the script's last (.*) within .* is from step ([\d,]+), and")
_CUT = re.compile(r".* evaluation episodes at step ([\d,]+) had not ended after ([\d,]+) steps")


def upgraded_header(stored: dict[str, Any]) -> dict[str, Any]:
    """A sweep that began before there was `defaults_of` keeps the defaults of that time."""
    if "defaults_of" in stored["spec"]:
        return stored
    return stored | {key: stored[key] | {"defaults_of": "0.2.0"} for key in ("spec", "document")}


def upgraded_trial(stored: dict[str, Any], spec: SweepSpec) -> dict[str, Any]:
    """A plan's entry. Format 1 had one algorithm, and only the sweep file named it."""
    return stored | {
        "algorithm": stored.get("algorithm") or spec.method(stored.get("method")).algorithm
    }


def row_files_before(step: int, stated: str | None, chunk_steps: list[int]) -> int:
    """How many row files led up to a checkpoint. Format 1 left that out of its name."""
    if stated is not None:
        return int(stated)
    return len(chunk_steps) + (step > max(chunk_steps, default=0))


def final_step(end: dict[str, Any], checkpoint_step: int, total_steps: int) -> int:
    """At which a trial finished. Format 1 did not say."""
    return int(end.get("step", checkpoint_step or total_steps))


def trained_by_row(chunk: dict[str, Any]) -> list[float]:
    """A row file's seconds of training by each row, which formats before 4 did not keep."""
    return list(chunk.get("trained", [np.nan] * len(chunk["steps"])))


def lost_replay(stored: TrialRecord) -> bool:
    """Whether it is an RLlib baseline that, before format 3, went on with an empty replay."""
    has_replay = stored.trial.algorithm not in _WITHOUT_REPLAY
    return has_replay and any(_LOST_REPLAY in note for note in stored.notes)


def noted_last_step(stored: TrialRecord, metric: str) -> int | None:
    """Where a script's reports stopped early. Before format 3 only a note said so."""
    tag = repr(reported_as(metric, stored.trial.resolved))
    found = filter(None, map(_STOPPED_EARLY.match, stored.notes))
    return next((int(note[2].replace(",", "")) for note in found if note[1] == tag), None)


def noted_cuts(stored: TrialRecord) -> NDArray[np.int64]:
    """`cut_at` for each row. Before format 3 only a note said so, and only the first time."""
    caps = np.zeros(len(stored.steps), np.int64)
    for note in filter(None, map(_CUT.match, stored.notes)):
        step, cap = (int(number.replace(",", "")) for number in note.groups())
        caps[stored.steps == step] = cap
    return caps


def earlier_reading(spec: SweepSpec) -> str:
    """In words, where a sweep's envs may give other returns than they do today."""
    envs = " ".join(env.label for env in spec.env if "protocol" not in env.args)
    differs = spec.defaults_of and re.search(r"-v4\b|:Normalize(Reward|Observation)", envs)
    return f" under the defaults of {spec.defaults_of}" if differs else ""


def trains_as_released(stored: TrialRecord, on_gpu: bool, imports: Collection[str]) -> bool:
    """Whether one earlier release ran it, unedited, and gave what this one gives.

    `imports` are the modules that the user's files behind it import.
    """
    trial, ran = stored.trial, stored.versions
    if _RELEASED.get(" ".join(ran.get("qsweep", ()))) != ran.get("source", []):
        return False
    if "encoder" in (own := trial.resolved):  # 0.4.0 rounds these otherwise.
        has_part = any(map(own.get, ("losses", "target", "temperature", "munchausen")))
        if on_gpu or has_part or "transition_loss_weight" in own:  # The last is DeepMDP's.
            return False
    # A user's agent or script may build ours with any of those.
    if trial.algorithm not in AGENTS and any(map(_OUR_NETWORKS.match, imports)):
        return False
    if "source" in ran or trial.algorithm == SCRIPT:
        return True
    # 0.3.0 seeded RLlib's replay, and drew the first state of a user's encoder otherwise.
    return trial.algorithm in AGENTS and ":" not in str(own.get("encoder"))


def reads_alike(env: EnvSpec, masked: bool) -> bool:
    """Whether `defaults_of` makes no difference to an agent on this env."""
    each = [env.model_copy(update={"conventions": own}) for own in CONVENTIONS.values()]
    try:
        if not is_stock(env):
            return False
    except InputError:  # An agent may bring its own simulator.
        return False
    if game_of(env.registration()):
        return len({read.atari_arguments()["protocol"] for read in each}) == 1
    return not any(evaluation_rules(read, Evaluation(), masked).cuts_short for read in each)
