from qsweep_algos.catalog import built_in_agent
from qsweep_algos.metrics import ground_truth


def truth(metric, algorithm, **config):
    settings = built_in_agent(algorithm).settings_type.from_config(config)
    return ground_truth(metric, settings.model_dump(mode="json"))


def test_errors_are_alike_only_against_the_same_fixed_point():
    hard = truth("q_error", "TabularQ")
    assert hard == "Q* at γ = 0.99" == truth("q_error", "DeepQ")
    assert hard == truth("q_error", "SoftQ", temperature=0)
    soft = truth("q_error", "SoftQ")
    assert soft == "soft Q* (entropy) at γ = 0.99, τ = 0.1"
    assert soft == truth("q_error", "DeepQ", temperature=0.1)
    others = [{"gamma": 0.5}, {"temperature": 1}, {"form": "kl"}, {"action_mask": True}]
    others.append({"form": "kl", "prior": [0.3, 0.7]})
    assert len({hard, soft, *(truth("q_error", "SoftQ", **each) for each in others)}) == 7


def test_regret_depends_on_the_discount_and_not_on_the_learner():
    assert truth("regret", "SoftQ") == truth("regret", "TabularQ")
    assert truth("regret", "TabularQ") != truth("regret", "TabularQ", gamma=0.5)
    assert truth("return", "TabularQ") is None
