import numpy as np
import pytest
from scipy import stats

from gmodel.arrays import normalised_exp
from gmodel.priors.mcmc import pooled_rows
from gmodel.priors.mcmc.chains import accepted
from gmodel.priors.mcmc.pooled_rows import PooledRows, similar_rows


@pytest.mark.parametrize("pools", [2, 400])
def test_chains_reach_the_true_posterior_however_crude_the_pools(monkeypatch, pools):
    monkeypatch.setattr(pooled_rows, "MOST_POOLS", pools)
    rng = np.random.default_rng(0)
    estimate = rng.normal(rng.random(300) < 0.4, 0.6)
    matrix, weights = stats.norm.pdf(estimate[:, None], [0, 1], 0.6), rng.uniform(0.2, 2, 300)
    rows, share, kept = PooledRows(matrix, weights), rng.uniform(0.2, 0.8, 200), []

    def mass(share=share):
        return np.transpose([1 - share, share])

    def move():
        proposal = rng.normal(share, 0.1) % 1
        ratio = (mass(proposal) @ rows.matrix.T) / (mass() @ rows.matrix.T)
        np.copyto(share, proposal, where=accepted(np.log(ratio) @ rows.weights, rng))

    for _ in range(500):
        before = share.copy()
        np.copyto(share, before, where=rows.sweep([move] * 3, mass, rng))
        rows.renewed(mass())
        kept.append(share.copy())

    grid = np.linspace(0, 1, 1001)
    posterior = normalised_exp(np.log(mass(grid) @ matrix.T) @ weights)
    mean = posterior @ grid
    assert len(rows.weights) <= min(pools, 60)
    assert np.mean(kept[150:]) == pytest.approx(mean, abs=0.001)
    assert np.var(kept[150:]) == pytest.approx(posterior @ (grid - mean) ** 2, rel=0.03)


def test_equal_rows_share_a_pool_and_rows_without_weight_have_none():
    logs = np.array([[0.0, 1], [5, 5], [0, 1], [9, 0]])
    pools = similar_rows(logs, np.array([1.0, 1, 1, 0]), 0.1)
    assert sorted(map(list, pools)) == [[0, 2], [1]]
