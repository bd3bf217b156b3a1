"""Ordinary situations in which the worse contender looks better. None may name it the winner."""

import json
import math
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from records import STEPS, record, scored, trial
from simulated import grid, noisy, run

import qsweep
from qsweep.ranking.compare.comparison import compare, comparison_of
from qsweep.ranking.leaderboard import leaderboard
from qsweep.ranking.verdict.foresight import notes_before_training
from qsweep.report.best import best_sweep_file
from qsweep.report.sections import report_page
from qsweep.report.terminal import print_board
from qsweep.spec.planning.plan import plan_sweep
from qsweep.stats import racing
from qsweep.stats.samples import Sample

NAN = math.nan
AUC = {"metric": "return", "mode": "max", "summary": "auc"}
TWO_ENVS = ["FrozenLake-v1", "Taxi-v3"]


def around(level, seeds=20, sd=3.0, stream=0):
    return np.random.default_rng([stream, int(abs(level) * 10)]).normal(level, sd, seeds)


def kinds(board):
    answer = board.status_json()
    if answer["reasons"]:
        assert (answer["outcome"], answer["winner"], answer["bound"]) == ("undecided", None, None)
        assert all(reason["text"] in board.sentence for reason in answer["reasons"])
        assert not any(row.mark == "winner" for row in board.rows)
    return [reason["kind"] for reason in answer["reasons"]]


def beside(*records, files=()):
    return comparison_of(records, files, records[0].spec.objective, everyone=False)


@pytest.mark.parametrize("others", [{}, {"Low": around(20)}, {"Awful": around(-1e5)}])
def test_one_diverged_seed_does_not_hand_the_win_to_a_worse_rival(others):
    sweep = scored(Best=[NAN, *around(500, 19)], Mid=around(100), **others)
    board = leaderboard(sweep)
    assert kinds(board) == ["diverged"] and "it scores 476" in board.sentence
    assert kinds(beside(sweep, record([trial("c0", around(300))], name="other"))) == ["diverged"]


@pytest.mark.parametrize("others", [0, 30])
@pytest.mark.parametrize("bad", [[NAN, *around(20, 4)], [NAN] * 5])
def test_a_diverged_rival_that_is_worse_is_out_however_many_stand_beside_it(bad, others):
    more = {f"c{i}": around(5, 5, stream=i) for i in range(others)}
    assert leaderboard(scored(Bad=bad, Good=around(100, 5), **more)).winner == "Good"


def test_a_method_is_not_beaten_through_its_lesser_configuration(tmp_path):
    def score(trial, seed):
        return NAN if (trial.config["initial_q"], seed) == (500, 0) else noisy(trial, seed)

    methods = {"Theirs": {"config": grid(10, 500)}, "Mine": {"config": {"initial_q": 200}}}
    assert kinds(leaderboard(run(tmp_path / "a", score, methods=methods))) == ["diverged"]
    raced = leaderboard(run(tmp_path / "b", score, methods=methods, until={"max_seeds": 640}))
    assert kinds(raced) == ["diverged"] and raced.race.rounds[-1].seeds <= 20
    methods["Mine"]["config"]["initial_q"], methods["Theirs"]["config"] = 1, grid(300, 500)
    own = leaderboard(run(tmp_path / "c", score, methods=methods, until={"max_seeds": 640}))
    assert own.status_json()["winner"] == "Theirs"


def test_a_race_gathers_the_evidence_against_one_that_diverged_in_the_search(tmp_path):
    def score(trial, seed):
        return NAN if (trial.config_id, seed) == ("c000", 0) else noisy(trial, seed)

    assert kinds(leaderboard(run(tmp_path, score, config=grid(80, 100)))) == ["diverged"]
    record = run(tmp_path, score, config=grid(80, 100), until={"max_seeds": 80})
    assert leaderboard(record).winner == "c001"


def test_a_nan_after_a_value_is_divergence():
    turned = np.where(np.c_[[0, 1, 1, 1]], NAN, around(120))
    trials = [trial("X", turned, nan_is_diverged=False), trial("Y", around(100))]
    board = leaderboard(record(trials, objective=AUC))
    assert [row.mark for row in board.rows] == ["winner", "diverged"] and board.winner == "Y"


def test_a_failed_rival_blocks_a_winner_and_a_race(tmp_path):
    def score(trial, seed):
        return None if trial.config_id == "c002" else noisy(trial, seed)

    record = run(tmp_path, score, config=grid(0, 50, 500), until={"max_seeds": 20})
    assert kinds(leaderboard(record)) == ["failed"] and len(record.trials) == 3
    other = replace(record, spec=record.spec.model_copy(update={"name": "other"}))
    assert "failed" in kinds(beside(record, other))


def test_a_rival_without_a_value_blocks_a_winner():
    endless = trial("X", [NAN] * 20, nan_is_diverged=False)
    board = leaderboard(record([endless, trial("Y", around(100)), trial("Z", around(5))]))
    assert kinds(board) == ["no value"]


def learning(steps, seeds=200, stream=0, pace=1):
    return 500 * (1 - np.exp(-pace * np.c_[steps] / 30_000)) + around(0, seeds, stream=stream)


def sweep_of(name, steps, objective=AUC, **curve):
    one = trial("c0", learning(steps, **curve), steps=steps)
    return record([one], name=name, steps=steps, objective=objective)


LINEAR = np.linspace(5_000, 100_000, 20).astype(int)


def test_one_curve_under_two_spacings_is_a_tie():
    log = np.geomspace(10, 100_000, 20).round().astype(int)
    board = beside(sweep_of("linear", LINEAR), sweep_of("log", log, stream=1))
    assert (board.winner, kinds(board)) == (None, [])
    assert abs(board.frame.gap[1]) < 1 and "steps 5,000 to 100,000" in board.explanation[0]
    assert beside(sweep_of("linear", LINEAR), sweep_of("log", log, pace=2)).winner == "log"


def test_curves_that_are_too_coarse_to_align_have_no_verdict():
    thirds, halves = [33_000, 66_000, 100_000], [50_000, 100_000]
    assert kinds(beside(sweep_of("a", thirds), sweep_of("b", halves, pace=0.9))) == ["steps"]


@pytest.fixture
def file(tmp_path):
    def file(steps, curves, with_steps=True):
        header = "method,env,seed,score" + ",step" * with_steps
        rows = [
            f"theirs,E-v0,{seed},{x}" + f",{step}" * with_steps
            for step, row in zip(steps, curves, strict=True)
            for seed, x in enumerate(row)
        ]
        (tmp_path / "theirs.csv").write_text("\n".join([header, *rows]))
        return [tmp_path / "theirs.csv"]

    return file


@pytest.mark.parametrize("with_steps", [True, False])
def test_final_scores_are_not_set_against_areas(file, with_steps):
    finals = file([100_000], learning([100_000], pace=0.6), with_steps)
    board = beside(sweep_of("ours", LINEAR), files=finals)
    assert kinds(board) == ["steps"] and "for want of a curve from theirs" in board.sentence
    assert board.frame.gap.isna().all()


def test_a_curve_that_starts_halfway_does_not_decide_which_steps_count(file):
    late = np.arange(50_000, 100_001, 1_000)
    board = beside(sweep_of("ours", LINEAR), files=file(late, learning(late, pace=0.6)))
    assert kinds(board) == ["steps"] and "for want of a curve from theirs" in board.sentence


def test_a_dense_curve_is_read_at_the_sweeps_steps(file):
    dense = np.arange(100, 100_001, 100)
    board = beside(sweep_of("ours", LINEAR), files=file(dense, learning(dense, pace=0.6)))
    assert board.winner == "ours" and "steps 5,000 to 100,000" in board.explanation[0]
    exact = 500 * (1 - 50 / 95 * (math.exp(-5 / 50) - math.exp(-100 / 50)))
    assert board.frame.score[1] == pytest.approx(exact, abs=0.5)


@pytest.mark.parametrize("cells", [("1M", "1M", "100k"), ("1000000", "", "1000")])
def test_a_step_that_cannot_be_read_is_refused_where_budgets_could_differ(tmp_path, cells):
    rows = map(",".join, zip(["A,E,0,9", "A,E,1,8", "B,E,0,1"], cells, strict=True))
    (path := tmp_path / "a.csv").write_text("\n".join(["method,env,seed,score,step", *rows]))
    with pytest.raises(qsweep.InputError, match=r"a.csv:[23]: the step '(1M)?' is not a whole"):
        compare(path)


def test_negative_scores_and_errors_have_a_floor_too(file):
    ours = record([trial("c0", around(-110, 5))])
    assert beside(ours, files=file([400], [around(-90, 5)])).winner is None
    start = np.c_[[10, 5, 0, 0]]
    errors = [
        trial(n, start + around(x, 10, 0.01), metric="q_error") for n, x in (("A", 0.1), ("B", 0.5))
    ]
    board = leaderboard(record(errors, objective={"metric": "q_error", "mode": "min"}))
    assert board.winner is None and "in a typical run" in board.sentence


def test_a_run_that_stops_a_little_short_sets_the_step_for_all(file):
    steps, final = np.arange(1_000, 97_001, 1_000), {"metric": "return", "mode": "max"}
    ours = sweep_of("ours", LINEAR, final, pace=0.1)
    board = beside(ours, files=file(steps, learning(steps, pace=0.1)))
    assert board.frame.gap[1] < 0.1 and "after 97,000 steps" in board.explanation[0]


def test_a_curve_that_begins_late_is_not_filled_back_to_win():
    late = np.where(np.c_[[1, 1, 1, 0]], NAN, around(400))
    rising = np.c_[[50, 100, 200, 500]] + around(0)
    trials = [trial("X", late, nan_is_diverged=False), trial("Y", rising)]
    assert kinds(leaderboard(record(trials, objective=AUC))) == ["steps"]


def script_beside_ours(metrics, **options):
    settings = {"command": ["python", "dqn.py"], "metrics": {"return": "r"}}
    trials = [
        trial("c0", around(500), method="Ours"),
        trial("c1", around(100), method="Theirs", resolved=settings, **options),
    ]
    return record(trials, methods={"Ours": {}, "Theirs": settings | {"metrics": metrics}})


@pytest.mark.parametrize(
    ("theirs", "is_alike"),
    [
        ("charts/episodic_return", False),
        ("eval/mean_reward", False),
        ({"tag": "r", "episodes": "training"}, False),
        ({"tag": "r", "episodes": "evaluation"}, True),
    ],
)
def test_a_scripts_returns_meet_ours_only_if_it_says_that_they_are_evaluations(theirs, is_alike):
    board = leaderboard(script_beside_ours({"return": theirs}))
    assert (board.winner, kinds(board)) == (("c0", []) if is_alike else (None, ["measure"]))
    assert is_alike or "episodes: evaluation" in board.sentence


def test_a_script_that_stopped_early_has_no_final_value():
    note = "the script's last 'r' within 400 steps is from step 200, and the later points repeat it"
    sweep = script_beside_ours({"return": {"tag": "r", "episodes": "evaluation"}}, notes=[note])
    assert kinds(leaderboard(sweep)) == ["steps"]


def test_sweeps_that_evaluate_by_other_rules_have_no_verdict():
    noisy_play = record([trial("c0", around(100))], name="b", evaluation={"epsilon": 0.3})
    assert kinds(beside(record([trial("c0", around(500))]), noisy_play)) == ["measure"]


def on_two_envs(levels, sd=3.0, seeds=40, **keys):
    trials = [
        trial(name, around(level, seeds, sd, ord(name[0])), env=env)
        for name, row in levels.items()
        for env, level in zip(("E-v0", "F-v0"), row, strict=True)
    ]
    return record(trials, **keys)


SPLIT = {"A": (500, -130), "B": (400, -90), "C": (20, -135)}


@pytest.mark.parametrize("seeds", [5, 40])
@pytest.mark.parametrize(
    ("levels", "sd"),
    [(SPLIT, 3), (SPLIT | {"D": (20, -500)}, 3), ({"A": (438, -100.1), "B": (100, -100)}, 0.001)],
)
def test_where_the_envs_disagree_the_table_that_is_printed_settles_it(levels, sd, seeds):
    board = leaderboard(on_two_envs(levels, sd, seeds))
    assert kinds(board) == ["scale"] and "the envs disagree" in board.sentence
    table = json.loads(re.search(r"`normalise: (.*)`", board.sentence)[1])
    objective = {"metric": "return", "mode": "max", "normalise": table}
    pasted = leaderboard(on_two_envs(levels, sd, seeds, objective=objective))
    assert kinds(pasted) == []
    assert pasted.frame.score.tolist() == pytest.approx(board.frame.score.tolist(), abs=0.002)


def test_an_env_on_which_every_run_scores_the_same_is_left_out_and_named():
    trials = [trial(name, [-500] * 20, env="F-v0") for name in "AB"]
    board = leaderboard(record([trial("A", around(500)), trial("B", around(100)), *trials]))
    assert board.winner == "A" and board.frame.score.tolist() == pytest.approx([1, 0], abs=0.02)
    assert "Left out, as every run there has the same score: F-v0" in board.explanation[1]


levels = st.tuples(st.integers(0, 10), st.integers(0, 10))


@given(st.lists(levels, min_size=2, max_size=3), levels, st.sampled_from([5, 30, 200]))
def test_a_contender_that_is_behind_on_every_env_never_changes_who_wins(field, behind, seeds):
    field = {name: (100 * e, 10 * f) for name, (e, f) in zip("ABC", field, strict=False)}
    last = np.min(list(field.values()), axis=0) - 5 - np.square(behind) * (1, 10)
    without, with_it = (
        leaderboard(on_two_envs(each, 1, seeds)).winner for each in (field, field | {"D": last})
    )
    assert with_it in (without, None)
    assert without is None or (np.array(list(field.values())) <= field[without]).all()


def test_a_race_ends_where_the_envs_disagree_and_stands_once_its_table_is_pasted(tmp_path):
    def score(trial, seed):
        level = {"FrozenLake-v1": (100, 500, 0), "Taxi-v3": (-90, -100, -140)}[trial.env.id]
        return level[int(trial.config_id[1:])] + noisy(trial, seed)

    keys = {"env": TWO_ENVS, "config": grid(0, 1e-9, 2e-9), "until": {"max_seeds": 640}}
    board = leaderboard(run(tmp_path, score, **keys))
    assert kinds(board) == ["scale"] and len(board.race.rounds) == 1
    table = json.loads(re.search(r"`normalise: (.*)`", board.sentence)[1])
    board = leaderboard(run(tmp_path, score, **keys, objective={"normalise": table}))
    assert (board.winner, board.race.number) == ("c001", 1)
    table["Taxi-v3"] = [-100, -99]
    board = leaderboard(run(tmp_path, score, **keys, objective={"normalise": table}))
    assert board.race.number == 2 and board.best == "c000"


def test_compare_takes_a_table(tmp_path):
    rows = [
        f"{name},{env},{seed},{x}"
        for name, row in SPLIT.items()
        for env, level in zip("EF", row, strict=True)
        for seed, x in enumerate(around(level, 40))
    ]
    (path := tmp_path / "a.csv").write_text("\n".join(["method,env,seed,score", *rows]))
    assert kinds(compare(path)) == ["scale"]
    assert compare(path, normalise={"E": [0, 500], "F": [-500, 0]}).winner == "A"
    assert compare(path, normalise={"E": [0, 5000], "F": [-500, 0]}).winner == "B"


RISING = np.c_[[10, 50, 200, 268.0]]


def test_seeds_with_identical_curves_are_one_seed(file):
    board = leaderboard(scored(A=np.tile(RISING, 20), B=np.tile(RISING / 9, 20)))
    assert kinds(board) == ["seeds"] and board.frame.score_low.isna().all()
    ours = record([trial("c0", around(5))])
    assert kinds(beside(ours, files=file(STEPS, np.tile(RISING, 20)))) == ["seeds"]


def test_copies_of_a_few_seeds_count_as_those_few():
    few = {"A": RISING + around(0, 4), "B": RISING / 2 + around(0, 4, stream=1)}
    once = leaderboard(scored(**few)).frame
    often = leaderboard(scored(**{name: np.tile(x, 10) for name, x in few.items()})).frame
    for column in ("score", "score_low", "gap", "gap_low"):
        assert often[column].tolist() == pytest.approx(once[column].tolist(), nan_ok=True)


def test_runs_that_fail_alike_keep_their_weight():
    board = leaderboard(scored(A=[*[0] * 20, *around(500)], B=around(400, 40)))
    assert board.frame.score.tolist() == pytest.approx([400, 250], abs=2)
    assert board.best == "B" and board.rows[1].standing.contender.repeats == 1


def test_an_unfinished_sweep_calls_nothing_the_best(capsys):
    trials = [
        trial(f"c{i}", around(100 * i), env=env, swept={"a": i})
        if i < 3
        else trial(f"c{i}", [0], env=env, swept={"a": i}, steps=[], status="pending")
        for i in range(6)
        for env in ("E-v0", "F-v0")
    ]
    sweep = record(trials, status="interrupted")
    board = leaderboard(sweep)
    print_board(board)
    shown = capsys.readouterr().out + report_page(sweep).html()
    assert kinds(board) == ["unfinished"] and "so far" in best_sweep_file(sweep).splitlines()[0]
    assert not re.search("Best mean on|Best configuration|of the variation", shown)


def test_a_race_that_stopped_without_the_guard_is_undecided_and_goes_on(tmp_path, monkeypatch):
    keys = {"config": grid(450, 500, 10), "until": {"max_seeds": 80}}
    with monkeypatch.context() as then:
        then.setattr(Sample, "_shortfall", lambda *_: 0)
        record = run(tmp_path, **keys)
        assert "wins the race on 5 fresh seeds" in leaderboard(record).sentence
    assert record.status == "finished" and kinds(leaderboard(record)) == ["unfinished"]
    board = leaderboard(run(tmp_path, **keys))
    assert (board.winner, board.race.number) == ("c001", 1)
    assert board.race.rounds[-1].seeds == 8 * racing.FIRST_SEEDS


def test_the_search_and_the_race_use_one_aggregate(tmp_path):
    def score(trial, seed):
        return -5000 if trial.config_id == "c001" and seed % 10 == 0 else noisy(trial, seed)

    keys = {"config": grid(450, 500), "seeds": 10, "until": {"max_seeds": 160}}
    board = leaderboard(run(tmp_path, score, **keys, objective={"aggregate": "iqm"}))
    assert board.winner == board.ranking.leader.contender.name == "c001"
    assert "wins the race" in board.sentence and "IQM return" in board.sentence
    assert board.frame.score[0] == pytest.approx(500, abs=1)
    board = leaderboard(run(tmp_path, score, **keys))
    assert (board.best, board.race.number) == ("c000", 2)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"objective": "q_error", "config": {"gamma": {"grid_search": [0.5, 0.9]}}}, "truths"),
        ({"methods": {"A": {}, "B": {"command": ["python", "-V"]}}}, "episodes: evaluation"),
        ({"env": TWO_ENVS, "config": grid(0, 1)}, "ahead on every env"),
        ({"config": grid(0, 1)}, None),
    ],
)
def test_what_the_gate_will_refuse_is_said_before_any_training(keys, words):
    sweep = {"name": "s", "algorithm": "TabularQ", "env": "FrozenLake-v1", "steps": 10}
    notes = notes_before_training(plan_sweep(sweep | keys))
    assert words in notes[-1] if words else notes == []


def crashing(trial, seed):
    return None if trial.config["initial_q"] == 900 else noisy(trial, seed)


def methods(**levels):
    return {name: {"config": {"initial_q": level}} for name, level in levels.items()}


@pytest.mark.parametrize(
    ("first", "then", "winner"),
    [
        ({"config": grid(0, 90, 900)}, {"config": grid(0, 90)}, "c001"),
        ({"methods": methods(A=0, B=90, C=900)}, {"methods": methods(A=0, B=90)}, "B"),
        ({"methods": methods(A=0, B=90, C=900)}, {"methods": methods(A=0, B=90, C=901)}, "C"),
    ],
)
def test_a_failed_rival_may_be_taken_out_or_given_other_settings(tmp_path, first, then, winner):
    assert kinds(leaderboard(run(tmp_path, crashing, **first))) == ["failed"]
    record = run(tmp_path, crashing, **then)
    assert (record.status, record.looks) == ("finished", 1)
    assert leaderboard(record).status_json()["winner"] == winner


@pytest.mark.parametrize(
    ("all_three", "two"),
    [
        ({"config": grid(0, 90, 900)}, {"config": grid(0, 90)}),
        ({"methods": methods(A=0, B=90, C=900)}, {"methods": methods(A=0, B=90)}),
    ],
)
def test_one_that_is_taken_out_keeps_its_rows_and_can_come_back(tmp_path, all_three, two):
    race = {"until": {"max_seeds": 20}}
    first = run(tmp_path, **all_three, **race)
    rows = qsweep.load("s", storage=tmp_path).results()
    board = leaderboard(run(tmp_path, **two, **race))
    assert (board.winner, len(board.rows), board.race.field) == ("c001", 2, 3)
    assert len(qsweep.load("s", storage=tmp_path).results().merge(rows)) == len(rows)
    back = run(tmp_path, most_trials=0, **all_three, **race)
    assert leaderboard(back).winner == "c002" and back.looks == 2
    assert {each.trial.id for each in first.trials} <= {
        e.trial.id for e in back.trials if e.is_settled
    }


def test_a_random_policys_return_is_stored_for_stock_envs_and_the_users_own(tmp_path):
    (tmp_path / "costly.py").write_text(
        "import gymnasium as gym\n"
        "class Costly(gym.Wrapper):\n"
        "    def step(self, action):\n"
        "        seen, reward, *rest = self.env.step(action)\n"
        "        return seen, 3 * reward, *rest\n"
    )
    own = {"id": "MountainCar-v0", "wrappers": [{"class": "costly:Costly"}]}
    sweep = {"name": "s", "algorithm": "DeepQ", "env": ["MountainCar-v0", own], "steps": 10}
    (tmp_path / "s.yaml").write_text(json.dumps(sweep))
    assert list(plan_sweep(tmp_path / "s.yaml").random_returns({}).values()) == [-200, -600]
    assert run(tmp_path, env="Taxi-v3").random_returns["Taxi-v3"] == pytest.approx(-780, abs=60)


def test_a_baseline_that_lost_its_replay_has_no_verdict():
    note = "resumed at step 9 from RLlib's own state, which leaves out the replay buffer and more"
    for algorithm, reasons in (("DQN", ["resumed"]), ("PPO", [])):
        trials = [
            trial("X", around(500)),
            trial("Y", around(100), algorithm=algorithm, notes=[note]),
        ]
        assert kinds(leaderboard(record(trials))) == reasons


@pytest.mark.parametrize(("level", "reasons"), [(500, ["diverged"]), (5, [])])
def test_one_that_asha_stopped_for_a_diverged_seed_is_not_thereby_beaten(level, reasons):
    early = {"steps": STEPS[:2], "status": "pruned"}
    trials = [trial("A", around(100)), trial("B", around(90), **early)]
    trials.append(trial("C", [NAN, *around(level, 19)], **early))
    board = leaderboard(record(trials, scheduler="asha"))
    assert (board.winner, kinds(board)) == (None, reasons)


@pytest.mark.parametrize(
    "keys",
    [
        {"methods": {"A": {"config": grid(500, 490)}} | methods(B=450), "until": {"max_seeds": 80}},
        {"config": grid(500, 100, 100.001, 100.002), "confirm": {"top": 2}},
    ],
)
def test_when_the_pick_diverges_on_fresh_seeds_its_runners_up_still_count(tmp_path, keys):
    def score(trial, seed):
        return NAN if trial.config_id == "c000" and trial.phase != "search" else noisy(trial, seed)

    assert kinds(leaderboard(run(tmp_path, score, **keys))) == ["selection"]


def test_an_env_that_was_level_in_the_search_counts_once_fresh_seeds_differ(tmp_path):
    def score(trial, seed):
        if trial.env.id == "FrozenLake-v1":
            return noisy(trial, seed)
        return 100 * (trial.config_id == "c000" and trial.phase == "race" and seed % 3 == 0)

    keys = {"env": TWO_ENVS, "objective": {"normalise": "range"}, "until": {"max_seeds": 20}}
    board = leaderboard(run(tmp_path, score, config=grid(0, 9), **keys))
    assert board.best == "c000" and "Left out" not in " ".join(board.explanation)


def test_a_race_makes_up_its_rounds_though_until_is_left_out(tmp_path):
    def broken(trial, seed):
        return None if trial.race and trial.config_id == "c002" else noisy(trial, seed)

    run(tmp_path, broken, config=grid(80, 100, 120), until={"max_seeds": 80})
    assert kinds(leaderboard(run(tmp_path, config=grid(80, 100, 120)))) == []


def test_compare_keeps_a_sweeps_race_and_its_scale(tmp_path):
    keys = {"methods": {"A": {"config": grid(0, 90)}} | methods(B=5), "until": {"max_seeds": 40}}
    run(tmp_path, **keys)
    assert "wins the race" in compare("s", storage=tmp_path, aggregate="mean").sentence
    by_iqm = compare("s", storage=tmp_path, aggregate="iqm")
    assert kinds(by_iqm) == [] and "on fresh seeds" in by_iqm.sentence
    raw = {"metric": "return", "mode": "max", "normalise": "none"}
    a, b = (on_two_envs({n: SPLIT[n]}, name=n, objective=raw) for n in "AB")
    auto = a.spec.objective.model_copy(update={"normalise": "auto"})
    assert comparison_of([a, b], [], auto, everyone=False).winner == "A"
