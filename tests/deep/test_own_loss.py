"""A `Loss` written for one seed: what it is given, what it changes, and what is refused."""

import numpy as np
import pytest
import torch
from deep.toys import QUICK, Counting, Cues, Spy, assert_same, make, snapshot, toy, weights
from torch import nn

from qsweep_algos import EnvSpec, InputError, Task
from qsweep_algos.deep import DeepMDPAgent, DeepQAgent, DeepQSettings, Loss, Shapes, Transitions
from qsweep_algos.deep.losses.mico import MICo
from qsweep_algos.deep.losses.next_observation import NextObservation

INVERSE = {"class": "deep.toys:InverseDynamics"}


class Formula(Loss):
    """Returns whatever `code` says."""

    def __init__(self, shapes, code, outputs=1):
        super().__init__()
        self.code, self.calls = code, 0
        self.head, self.norm = nn.Linear(shapes.latent_size, outputs), nn.BatchNorm1d(outputs)

    def forward(self, batch):
        y = self.head(batch.latent)
        return eval(self.code, {"torch": torch}, {"self": self, "batch": batch, "y": y})


def formula(code, **arguments):
    return {"class": "deep.test_own_loss:Formula", "code": code, **arguments}


def test_the_batch_spans_one_step_under_n_step_targets():
    spy = {"spy": {"class": "deep.toys:Spy", "weight": 0}}
    agent = make(Counting, losses=spy, n_step=3, gamma=0.5, input_scale=2, target_period_steps=99)
    first = agent.latents([[0], [1], [2], [3]])
    agent.train(60)
    agent.evaluate()
    seen = {name: tensor.detach().numpy() for name, tensor in Spy.seen.items()}
    count = (seen["observation"][:, 0] / 2).astype(int)
    assert set(count) == {0, 1, 2} and set(seen["action"]) == {0, 1}
    np.testing.assert_array_equal(seen["next_observation"], seen["observation"] + 2)
    np.testing.assert_array_equal(seen["reward"], 1)
    np.testing.assert_array_equal(seen["discount"], np.where(count == 2, 0, 0.5))
    expected = {
        "latent": agent.latents(count[:, None]),
        "next_latent": agent.latents(count[:, None] + 1),
        "target_latent": first[count],
        "target_next_latent": first[count + 1],
        "q": agent.q_values(count[:, None]),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(seen[name], values, atol=1e-5, err_msg=name)
        assert Spy.seen[name].requires_grad != name.startswith("target")


@pytest.mark.parametrize("kind", [DeepQAgent, DeepMDPAgent])
def test_at_weight_0_the_run_is_the_one_without_it(kind):
    plain, zero, some = (
        make("CartPole-v1", (0, 1), kind, losses=losses, max_gradient_norm=0.01, epsilon=0.3)
        for losses in ({}, {"mine": INVERSE | {"weight": 0}}, {"mine": INVERSE})
    )
    for agent in plain, zero, some:
        agent.train(70)
    expected = snapshot(plain)
    assert_same(expected, {key: snapshot(zero)[key] for key in expected})
    assert np.isfinite(zero.evaluate()["mine_loss"]).all()
    name = "weights/encoder/dense0/weight"
    assert (weights(some)[name] != expected[name]).any()
    for source, target in (zero, some), (some, zero):  # as PBT moves states
        target.set_state(source.get_state())
        assert_same(weights(source), weights(target))


def test_the_weight_follows_its_schedule_and_frozen_parameters_stay():
    late = {"kind": "piecewise", "knots": [[0, 0], [61, 1]], "interpolation": "step"}
    agent = make("CartPole-v1", losses={"x": {"class": "deep.toys:Distilled", "weight": late}})
    assert agent.settings.schedules()["losses.x.weight"].kind == "piecewise"
    student, teacher = "weights/losses.x/student.bias", "weights/losses.x.fixed/teacher.bias"
    first = weights(agent)
    agent.train(60)
    assert (weights(agent)[student] == first[student]).all()
    agent.train(1)
    assert (weights(agent)[student] != first[student]).all()
    assert (weights(agent)[teacher] == first[teacher]).all()


@pytest.mark.parametrize("outputs", [1, 7, 16])
def test_a_seed_does_not_depend_on_the_others_at_a_usual_batch_size(outputs):
    losses = {"x": formula("y.sigmoid().sum(1)", outputs=outputs), "mico": {"class": "mico"}}
    alone, among = (make("CartPole-v1", s, losses=losses, batch_size=32) for s in [[7], [3, 4, 7]])
    alone.train(50)
    among.train(50)
    assert_same(weights(alone, 0), weights(among, 2))


def test_batched_over_seeds_it_gives_what_each_seeds_own_module_gives():
    module = make("CartPole-v1", losses={"x": INVERSE})._plan.modules[0]
    fields, firsts = module.made_up_inputs(members=2), [module.initial(seed) for seed in (0, 1)]
    stacked = {name: torch.stack([w[name] for w in firsts]) for name in module.shapes}
    found = module.batched(module.own(stacked), fields)
    for seed in 0, 1:
        batch = Transitions()
        vars(batch).update({name: field[seed] for name, field in fields.items()})
        torch.testing.assert_close(found[seed], module.part.make(seed)(batch))


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (formula("y.mean()"), r"one loss for each sample.*\(16,\), but returned shape \(\)"),
        (formula("y"), r"returned shape \(16, 1\)"),
        (formula("(y[:, 0], y)"), "returned <class 'tuple'>"),
        (formula("y[:, 0] * y.sum().item()"), "cannot be batched over seeds.*item"),
        (formula("y[:, 0] if y.sum() > 0 else -y[:, 0]"), "cannot be batched.*control flow"),
        (formula("y[:, 0] + y[batch.discount > 0].sum()"), "cannot be batched"),
        (formula("self.norm(y)[:, 0]"), "cannot be batched.*running statistics"),
        (formula("setattr(self, 'calls', self.calls + 1) or y[:, 0]"), "counters"),
        (formula("y[torch.randperm(len(y)), 0]"), "draws random numbers"),
        (formula("batch.ahead.reward"), "needs `horizon = K`"),
        ({"class": "deep.parts:MomentumTarget"}, r"would be lost.*Lagging\(self.online"),
        ({"class": "deep.parts:Sometimes"}, r"draws random numbers.*batch.noise\(n\)"),
        ({"class": "deep.parts:MemoryBank"}, "changes self.bank.*a `Lagging` copy"),
        ({"class": "deep.parts:DrawsAList"}, "draws something in __init__ that is no tensor"),
        ({"class": "deep.parts:Orphan"}, "Lagging of .* would never move"),
        (formula("y.view(16)"), "batches of another size"),
        (formula("y[:, 0].detach()"), "would train nothing"),
        (formula("batch.latents"), "no 'latents'. Did you mean 'latent'"),
        (formula("y @ batch.q"), r"raised RuntimeError.*having read latent \(16, 64\), q"),
        (formula("y", outputs=-1), "making .* raised"),
        (INVERSE | {"hiden": 3}, "takes no 'hiden'. Did you mean 'hidden'"),
        (INVERSE | {"wieght": 3}, "Did you mean 'weight'"),
        ({"class": "deep.test_own_loss:Formula"}, "missing a required argument: 'code'"),
        ({"class": "deep.toys:NormedEncoder"}, "subclass of qsweep_algos.deep.Loss"),
        ({"class": "qsweep_algos.deep:Loss"}, "write `def forward"),
        ({"class": "nowhere:Mine"}, "cannot import"),
        ({"class": "MiCo"}, "Did you mean 'mico'"),
        ({"weight": 1}, "`class` is missing"),
        (INVERSE | {"weight": -1}, "greater than or equal to 0"),
        (INVERSE | {"weight": {"kind": "linear"}}, "no set length"),
        (INVERSE | {"weight": {"kind": "harmonic", "count": "visits"}}, "no visit counts"),
    ],
)
def test_a_bad_loss_is_refused_with_the_reason(loss, message):
    with pytest.raises(InputError, match=message) as refusal:
        settings = DeepQSettings.from_config(QUICK | {"losses": {"mine": loss}})
        DeepQAgent.describe(settings, Task(EnvSpec(id="CartPole-v1")))
    assert refusal.value.key[:2] == ("config", "losses")


@pytest.mark.parametrize("name", ["q", "reward", "transition", "reconstruction", "a/b", "a.b", ""])
def test_a_name_that_collides_or_cannot_be_a_metric_is_refused(name):
    with pytest.raises(InputError, match=r"is built in|a loss's name is"):
        DeepQSettings.from_config({"losses": {name: INVERSE}})


def test_the_order_of_the_losses_in_a_file_does_not_matter():
    one, other = (DeepQSettings(losses=dict.fromkeys(names, INVERSE)) for names in ("ab", "ba"))
    assert one.model_dump_json() == other.model_dump_json()
    assert DeepQSettings.from_config(one.model_dump(mode="json")) == one


def test_mico_by_hand():
    batch = Transitions()
    batch.latent = torch.tensor([[1.0, 0], [0, 0]], requires_grad=True)
    batch.target_latent = torch.tensor([[1.0, 0], [0, 2]])
    batch.target_next_latent = torch.tensor([[0.0, 1], [5, 5]])
    batch.reward, batch.discount = torch.tensor([0.0, 1]), torch.tensor([0.5, 0])
    right = 0.1 * np.pi / 2
    found = np.array([[1, 2.5 + right], [0.5 + right, 2 + right]])
    # The second sample ends, and so goes to the origin.
    target = np.array([[0.5, 1 + (0.5 + right) / 2], [1 + (0.5 + right) / 2, 0]])
    error = np.abs(found - target)
    losses = MICo(Shapes(2, 2, (1,)))(batch)
    expected = np.where(error > 1, error - 0.5, error**2 / 2).mean(1)
    np.testing.assert_allclose(losses.detach(), expected, atol=1e-4)
    assert torch.autograd.grad(losses.sum(), batch.latent)[0].abs().max() < 1e6  # at angle 0, at 0


@pytest.mark.parametrize("shape", [(3,), (1, 5, 7), (4, 10, 10), (4, 84, 84), (3, 17, 40)])
def test_the_decoder_is_convolutional_on_images_and_gives_the_mean_squared_error(shape):
    loss, batch = NextObservation(Shapes(6, 3, shape), hidden=4, channels=2), Transitions()
    for parameter in loss.parameters():
        parameter.detach().zero_()
    batch.latent, batch.action = torch.ones(2, 6), torch.tensor([0, 2])
    batch.next_observation = torch.stack([torch.full(shape, 2.0), torch.full(shape, 3.0)])
    assert loss(batch).tolist() == [4, 9]
    assert any(isinstance(part, nn.ConvTranspose2d) for part in loss.modules()) == (len(shape) == 3)


ONLY = {"q_loss_weight": 0, "reward_loss_weight": 0, "transition_loss_weight": 0}


def trained_alone(env, name, steps, **config):
    config = ONLY | {"losses": {name: {"class": name}}, "step_size": 0.005, "epsilon": 1} | config
    agent = make(env, kind=DeepMDPAgent, **config)
    agent.train(steps)
    return agent


def test_the_shipped_decoders_learn():
    pictures = trained_alone(toy(Cues, look="grey", side=6), "reconstruction", 200, encoder="grid")
    assert pictures.evaluate()["reconstruction_loss"] < 0.01  # The mean picture would give 0.19.
    # The next state follows from the action alone, so a model without it would give over 0.1.
    chain = EnvSpec(id="qsweep/Chain-v0", args={"states": 4, "slip": 0, "max_episode_steps": 20})
    assert trained_alone(chain, "next_observation", 200).evaluate()["next_observation_loss"] < 0.01


def test_mico_learns_the_distance_between_independent_draws():
    class Coin(Counting):
        """Shows a coin, and pays it."""

        def step(self, action):
            paid, self.count = self.count, int(self.np_random.integers(2))
            return np.float32([self.count]), 0.05 * paid, False, False, {}

    settling = {"kind": "linear", "start": 0.002, "steps": 1500}
    # A target that lags would supply part of U(x, x), as its angle to the online latent.
    config = {"gamma": 0.5, "batch_size": 32, "step_size": settling, "target_period_steps": 1}
    agent = trained_alone(Coin, "mico", 1500, **config)
    latents = torch.tensor(agent.latents([[0], [1]]))
    # U(x, y) = |r_x − r_y| + γ·mean U, and mean U = 0.025/(1 − γ).
    found = MICo(Shapes(1, 1, (1,))).distances(latents, latents)
    np.testing.assert_allclose(found, [[0.025, 0.075], [0.075, 0.025]], atol=0.004)
