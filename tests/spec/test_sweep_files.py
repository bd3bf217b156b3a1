"""Sweep files as people type and save them."""

import json
import os
import subprocess
import sys

import jsonschema
import numpy as np
import pytest
from harness import ROOT, qsweep
from stored import forget_modules

from qsweep.cli.prepare import init
from qsweep.spec.file.document import read_document
from qsweep.spec.file.schema import sweep_schema
from qsweep.spec.planning.plan import plan_sweep
from qsweep_algos import InputError

CLEAN = """\
algorithm: TabularQ
env: FrozenLake-v1
seeds: 3
steps: 1000
objective: q_error
config:
  gamma: 0.9
  step_size: 0.0001
"""
SCHEMA = json.loads((ROOT / "docs/sweep.schema.json").read_text())
SHIPPED = sorted((ROOT / "tune_configs").glob("*.yaml"))


@pytest.fixture
def plan(tmp_path):
    def plan(text, *overrides, encoding="utf-8"):
        path = tmp_path / "a folder" / "sweep.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return plan_sweep(path, overrides)

    return plan


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("0.0001", "1e-4").replace("1000", "1e3"),
        CLEAN.replace("1000", "1_000"),
        CLEAN.replace("0.9", '"0.9"').replace("seeds: 3", "seeds: '3'  # 三\u3000つ"),
        "\ufeff# 学習率の探索\r\n" + CLEAN.replace("\n", "\r\n"),
        "---\n" + CLEAN + "search:\n...\n",
        CLEAN.replace("step_size", "lr"),
        CLEAN.replace("seeds: 3", "seeds: [0, 1, 2]"),
        CLEAN.replace("0.0001", "{kind: constant, value: 1E-4}"),
    ],
)
def test_spellings_of_the_same_sweep_give_the_same_trials(plan, text):
    assert [t.id for t in plan(text).trials] == [t.id for t in plan(CLEAN).trials]
    assert plan(text).spec.steps == 1000


def test_set_reads_values_as_the_file_would(plan):
    changed = plan(CLEAN, "steps=100_000", "config.step_size=1e-2", "env.is_slippery=false")
    assert changed.spec.steps == 100_000
    assert changed.trials[0].resolved["step_size"]["value"] == 0.01
    assert changed.spec.env[0].args == {"is_slippery": False}


def test_a_name_that_looks_like_a_number_or_a_date_stays_text(plan):
    assert plan(CLEAN + "name: 2026-01-31").spec.name == "2026-01-31"
    assert plan(CLEAN + "name: 1.10").spec.name == "1.10"
    assert plan(CLEAN, "name=007").spec.name == "007"


def test_a_file_without_a_name_gives_its_own_or_is_told_to_add_one(plan, tmp_path):
    assert plan(CLEAN + "name:").spec.name == "sweep"
    (copy := tmp_path / "sweep (copy 2).yaml").write_text(CLEAN)
    with pytest.raises(InputError, match=r"named after its file.*Add a line such as `name: "):
        plan_sweep(copy)
    assert plan_sweep(copy, ["name=second"]).spec.name == "second"


def test_a_dict_may_hold_numpy_values():
    config = {"step_size": {"grid_search": np.array([0.1, 0.2])}}
    sweep = {"name": "a", "algorithm": "TabularQ", "env": "Taxi-v3", "steps": np.int64(9)}
    assert len(plan_sweep({**sweep, "config": config}).trials) == 2


GRID = "\n  epsilon: {grid_search: [0.1, 0.2]}\n"
LAKE = "{id: FrozenLake-v1, is_slippery: %s}"
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 10)}]\n" for i in range(1, 10)
)
HUGE = "".join(f"  k{i}: {{grid_search: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}}\n" for i in range(9))


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("1000", "1.5", 4, "whole number"),
        ("1000", "1,000", 4, "not a number"),
        ("1000", "true", 4, "expected a number"),
        ("seeds: 3", "seeds: 3\nseeds: 4", 4, "given twice, first on line 3"),
        ("seeds: 3", "seeds: [1, 1]", 3, "listed twice"),
        ("seeds: 3", "seed: 3", 3, "Did you mean 'seeds'"),
        ("gamma", "gama", 7, "Did you mean 'gamma'"),
        ("q_error", "q_eror", 5, "Did you mean 'q_error'"),
        ("0.9", "1", 7, "gamma"),
        ("0.9", ".nan", 7, "finite"),
        ("0.9", "[0.9, 0.8]", 7, "grid_search"),
        ("0.9", "{grid_serch: [0.9]}", 7, "Did you mean 'grid_search'"),
        ("0.9", "tune.uniform(0.5, 0.9)", 7, "write a domain as"),
        ("0.9", "{uniform: [0.5, 0.9]}", 7, "method: random"),
        ("0.9", "{loguniform: [0, 0.9]}", 7, "positive ends"),
        ("0.0001", "{kind: polynomal, power: 1}", 8, "Did you mean 'polynomial'"),
        ("0.0001", "{kind: polynomial, powr: 1}", 8, "Did you mean 'power'"),
        ("0.0001", "{kind: polynomial, power: 0,8}", 8, "decimals with a point"),
        ("0.0001", "{kind:polynomial}", 8, "space after the colon"),
        ("0.0001", "\n    grid_search:\n      - 0.1\n      - 7", 11, "between 0 and 1"),
        ("  gamma", "\u00a0\u00a0gamma", 7, "non-breaking"),
        ("q_error", "“q_error”", 5, "curly quotes"),
        ("algorithm", "```yaml\nalgorithm", 1, "remove the ```"),
        ("  gamma", "\tgamma", 7, "not tabs"),
        ("gamma: 0.9", "seed: {grid_search: [1, 2]}", 7, "`seeds: 5` at the top level"),
        ("gamma: 0.9", "num_env_runners: 2", 7, "resources"),
        ("gamma: 0.9", "lr: 0.1", 7, "another name for `step_size`"),
        ("TabularQ", "TabularQQ", 1, "Did you mean 'TabularQ'"),
        ("TabularQ", "nowhere:Thing", 1, "cannot import"),
        ("TabularQ", "json:JSONDecoder", 1, "neither"),
        ("FrozenLake-v1", "ALE/Pnog-v5", 2, "Did you mean 'ALE/Pong-v5'"),
        ("FrozenLake-v1", "\n  - Taxi-v3\n  - CartPole-v1", 4, "CartPole"),
        ("FrozenLake-v1", "{id: FrozenLake-v1, is_slippery: no}", 2, "Write false"),
        ("FrozenLake-v1", "[Taxi-v3, Blackjack-v1]", 5, "does not exist for every env"),
        ("TabularQ\nenv: FrozenLake-v1", "DeepQ\nenv: Pendulum-v1", 2, "Pendulum"),
        ("seeds: 3", "name: ../x", 3, "letters, digits"),
        ("seeds: 3", "name: <script>", 3, "letters, digits"),
        ("config:\n", "config:\n" + HUGE, 6, "limit of 20,000"),
        ("seeds: 3", BOMB, 3, "limit of 100,000"),
        ("seeds: 3", "seeds: &a [*a]", 3, "limit of 32"),
        ("seeds: 3", "seeds: !!python/object/apply:os.getpid []", 3, "not valid YAML"),
        ("seeds: 3", "search: optuna", 3, "needs `samples`"),
        ("FrozenLake-v1", "[Taxi-v3, FrozenLake-v1]\nscheduler: asha", 3, "different envs"),
        ("seeds: 3", "seeds_per_trial: 1\nscheduler: pbt", 4, "all of a configuration's seeds"),
        ("0.0001\n", "0.1" + GRID + "scheduler: pbt\nconfirm: {}", 11, "finds a schedule"),
        (
            "0.9\n  step_size: 0.0001\n",
            "{grid_search: [0.5, 0.9]}\nscheduler: pbt",
            7,
            "a schedule",
        ),
        ("0.0001\n", "{uniform: [0.1, 2]}\nsearch: {method: optuna, samples: 9}", 8, "reaches 2"),
        ("q_error", "{metric: q_error, normalise: human}", 5, "Atari"),
        ("q_error", "{metric: q_error, normalise: hooman}", 5, "Did you mean 'human'"),
        ("q_error", "{metric: q_error, normalise: {Taxi-v3: [0, 1]}}", 5, "no entry for Frozen"),
        ("q_error", "{metric: q_error, normalise: {FrozenLake-v1: [1, 1]}}", 5, "must differ"),
        ("q_error", "{metric: q_error, normalise: {FrozenLake-v1: [1]}}", 5, "two numbers"),
        ("q_error", "{metric: q_error, normalise: {FrozenLake-v1(x=1): [0, 1]}}", 5, "no env is"),
        ("FrozenLake-v1", LAKE % "{choice: [true, false]}", 2, "never something to optimise"),
        ("FrozenLake-v1", LAKE % "[true, false]", 2, "for an env of each"),
        ("FrozenLake-v1", LAKE % "{grid_serch: [true, false]}", 2, "write `grid_search`"),
        ("FrozenLake-v1", LAKE % "{grid_search: [yes, no]}", 2, "Write true"),
        ("FrozenLake-v1", LAKE % "{grid_search: [true, true]}", 2, "listed twice"),
        ("FrozenLake-v1", f"\n  - {LAKE % '{grid_search: [true, false]}'}\n  - Txi-v3", 4, "Taxi"),
        ("seeds: 3", "until: {max_seeds: 64}", 3, "at least two configurations"),
        ("seeds: 3", "until: {max_seed: 64}", 3, "Did you mean 'max_seeds'"),
        ("seeds: 3", "until: {within: 1}", 3, "`max_seeds` is missing"),
        ("0.0001\n", "0.1" + GRID + "scheduler: pbt\nuntil: {max_seeds: 9}", 11, "a schedule"),
    ],
)
def test_bad_files_are_refused_with_the_line_and_the_cause(plan, old, new, line, cause):
    assert old in CLEAN
    with pytest.raises(InputError, match=f"sweep.yaml:{line}: ") as refusal:
        plan(CLEAN.replace(old, new))
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "overrides", "encoding", "cause"),
    [
        ("", (), "utf-8", "qsweep init"),
        (CLEAN, (), "utf-16", "Save it again as UTF-8"),
        (CLEAN + "#" * 300_000, (), "utf-8", "limit of 256 KiB"),
        (CLEAN + "# postgresql://me:hunter2@db/x", (), "utf-8", "password"),
        (CLEAN, ("steps",), "utf-8", "KEY=VALUE"),
        (CLEAN, ("config.gama=1",), "utf-8", "--set config.gama: "),
        (CLEAN, ("steps.x=1",), "utf-8", "no keys of its own"),
    ],
)
def test_other_bad_input_names_its_cause(plan, text, overrides, encoding, cause):
    with pytest.raises(InputError, match=cause):
        plan(text, *overrides, encoding=encoding)


@pytest.mark.parametrize("change", ["config.gama=0.9", "resources.cpu=4096"])
def test_a_refused_run_exits_2_with_one_message_and_starts_nothing(tmp_path, change):
    (tmp_path / "a.yaml").write_text(CLEAN)
    done = qsweep("run", "a.yaml", "--set", change, cwd=tmp_path)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert [path.name for path in tmp_path.iterdir()] == ["a.yaml"]


def test_init_then_check_prints_each_verdict_without_tune_or_torch(tmp_path):
    assert qsweep("init", cwd=tmp_path).stdout == "step_sizes.yaml\n"
    assert qsweep("init", cwd=tmp_path).returncode == 2
    script = (
        "import sys; from qsweep.cli import app\n"
        "app(['check', 'step_sizes.yaml'], standalone_mode=False)\n"
        "assert not {'ray.tune', 'torch', 'mlflow', 'scipy.spatial'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "step_size=rescaled_linear\n      converges: " in printed
    assert "step_size=0.1\n      noise floor: " in printed


def test_output_is_utf8_in_any_locale():
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "32 seeds ×" in qsweep("check", ROOT / "tune_configs/step_sizes.yaml", env=env).stdout


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_init_writes_every_example_whole_and_valid_also_by_the_schema(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    forget_modules(path.parent)
    init(path.stem)
    plan = plan_sweep(path.name)
    forget_modules(tmp_path)
    assert plan.trials or plan.spec.search.method == "optuna"
    assert plan.text.startswith("# ")
    jsonschema.validators.validator_for(SCHEMA)(SCHEMA).validate(plan.document)


def test_the_published_schema_is_current_and_finds_mistakes(tmp_path):
    assert sweep_schema() == SCHEMA, "run `make schema`"
    for old, new in [("gamma", "gama"), ("0.0001", "{kind: polynomial}"), ("seeds", "seed")]:
        (tmp_path / "a.yaml").write_text(CLEAN.replace(old, new))
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(read_document(tmp_path / "a.yaml", ()).data, SCHEMA)
