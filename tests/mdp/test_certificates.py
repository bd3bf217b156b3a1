from functools import cache
from types import SimpleNamespace

import numpy as np
import ot
import pytest
from mdps import from_tables, iterated_q, model, random_mdp, random_rows, tables
from scipy import sparse
from scipy.spatial.distance import cdist

from qsweep_algos import InputError
from qsweep_algos.mdp import FiniteMDP, LatentModel, certificates, certify, solve, visits
from qsweep_algos.mdp.distances import DISTANCES


def instance(seed):
    """A latent model, and a true MDP that it describes up to some error in rewards or moves."""
    rng = np.random.default_rng(seed)
    size, actions, ends = rng.integers(1, 5), rng.integers(1, 4), rng.random() < 0.4
    encoding = np.append(np.arange(size), rng.integers(size, size=rng.integers(4)))
    states, gamma = encoding.size, rng.choice([0.3, 0.6, 0.9])
    latent_p, latent_r = tables(random_mdp(rng, size, actions, rng.integers(1, 4), ends))
    latent_p, latent_r = latent_p[:-1], latent_r[:-1] * rng.choice([0.02, 1, 1])
    if rng.random() < 0.3:  # States that stay put gather the most error.
        latent_p = 0.02 * latent_p + 0.98 * np.eye(size, size + 1)[:, None]
    copies = np.bincount(encoding)[encoding]
    P = np.dstack([latent_p[encoding][..., encoding] / copies, latent_p[encoding, :, -1]])
    slip, miss = rng.choice([0, 0.02, 0.5]), rng.choice([0, 0.05, 0.05])
    P *= 1 - slip
    P[..., : states + ends] += slip * random_rows(rng, (states, actions, states + ends), 1)
    R = latent_r[encoding] + miss * rng.choice([-1, 0, 1], (states, actions))
    points = rng.normal(size=(size, rng.integers(1, 4))) * rng.choice([0.1, 1, 5])
    policy = rng.dirichlet(np.ones(actions), size) if rng.random() < 0.5 else None
    start = random_rows(rng, (states,), rng.integers(1, 8))
    latent = LatentModel(from_tables(latent_p, latent_r), points, encoding)
    return SimpleNamespace(mdp=from_tables(P, R, start), model=latent, gamma=gamma, policy=policy)


@cache
def certified(distance, count):
    return [certify(**vars(instance(seed)), distance=distance) for seed in range(count)]


@pytest.mark.parametrize(
    ("distance", "count"), [("wasserstein", 400), ("total_variation", 150), ("energy", 150)]
)
def test_no_bound_is_violated(distance, count):
    tightest = {}
    for found in certified(distance, count):
        for key, bound in found.bounds.items():
            assert bound.status != "violated"
            if bound.bound is not None:
                assert bound.true <= bound.bound + 1e-9
                if bound.bound > 1e-6:
                    tightest[key] = max(tightest.get(key, 0), bound.true / bound.bound)
    # Nor does any hold merely by being large.
    assert len(tightest) == (8 if distance == "wasserstein" else 5)
    assert min(tightest.values()) > 0.5, tightest


def b(c, l_r=None, l_p=None, k_v=None):
    l_r = c.reward_loss if l_r is None else l_r
    l_p = c.transition_loss if l_p is None else l_p
    return (l_r + c.gamma * (c.value_constant if k_v is None else k_v) * l_p) / (1 - c.gamma)


MISTAKES = {
    "no 1/(1−γ)": ("value_difference", lambda c: b(c) * (1 - c.gamma)),
    "no factor 2": ("suboptimality", lambda c: c.bounds["suboptimality"].bound / 2),
    "no factor 2 in B": ("representation", lambda c: c.bounds["representation"].bound - b(c)),
    "a squared loss": ("value_difference", lambda c: b(c, l_p=c.transition_loss**2)),
    "K_V taken as 1": ("value_difference", lambda c: b(c, k_v=1)),
    "K_V taken as K_R": ("value_difference", lambda c: b(c, k_v=c.reward_constant)),
    "a uniform replay for ξ": (
        "local_value_difference",
        lambda c: b(c, c.reward_losses.mean(), c.transition_losses.mean()),
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_same_instances_catch_each_mistake(mistake):
    key, wrong = MISTAKES[mistake]
    usable = [c for c in certified("wasserstein", 400) if c.bounds[key].bound is not None]
    assert all(b(c) == pytest.approx(c.bounds["value_difference"].bound) for c in usable)
    assert any(c.bounds[key].true > 1.01 * wrong(c) + 1e-6 for c in usable)


def test_a_wrong_constant_would_be_reported_as_a_violation(monkeypatch):
    monkeypatch.setattr(certificates.Wasserstein, "seminorm", lambda self, f: 0.0)
    statuses = [certify(**vars(instance(s))).bounds["value_difference"].status for s in range(20)]
    assert "violated" in statuses


@pytest.mark.parametrize("seed", range(25))
def test_losses_and_constants_equal_their_definitions(seed):
    case = instance(seed)
    found = certify(case.mdp, case.model, case.gamma)
    (P, R), (latent_p, latent_r) = tables(case.mdp), tables(case.model.mdp)
    size, phi = case.model.mdp.states, case.model.encoding
    d = np.full((size + 1, size + 1), found.ending_distance or 1.0)
    d[:-1, :-1], d[-1, -1] = cdist(case.model.points, case.model.points), 0
    pushed = P @ np.eye(size + 1)[np.append(phi, size)]
    pairs = [(s, a) for s in np.flatnonzero(case.mdp.live) for a in range(case.mdp.actions)]
    assert found.reward_loss == pytest.approx(
        max(abs(R[s, a] - latent_r[phi[s], a]) for s, a in pairs)
    )
    losses = [ot.emd2(pushed[s, a], latent_p[phi[s], a], d) for s, a in pairs]
    np.testing.assert_allclose(found.transition_losses.ravel(), losses, atol=1e-12)

    q = np.vstack([iterated_q(case.model.mdp, case.gamma), np.zeros(case.mdp.actions)])
    slopes = [(0, 0, 0)]
    for y, z in zip(*np.triu_indices(size + bool(found.ending_distance), 1), strict=True):
        for a in range(case.mdp.actions):
            moved = ot.emd2(latent_p[y, a], latent_p[z, a], d)
            slopes.append(
                np.abs([latent_r[y, a] - latent_r[z, a], moved, q[y, a] - q[z, a]]) / d[y, z]
            )
    constants = [found.reward_constant, found.transition_constant, found.value_constant]
    np.testing.assert_allclose(constants, np.max(slopes, axis=0), atol=1e-9)


@pytest.mark.parametrize("name", DISTANCES)
def test_each_distance_meets_its_seminorm_on_two_points(name):
    distance = DISTANCES[name](np.array([[0, 2.0], [2.0, 0]]))
    p, q = sparse.csr_array([[0.75, 0.25]]), sparse.csr_array([[0.25, 0.75]])
    expected = {"wasserstein": 1, "total_variation": 0.5, "energy": 1}[name]
    assert distance.between(p, q) == pytest.approx([expected])
    assert distance.seminorm(np.array([[1.0], [4.0]])) * expected == pytest.approx(1.5)


def test_the_ending_lies_far_enough_for_the_energy_kernel():
    shells = np.kron(np.linspace(0.1, 1, 6)[:, None], np.vstack([np.eye(40), -np.eye(40)]))
    metric, energy = cdist(shells, shells), DISTANCES["energy"]

    def norm(ending):
        whole = np.pad(metric, (0, 1), constant_values=ending)
        np.fill_diagonal(whole, 0)
        return energy(whole).seminorm(np.eye(len(whole), 1))

    assert np.isfinite(norm(energy.ending_distance(metric)))
    with pytest.raises(np.linalg.LinAlgError):
        norm(metric.max() / 2)  # which would be enough for a metric


def test_xi_of_a_reducible_and_periodic_chain():
    chain = np.zeros((5, 5))
    chain[0, [0, 1, 3]], chain[1, 2], chain[2, 1], chain[3, 3], chain[4, 4] = (
        [0.2, 0.6, 0.2],
        1,
        1,
        1,
        1,
    )
    start, chain = np.eye(5)[0], sparse.csr_array(chain)
    np.testing.assert_allclose(visits.stationary(chain, start), [0, 0.375, 0.375, 0.25, 0])
    discounted = 0.5 * start @ np.linalg.inv(np.eye(5) - 0.5 * chain.toarray())
    np.testing.assert_allclose(visits.occupancy(chain, start, 0.5), discounted)


def grid_outputs(grid):
    """What a perfect network would give on the pixel grid: latents are the cell's coordinates."""
    latents = np.column_stack(np.divmod(np.arange(grid.states) // 3, 4)).astype(float)
    after = grid.next_state[grid.indptr[:-1]].reshape(grid.states, 4)
    return latents, grid.expected_reward, latents[after]


def test_snapping_removes_small_errors_and_predicts_the_ending():
    grid = model("qsweep/PixelGrid-v0", reward="goal")
    latents, rewards, after = grid_outputs(grid)
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, after.shape)
    snapped = LatentModel.snapped(grid, latents, rewards + 0.001, after + noise)
    assert snapped.mdp.states == 15
    assert snapped.mdp.terminated.sum() == 2
    found = certify(grid, snapped, 0.9)
    assert (found.reward_loss, found.transition_loss) == pytest.approx((0.001, 0))
    assert found.bounds["value_difference"].bound == pytest.approx(0.01)
    assert found.bounds["suboptimality"].true == pytest.approx(0)
    assert found.bounds["suboptimality"].status == "holds"
    assert not found.contracts  # A step from the goal ends; its neighbour's does not.
    assert found.bounds["bisimulation"].status == "assumption fails"


def test_a_collapsed_encoder_gets_a_vacuous_certificate():
    grid = model("qsweep/PixelGrid-v0", reward="goal")
    latents, rewards, after = grid_outputs(grid)
    found = certify(grid, LatentModel.snapped(grid, 0 * latents, 0 * rewards, 0 * after), 0.9)
    assert found.bounds["suboptimality"].true == pytest.approx(solve(grid, 0.9).v.max())
    assert found.bounds["value_difference"].status == "vacuous"
    assert found.bounds["suboptimality"].status == "vacuous"


def test_bad_models():
    two = FiniteMDP.from_arrays(np.eye(2)[:, None], [[0.0], [1.0]])
    with pytest.raises(InputError, match="all different"):
        LatentModel(two, [[1.0], [1.0]], [0, 1])
    with pytest.raises(InputError, match="from 0 to 1"):
        LatentModel(two, [0.0, 1.0], [0, 2])
    with pytest.raises(InputError, match="does not fit"):
        certify(model("Taxi-v3"), LatentModel(two, [0.0, 1.0], [0, 1]), 0.9)
    with pytest.raises(InputError, match="Did you mean 'energy'"):
        certify(two, LatentModel(two, [0.0, 1.0], [0, 1]), 0.9, "enrgy")
    with pytest.raises(InputError, match="diverged"):
        LatentModel.snapped(two, [[0], [np.nan]], [[0], [0]], [[[0]], [[0]]])
    large = model("qsweep/Garnet-v0", states=3001, actions=1)
    with pytest.raises(InputError, match="limited to 3,000 states"):
        certify(large, LatentModel(two, [0.0, 1.0], np.zeros(3001, int)), 0.9)
