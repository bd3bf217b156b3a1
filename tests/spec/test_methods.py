"""Several methods in one file: what each runs, and where a mistake in one is pointed at."""

from collections import Counter

import pytest
import stored
from harness import ROOT

from qsweep.cli.plan_text import plan_lines
from qsweep.ranking.verdict.foresight import notes_before_training
from qsweep.spec.file.document import read_document
from qsweep.spec.planning.agent_arguments import agent_arguments
from qsweep.spec.planning.plan import plan_sweep
from qsweep.store.extension import point_of
from qsweep_algos import InputError

FILE = """\
env: FrozenLake-v1
steps: 1000
seeds: 3
algorithm: TabularQ
config:
  gamma: 0.9
  lr: {grid_search: [0.1, 0.5]}
methods:
  Plain:
  Soft:
    algorithm: SoftQ
    config:
      step_size: 0.3
      temperature: {grid_search: [0.1, 1, 2]}
  Theirs:
    command: [python, train.py, --env, "{env}", --seed, "{seed}", --lr, "{lr}", --n, 4]
    metrics: {return: charts/return}
"""


@pytest.fixture
def plan(tmp_path):
    def plan(text=FILE, *overrides):
        (tmp_path / "train.py").touch()
        (tmp_path / "s.yaml").write_text(text)
        return plan_sweep(tmp_path / "s.yaml", overrides)

    return plan


def test_each_method_has_the_shared_config_under_its_own(plan):
    planned = plan()
    found = {t.config_id: (t.method, t.algorithm, t.config) for t in planned.trials}
    soft = {"gamma": 0.9, "step_size": 0.3}
    assert found == {
        "c000": ("Plain", "TabularQ", {"gamma": 0.9, "step_size": 0.1}),
        "c001": ("Plain", "TabularQ", {"gamma": 0.9, "step_size": 0.5}),
        "c002": ("Soft", "SoftQ", soft | {"temperature": 0.1}),
        "c003": ("Soft", "SoftQ", soft | {"temperature": 1}),
        "c004": ("Soft", "SoftQ", soft | {"temperature": 2}),
        "c005": ("Theirs", "Script", {"lr": 0.1}),
        "c006": ("Theirs", "Script", {"lr": 0.5}),
    }
    assert planned.budgets == {"Plain": 2, "Soft": 3, "Theirs": 2}
    assert planned.trial_count == len(planned.trials) == 5 + 2 * 3
    assert "no place for the top-level `gamma`" in planned.trials[-1].notes[0]
    assert not planned.trials[0].notes


def test_a_script_has_one_seed_a_trial_in_every_phase_and_gets_its_values(plan, tmp_path):
    planned = plan()
    last = planned.trials[-1]
    trials = planned.trials_for(point_of(last), last.config_id, last.env, [7, 8], "confirm")
    assert [trial.seeds for trial in trials] == [(7,), (8,)]
    script = planned.methods["Theirs"].agent_type
    settings, task = agent_arguments(script, planned.spec, trials[1], tmp_path, {})
    assert settings.arguments(task, tmp_path)[1:] == [
        str(tmp_path / "train.py"),
        *("--env", "FrozenLake-v1", "--seed", "8", "--lr", "0.5", "--n", "4"),
    ]


def test_samples_are_for_each_method_which_draw_alike_and_one_without_domains_runs_once():
    sweep = {"name": "s", "algorithm": "TabularQ", "env": "FrozenLake-v1", "steps": 9}
    sweep |= {"search": {"method": "random", "samples": 4}}
    sweep |= {"config": {"step_size": {"uniform": [0.1, 1]}}}
    methods = {"A": {}, "B": {"config": {"gamma": 0.5}}, "C": {"config": {"step_size": 0.5}}}
    alone = [t.config["step_size"] for t in plan_sweep(sweep).trials]
    together = plan_sweep(sweep | {"methods": methods})
    assert [t.config["step_size"] for t in together.trials] == [*alone, *alone, 0.5]


@pytest.mark.parametrize("is_shared", [True, False])
def test_a_list_of_whole_configurations_combines_with_the_other_level(is_shared):
    wholes = {"grid_search": [{"gamma": 0.5, "epsilon": 1}, {"gamma": 0.9, "epsilon": 0.1}]}
    shared, own = (wholes, {"lr": 0.2}) if is_shared else ({"lr": 0.2, "gamma": 0.1}, wholes)
    sweep = {"name": "s", "algorithm": "TabularQ", "env": "FrozenLake-v1", "steps": 9}
    planned = plan_sweep(sweep | {"config": shared, "methods": {"A": {"config": own}}})
    assert [t.config for t in planned.trials] == [
        whole | {"step_size": 0.2} for whole in wholes["grid_search"]
    ]


WHOLES = "grid_search:\n        - {temperature: 1}\n        - {temperature: -1}"


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("0.5]", "\n    7]", 8, "method Plain: "),
        ("gamma: 0.9", "temperature: 1", 6, "top-level `config` is for every method"),
        ("step_size: 0.3", "stepsize: 0.3", 13, "method Soft: config.stepsize: unknown key"),
        ("step_size: 0.3", "lr: 7", 13, "between 0 and 1"),
        ("{grid_search: [0.1, 1, 2]}", "{uniform: [1, 2]}", 14, "a grid cannot cover"),
        ("step_size: 0.3\n      temperature: {grid_search: [0.1, 1, 2]}", WHOLES, 15, "Soft"),
        ("SoftQ", "SoftQQ", 11, "Did you mean 'SoftQ'"),
        ("    algorithm: SoftQ", "    algoritm: SoftQ", 11, "Did you mean 'algorithm'"),
        ("algorithm: TabularQ", "name: s", 9, "Plain needs an `algorithm` or a `command`"),
        ("  Plain:", "  Plain: DeepQ", 9, "takes `key: value` pairs"),
        ("  Plain:", "  Plain: {metrics: {return: r}}", 9, "what a `command` reports"),
        ("  Plain:", "  Plain: {steps: 5}", 8, "Plain cannot have its own `steps`"),
        ("algorithm: TabularQ", "algorithm: [TabularQ, SoftQ]", 4, "write `methods: "),
        ("  Plain:", "  c001:", 8, "configuration's id"),
        ("  Plain:", "  Soft:", 10, "given twice"),
        ('"{seed}"', "{seed}", 16, 'Write "{seed}"'),
        ('"{seed}"', '"{sead}"', 16, "Did you mean 'seed'"),
        ("train.py", "trian.py", 16, "no trian.py"),
        ("command: [", "command: python train.py #", 16, "write a list"),
        ("    command", "    algorithm: DeepQ\n    command", 15, "not both"),
        ("return}", "return}\n    config: {tau: 1}", 18, "would not reach the script"),
        ("seeds: 3", "objective: q_error", 3, "not among the `metrics` of the script of method"),
        ("seeds: 3", "scheduler: asha", 3, "pause a script"),
        ("seeds: 3", "scheduler: pbt", 3, "pause a script"),
        ("FrozenLake-v1", "CartPole-v1", 1, "method Plain: "),
    ],
)
def test_a_mistake_is_named_with_its_line(plan, old, new, line, cause):
    assert old in FILE
    with pytest.raises(InputError, match=f"s.yaml:{line}: ") as refusal:
        plan(FILE.replace(old, new))
    assert cause in str(refusal.value)


def test_a_script_that_is_not_told_the_env_cannot_run_on_several(plan):
    with pytest.raises(InputError, match=r's.yaml:16: .*give it "\{env\}"'):
        plan(FILE.replace('"{env}"', "x"), "env=[FrozenLake-v1, Taxi-v3]")


def test_folder_says_where_the_users_files_are(plan, tmp_path):
    here = plan()
    (moved := tmp_path / "runs" / "best.yaml").parent.mkdir()
    moved.write_text(FILE + "name: s\nfolder: ..")
    assert (plan_sweep(moved).trials, plan_sweep(moved).document) == (here.trials, here.document)
    assert plan(FILE + "folder: /on/another/machine").folder == tmp_path


def test_a_note_says_beforehand_when_the_methods_errors_are_to_different_fixed_points(plan):
    without_script = FILE.partition("  Theirs")[0]
    assert (
        "no winner can be named"
        in notes_before_training(plan(without_script, "objective=q_error"))[0]
    )
    assert not notes_before_training(plan(without_script, "objective=regret"))


def test_a_method_whose_name_promises_what_its_settings_do_not_is_noted(plan):
    assert plan(FILE.partition("  Soft:")[0] + "  SoftQ:").notes == [
        "the method SoftQ runs TabularQ. Is `algorithm: SoftQ` missing?",
        "the methods Plain and SoftQ have the same algorithm and settings",
    ]


def test_optunas_budget_is_no_more_than_its_space_holds(plan):
    text = FILE.partition("  Theirs")[0].replace("grid_search", "choice")
    changes = ["search={method: optuna, samples: 9}", "methods.Soft.config.lr={uniform: [0.1, 1]}"]
    planned = plan(text.replace("step_size: 0.3", ""), *changes, "scheduler=asha")
    assert planned.budgets == {"Plain": 2, "Soft": 9}
    assert "best 1/3 of each method's configurations at steps 112; 336" in str(
        [*plan_lines(planned)]
    )


def test_set_reaches_into_a_method(plan):
    assert plan(FILE, "methods.Plain.config.lr=0.2").budgets["Plain"] == 1
    with pytest.raises(InputError, match=r"--set methods\.Plain\.config\.lr: method Plain"):
        plan(FILE, "methods.Plain.config.lr=2")


def test_check_prints_the_methods_their_budgets_and_what_follows_the_search(plan):
    text = "\n".join(plan_lines(plan()))
    assert "Soft: SoftQ, 3 configurations\nc002  temperature=0.1" in text
    assert "each method's best runs on 3 fresh seeds" in text
    assert "budgets differ" in text
    text = "\n".join(plan_lines(plan(FILE, "until={max_seeds: 64, within: 0.1}")))
    assert "none is more than 0.1 better. At most 64 seeds each, 192 runs in all" in text


def test_the_shipped_example_runs_and_a_method_added_to_it_is_the_only_new_work(tmp_path):
    example = read_document(ROOT / "tune_configs/methods.yaml", ["steps=200", "seeds=2"]).data
    example |= {"name": "s", "evaluation": {"points": 2, "episodes": 1}}
    first = stored.run(tmp_path, **example)
    assert Counter((each.trial.method, each.trial.phase) for each in first.trials) == {
        ("Q-learning", "search"): 6,
        ("Soft Q", "search"): 6,
        ("Q-learning", "confirm"): 1,
        ("Soft Q", "confirm"): 1,
    }
    example["methods"]["Greedy"] = {"config": {"epsilon": 0, "step_size": 0.5}}
    second = stored.run(tmp_path, **example)
    assert {each.status for each in second.trials} == {"finished"}
    old, new = second.trials[:14], second.trials[14:]
    assert [each.times.tolist() for each in old] == [each.times.tolist() for each in first.trials]
    assert [(each.trial.method, each.trial.seeds) for each in new] == [
        ("Greedy", (0, 1)),
        ("Greedy", first.trials[-1].trial.seeds),
    ]
