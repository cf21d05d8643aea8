import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import softmax

import gmodel as gm
from gmodel.distribution.known import Normal, as_distribution
from gmodel.distribution.support import Support
from gmodel.links import IDENTITY, LOGIT

STANDARD = Normal(0, 1)
NODES = STANDARD.grid
PRIORS = {
    "normal": Normal(0.3, 1.2),
    "skewed": as_distribution(stats.gamma(4, -2, 0.5), IDENTITY),
    "heavy": as_distribution(stats.t(4), IDENTITY),
    "spike": gm.Distribution(Support(NODES, np.zeros(1)), np.append(0.4 * STANDARD.weights, 0.6)),
    "atoms": gm.Distribution(Support(atoms=np.array([-1, 0.2, 2])), np.array([0.3, 0.5, 0.2])),
    "lattice": gm.Distribution(Support(atoms=NODES), STANDARD.weights),
    "proportion": Normal(1, 0.8, LOGIT),
}


@pytest.mark.parametrize("name", PRIORS)
@pytest.mark.parametrize("n", [2, 3, 4, 7, 10, 21, 61, 1000])
def test_any_number_of_nodes_keeps_the_mean_and_sd(name, n):
    prior = PRIORS[name]
    nodes, weights = prior.quadrature(n)
    assert len(nodes) == n
    assert (np.diff(nodes) > 0).all()
    assert (weights > 0).all()
    moments = [weights.sum(), weights @ nodes, weights @ (nodes - prior.mean()) ** 2]
    assert_allclose(moments, [1, prior.mean(), prior.var()], atol=1e-8)


def test_few_nodes_of_a_normal_are_gauss_hermite():
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)
    assert_allclose(STANDARD.quadrature(5), [nodes, weights / weights.sum()], atol=1e-7)


def test_weights_on_given_nodes_are_not_blurred():
    nodes, weights = STANDARD.quadrature(41, bounds=(-6, 6))
    assert_array_equal(nodes, np.linspace(-6, 6, 41))
    assert_allclose(weights[5:-5], softmax(-(nodes**2) / 2)[5:-5], rtol=5e-3)


@pytest.mark.parametrize("name", ["normal", "skewed", "spike", "atoms"])
@pytest.mark.parametrize(("n", "tolerance"), [(None, 2e-4), (61, 3e-3)])
def test_the_nodes_reproduce_plug_in_scores(name, n, tolerance):
    items = gm.Items({"a": np.linspace(0.8, 2, 20), "b": np.linspace(2, -2, 20)})
    responses = gm.Responses(items.simulate(PRIORS[name].rvs(200, rng=0), rng=1), items)
    nodes, weights = PRIORS[name].quadrature(n)
    means = softmax(responses.log_likelihood(nodes) + np.log(weights), axis=1) @ nodes
    assert_allclose(means, gm.score(responses, PRIORS[name]).mean(), rtol=0, atol=tolerance)


def test_a_point_mass_can_be_exported():
    nodes, weights = Normal(2, 0).quadrature(21)
    assert len(nodes) == 21
    assert weights[nodes == 2] == pytest.approx(1)
    assert Normal(2, 0).density(0.5)(2) == pytest.approx(stats.norm(2, 0.5).pdf(2))


@pytest.mark.parametrize("name", PRIORS)
def test_the_density_loses_no_atom(name):
    x, prior = np.linspace(-9, 9, 9001), PRIORS[name]
    density = prior.density()(x)
    assert np.trapezoid(density, x) == pytest.approx(1, abs=1e-3)
    assert np.trapezoid(x * density, x) == pytest.approx(prior.mean(), abs=2e-3)


def test_an_atom_at_the_end_of_the_scale_stays_inside_it():
    prior = gm.Distribution(Support(atoms=np.array([-700.0, 0]), link=LOGIT), np.array([0.4, 0.6]))
    x = np.linspace(0, 1, 1001)
    assert np.trapezoid(prior.density()(x), x) == pytest.approx(1)
    assert prior.density()(-0.001) == 0


def test_only_a_prior_for_theta_goes_to_mirt_or_tam():
    reported = STANDARD.rescaled(500, 100)
    proportions = gm.fit(gm.Binomial([3, 5, 9, 14], 20), prior=gm.Gaussian()).prior
    number_correct = STANDARD.number_correct(gm.Items({"b": [0, 1]}))
    for prior in reported, proportions, proportions.rescaled(0, 2), number_correct:
        for program in "mirt", "tam":
            with pytest.raises(gm.InputError, match="needs a prior for θ"):
                prior.snippet(program)
    nodes = re.findall(r"<- c\((.*?)\)", reported.rescaled(-5, 0.01).snippet("mirt"), re.DOTALL)[0]
    assert_allclose([float(node) for node in nodes.split(",")], STANDARD.grid, atol=1e-12)


def test_the_csv_and_the_snippets_hold_every_digit(tmp_path):
    prior = PRIORS["spike"]
    prior.to_csv(tmp_path / "prior.csv", 41)
    table = np.genfromtxt(tmp_path / "prior.csv", delimiter=",", names=True)
    assert_array_equal([table["node"], table["weight"]], prior.quadrature(41))
    for program in "mirt", "TAM":
        vectors = re.findall(r"<- c\((.*?)\)", prior.snippet(program, 41), re.DOTALL)
        assert_array_equal(
            [[float(v) for v in text.split(",")] for text in vectors], prior.quadrature(41)
        )


@pytest.mark.parametrize(
    "export",
    [
        lambda g: g.quadrature(0),
        lambda g: g.quadrature(2.5),
        lambda g: g.quadrature(10**6),
        lambda g: g.quadrature(bounds=(-4, 4)),
        lambda g: g.quadrature(21, bounds=(4, -4)),
        lambda g: g.density(0),
        lambda g: g.snippet("winsteps"),
    ],
)
def test_bad_settings_are_refused(export):
    with pytest.raises(gm.InputError):
        export(STANDARD)
