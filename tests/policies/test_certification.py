"""The shipped DeepMDP sweeps, cut short and trained here, then read back from a real store."""

import json

import numpy as np
import pytest
from harness import ROOT
from stored import advance, resume, start
from typer.testing import CliRunner

from qsweep.cli import app
from qsweep.ranking.choice import choose_member
from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.figures.latent import latent_charts
from qsweep.spec.planning.agent_arguments import task_of
from qsweep.spec.planning.plan import plan_sweep
from qsweep_algos import InputError
from qsweep_algos.deep import DeepMDPAgent, DeepMDPSettings


def trained(storage, name, *overrides):
    """Trains every trial, and returns the stored sweep."""
    plan = plan_sweep(ROOT / "tune_configs" / name, ["name=s", "evaluation.points=1", *overrides])
    folder, number = start(storage, **plan.document)
    for index, trial in enumerate(folder.trials.values()):
        settings = DeepMDPSettings.from_config(trial.config)
        agent = DeepMDPAgent(settings, task_of(plan.spec, trial.env, trial.seeds))
        agent.train(plan.spec.steps)
        attempt, _ = resume(folder, number, index)
        attempt.add_row(plan.spec.steps, {k: v.tolist() for k, v in agent.evaluate().items()})
        attempt.flush(plan.spec.steps)
        attempt.checkpoint(plan.spec.steps, agent.get_state(), keep=1)
    return folder.read()


def certify(storage, *args):
    command = ["certify", "s", "--storage", str(storage), *args]
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def grid(storage):
    shorter = ["steps=2000", "config.step_size.steps=2000", "config.batch_size=32"]
    return trained(
        storage, "certificate.yaml", "seeds=1", "env.size=3", "env.cell_pixels=1", *shorter
    )


def test_only_the_model_with_a_transition_loss_is_certified(grid, storage):
    good = json.loads(certify(storage, "--config", "c001", "--json"))
    assert good["bounds"]["value_difference"]["status"] == "holds"
    assert good["bounds"]["suboptimality"]["bound"] < good["bounds"]["suboptimality"]["trivial"] / 2
    assert "snapping each predicted latent" in certify(storage, "--config", "c001")
    assert "vacuous" in certify(storage, "--config", "c000").splitlines()[-1]


@pytest.mark.parametrize(
    ("distance", "policy"), [("energy", "agent"), ("total_variation", "uniform")]
)
def test_other_distances_and_policies(grid, storage, distance, policy):
    found = json.loads(certify(storage, "--distance", distance, "--policy", policy, "--json"))
    assert (found["distance"], found["policy"]) == (distance, policy)
    bound = found["bounds"]["value_difference"]
    assert 0 < bound["true"] <= bound["bound"]


def test_choosing_what_is_not_there(grid):
    with pytest.raises(InputError, match="no checkpoint of 'c7'"):
        choose_member(grid, "c7", None, None)
    with pytest.raises(InputError, match=r"The seeds are \[0\]"):
        choose_member(grid, None, None, 4)
    with pytest.raises(InputError, match="not one env of this sweep"):
        choose_member(grid, None, "Taxi-v3", None)
    assert choose_member(grid, "c001", "qsweep/PixelGrid-v0", 0) == (grid.trials[1], 0)


def latent_maps(record):
    figures = [chart.figure(11) for chart in latent_charts(record, leaderboard(record))]
    return [image.get_array() for f in figures for axes in f.axes for image in axes.images]


def test_latent_distances_are_drawn_beside_the_metric(grid):
    maps = latent_maps(grid)
    assert [heat.shape for heat in maps] == [(24, 24)] * 4
    assert np.count_nonzero(maps[1] == 0) == 8 * 3 * 3  # The colours of a cell are bisimilar.


def test_the_donut_is_learnt_with_a_light_transition_loss_and_collapses_with_a_heavy_one(tmp_path):
    weights = "config.transition_loss_weight={grid_search: [0.01, 1]}"
    record = trained(tmp_path, "donut_collapse.yaml", "seeds=1", "steps=4500", weights)
    light, heavy = ({k: v.item() for k, v in trial.values.items()} for trial in record.trials)
    assert light["position_r2"] > 0.8
    assert light["reward_error"] < 0.06 < 0.11 < heavy["reward_error"]
    assert (light["collapsed"], heavy["collapsed"]) == (0, 1)
    assert [heat.shape for heat in latent_maps(record)] == [(32, 32)] * 4
    with pytest.raises(InputError, match="needs an env such as qsweep/DonutGrid-v0"):
        certify(tmp_path)


def test_with_methods_the_latent_space_of_each_ones_best_is_drawn(tmp_path):
    many = "{config: {transition_loss_weight: {grid_search: [0, 0.01, 0.1, 1]}}}"
    methods = f"methods={{A: {many}, B: {many}}}"
    record = trained(tmp_path, "donut_penalty.yaml", "seeds=1", "steps=100", methods)
    board = leaderboard(record)
    drawn = [chart.caption.split(" of ")[-1].split()[:2] for chart in latent_charts(record, board)]
    scores = {t.trial.config_id: t.values["position_r2"].item() for t in record.trials}
    assert sorted(method for _, method in drawn) == ["A", "B"]
    for config_id, method in drawn:
        rivals = [scores[row.name] for row in board.rows if row.method == method]
        assert scores[config_id] == max(rivals)


def test_a_tabular_sweep_has_no_latent_space(tmp_path):
    folder, number = start(tmp_path)
    advance(resume(folder, number)[0], 10, checkpoint=True)
    assert latent_maps(folder.read()) == []
    with pytest.raises(InputError, match="needs a DeepMDP sweep"):
        certify(tmp_path)
