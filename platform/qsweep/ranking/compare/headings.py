"""Says which column of a score file is which, and asks where its headings do not."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from qsweep.ranking.text import wording
from qsweep_algos.errors import InputError, suggestion

OWN = ("method", "env", "seed", "score")
_USUAL = {
    "method": "method_name algorithm algo alg agent agent_name exp_name experiment experiment_name",
    "env": "env_id env_name environment environment_name game game_name task task_name",
    "seed": "random_seed run run_id run_number trial",
    "score": "",
    # The surest first. Frames, updates and episodes are other units, so the user must name those.
    "step": "steps env_step env_steps environment_steps global_step timestep timesteps "
    "total_steps total_timesteps",
    "metric": "metric_name",
}
# A score's heading has a noun. With any word but these, such as `train` or `best`, we ask.
_NOUNS = {"score", "return", "reward", "rew", "value"}
_PLAIN = {"mean", "average", "avg", "final", "total", "raw", "game", "eval", "evaluation", "test"}
_PLAIN |= {"episode", "episodic", "ep"}
_SPREADS = {"std", "stdev", "stddev", "stderr", "sd", "sem", "var", "ci"}


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def letters(name: str) -> str:
    """The same for `env_name`, `EnvName` and `Env name`."""
    return "".join(filter(str.isalnum, folded(name)))


def is_return(name: str) -> bool:
    return bool(_words(name) & _NOUNS) and _words(name) <= _NOUNS | _PLAIN


def is_normalised(name: str) -> bool:
    return any(re.fullmatch(r"norm(ed|ali[sz]ed)?|hns", word) for word in _words(name))


def _words(name: str) -> set[str]:
    words = re.findall(r"[^\W_]+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
    return {word[:-1] if word.endswith("s") and word[:-1] in _NOUNS else word for word in words}


@dataclass(frozen=True)
class Wanted:
    """The metric to compare, and the user's heading for each kind of column: "" for none."""

    metric: str
    columns: Mapping[str, str]

    def __post_init__(self) -> None:
        for kind, name in self.columns.items():
            if kind not in _USUAL:
                raise InputError(f"--columns has no kind {kind!r}. {suggestion(kind, _USUAL)}")
            if not isinstance(name, str) or (not name and kind in OWN[1:]):
                raise InputError(f"--columns needs a heading after {kind}=")

    def candidates(self, kind: str, headings: Sequence[str]) -> list[str]:
        """The headings that could be of this kind."""
        if (asked := self.columns.get(kind)) == "":
            return []
        if asked and (named := _like(asked, headings)):
            return named
        free = [each for each in headings if not _like(each, list(self.columns.values()))]
        if (own := _spelt(kind, free)) and (kind != "score" or has_own_headings(headings)):
            return own
        if kind == "score":
            return self._scores(free)
        usual = map(letters, [kind, *_USUAL[kind].split()])
        return [each for name in usual for each in free if letters(each) == name]

    def _scores(self, headings: Sequence[str]) -> list[str]:
        named = _spelt(self.metric, headings)
        if self.metric not in ("score", "return"):
            return named or _spelt("score", headings) + _spelt("value", headings)
        if (own := named or _spelt("score", headings)) and sum(map(is_return, headings)) == 1:
            return own
        hinted = [each for each in headings if _words(each) & _NOUNS or is_normalised(each)]
        return [each for each in hinted if not _words(each) & _SPREADS]

    def places(self, headings: Sequence[str], where: str) -> dict[str, int]:
        """The index of each kind of column that the file has."""
        places = {}
        for kind in _USUAL:
            found = self.candidates(kind, headings)[: 1 if kind == "step" else None]
            if not found and kind in OWN[1:]:
                raise InputError(
                    f"{where}: the header has no column named {self.columns.get(kind, kind)}. "
                    f"It has {_quoted(headings) or 'no headings'}. If one of them is the {kind}, "
                    f"say so with --columns {kind}=NAME."
                )
            if len(found) > 1 and len(_spelt(found[0], found)) > 1:
                raise InputError(f"{where}: two columns are named {folded(found[0])}")
            if len(found) > 1 or (kind == "score" and not self._is_sure(found[0])):
                each = "each of " * (len(found) > 1)
                raise InputError(
                    f"{where}: {each}{_quoted(found)} could be the {kind}. "
                    f"Name the one that is with --columns {kind}=NAME."
                )
            if found:
                places[kind] = headings.index(found[0])
        return places

    def _is_sure(self, score: str) -> bool:
        return is_return(score) or bool(_like(score, [self.metric, self.columns.get("score", "")]))

    def among(self, metrics: Sequence[str], where: str) -> str:
        """The one to read of the names in a `metric` column."""
        if named := _like(self.columns.get("score", ""), metrics) or _like(self.metric, metrics):
            return named[0]
        if self.metric != "score":
            raise InputError(
                f"{where} has no metric {self.metric!r}, only {_quoted(metrics)}. Choose one with "
                f"--metric NAME, or say which is its {self.metric} with --columns score=NAME."
            )
        if len(metrics) > 1 or not is_return(metrics[0]):
            raise InputError(f"{where} holds {_quoted(metrics)}. Choose one with --metric NAME.")
        return metrics[0]

    def refuse_unknown(self, names: Sequence[str]) -> None:
        """A heading may be meant for some of the files, but not for none."""
        for name in self.columns.values():
            if name and not _like(name, names):
                hint = suggestion(name, dict.fromkeys(filter(None, names)))
                raise InputError(f"--columns: no score file has a column {name!r}. {hint}".strip())


def has_own_headings(headings: Sequence[str]) -> bool:
    return all(_spelt(kind, headings) for kind in OWN)


def _spelt(name: str, among: Sequence[str]) -> list[str]:
    return [each for each in among if each and folded(each) == folded(name)]


def _like(name: str, among: Sequence[str]) -> list[str]:
    alike = [each for each in among if letters(each) == letters(name) != ""]
    return _spelt(name, among) or alike


def _quoted(names: Sequence[str]) -> str:
    return wording.some_of([f"{name!r:.60}" for name in names if name], 12)
