"""`action_mask` holds in acting, in targets and in the exact solver."""

import json

import numpy as np
import pytest
from envs.learners import both, learner, quirk, trained
from typer.testing import CliRunner

from qsweep.cli import app
from qsweep_algos import EnvSpec, InputError
from qsweep_algos.envs.checks.random_play import notes_on
from qsweep_algos.envs.exact.model import model_of, why_no_model
from qsweep_algos.mdp import regret, solve

LEGAL_Q = {(0, 1): 2, (0, 2): 1, (1, 0): 1, (1, 1): 2}


def test_the_solver_takes_only_legal_actions():
    mdp = model_of(quirk("Doors", table=True), masked=True)
    assert solve(mdp, 0.5).q[:2].tolist() == [[-np.inf, 2, 1], [1, 2, -np.inf]]
    assert regret(mdp, 0.5, [2, 0, 0]) == 1.5
    with pytest.raises(InputError, match="action 2 in state 1, where it is illegal"):
        regret(mdp, 0.5, [1, 2, 0])
    soft = np.log(np.e + np.e**2)
    assert solve(mdp, 0.5, temperature=1).v[1] == pytest.approx(soft)
    assert solve(mdp, 0.5, 1, "kl").v[1] == pytest.approx(soft - np.log(2))


def test_without_the_mask_the_same_table_has_another_answer():
    assert solve(model_of(quirk("Doors", table=True, strict=False)), 0.5).value == 100
    assert "obey its action_mask" in why_no_model(quirk("Doors", table=True))


def test_taxis_mask_costs_no_value():
    masked, free = (model_of("Taxi-v3", masked) for masked in (True, False))
    assert 0.3 < masked.legal.mean() < 0.7
    assert solve(masked, 0.99).value == pytest.approx(solve(free, 0.99).value)


def test_the_solve_command_gives_null_for_an_illegal_action():
    args = "solve envs.quirks:Doors --env-arg table=true --gamma 0.5 --action-mask --json"
    found = json.loads(CliRunner().invoke(app, args.split(), catch_exceptions=False).stdout)
    assert (found["q"][:2], found["policy"][:2]) == ([[None, 2, 1], [1, 2, None]], [1, 1])


@both
@pytest.mark.parametrize("table", [False, True])
def test_no_illegal_action_is_taken_or_bootstrapped_from(algorithm, table):
    """The env raises at an illegal action. A table starts high, and an illegal value stays so."""
    config = {"initial_q": 30} if algorithm == "TabularQ" else {}
    config |= {"gamma": 0.5, "action_mask": True}
    agent = trained(algorithm, quirk("Doors", table=table), 300, **config)
    q, results = agent.q_values([0, 1]), agent.evaluate()
    assert {pair: q[pair] for pair in LEGAL_Q} == pytest.approx(LEGAL_Q, abs=0.15)
    assert results["return"].tolist() == [3, 3]
    if table:
        assert results["regret"].tolist() == [0, 0] and results["q_error"].max() < 0.15


@both
def test_exploring_evaluations_and_a_resume_obey_it_too(algorithm):
    config = {"action_mask": True, "evaluation": {"epsilon": 1}}
    before, after = (learner(algorithm, quirk("Doors"), **config) for _ in "ab")
    before.train(51)
    after.set_state(before.get_state())
    for agent in (before, after):
        agent.train(20)
    np.testing.assert_equal(after.get_state(), before.get_state())
    assert (after.evaluate()["return"] <= 3).all()


def test_an_env_that_gives_no_mask_is_refused():
    assert list(notes_on(quirk("Doors"), masked=True)) == []
    with pytest.raises(InputError, match=r'must give info\["action_mask"\]'):
        list(notes_on(EnvSpec(id="CartPole-v1"), masked=True))
