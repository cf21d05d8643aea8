from dataclasses import dataclass, field

import numpy as np
import pytest

import gmodel as gm
from gmodel.data.base import Sample
from gmodel.distribution.draws import Draws
from gmodel.distribution.known import Normal
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support

ESTIMATES = np.random.default_rng(0).normal(0, 1.2, 200)


def se_of_mean(fit):
    return fit.infer(lambda g: g.mean()).se


@dataclass(frozen=True)
class Watched(gm.Family):
    """A normal prior by moments, which records the rows it sees and fails when told to."""

    failing: tuple = ()
    seen: list = field(default_factory=list)

    def solve(self, sample, grid):
        from gmodel.distribution.draws import Draws
        from gmodel.priors.base import Solution

        self.seen.append(len(sample.data))
        if len(self.seen) in self.failing:
            raise gm.ConvergenceError
        prior = Normal(np.average(sample.data.estimate, weights=sample.weights), 1)
        return Solution(prior, Draws.of(prior), 0.0)


def watched(estimates=ESTIMATES, failing=(), **options):
    return gm.fit(estimates, 0.5, prior=Watched(failing), precision_dependence=False, **options)


@pytest.mark.parametrize(
    ("kind", "sd"), [("person", ESTIMATES.std()), ("parametric", np.hypot(1, 0.5))]
)
def test_the_mean_gets_its_textbook_standard_error(kind, sd):
    found = se_of_mean(watched().bootstrap(kind, 400, rng=1))
    assert found == pytest.approx(sd / np.sqrt(200), rel=0.1)


@pytest.mark.parametrize("kind", ["person", "parametric"])
def test_frequency_weights_count_as_persons(kind):
    once, many = (watched(weights=np.full(200, w)).bootstrap(kind, 150, rng=1) for w in (1, 9))
    assert se_of_mean(once) / se_of_mean(many) == pytest.approx(3, rel=0.2)


def test_copies_within_a_cluster_add_no_precision():
    fit, labels = watched(np.repeat(ESTIMATES, 5)), np.repeat(np.arange(200), 5)
    found = se_of_mean(fit.bootstrap(replicates=400, clusters=labels, rng=1))
    assert found == pytest.approx(ESTIMATES.std() / np.sqrt(200), rel=0.1)
    with pytest.raises(gm.InputError, match="independent"):
        fit.bootstrap("person", clusters=labels)


def test_clusters_that_mean_nothing_keep_the_error_of_an_approximate_likelihood():
    class Rough(gm.Estimates):
        def likelihood_error(self):
            return 0.3

    data = Rough(np.random.default_rng(0).normal(0, 1.3, 2000), 0.8)
    assert Sample(data, np.ones(2000)).worth() < 0.2
    ses = [
        gm.fit(data, prior=gm.Gaussian(), **design)
        .bootstrap(replicates=60, rng=0)
        .infer(lambda g: g.std())
        .se
        for design in ({}, {"clusters": np.arange(2000) % 100})
    ]
    assert ses[1] == pytest.approx(ses[0], rel=0.3)


def test_many_persons_are_resampled_as_few_rows():
    estimates = np.random.default_rng(0).normal(size=100_000)
    fit = watched(estimates)
    found = se_of_mean(fit.bootstrap("person", 400, rng=1))
    assert found == pytest.approx(100_000**-0.5, rel=0.1)
    assert max(fit._fitted.model.family.seen) < 500


@pytest.mark.parametrize("family", [gm.Spline(), gm.NPMLE(), gm.Efron(), gm.Gaussian()], ids=repr)
def test_refits_survive_saving_and_follow_the_seed(family, tmp_path):
    counts = np.random.default_rng(0).poisson(np.linspace(1, 9, 60))
    fit = gm.fit(gm.Poisson(counts), prior=family)
    booted = fit.bootstrap("parametric", 4, rng=1)
    booted.save(tmp_path / "fit.json")
    loaded = gm.load(tmp_path / "fit.json")
    assert booted.prior is fit.prior
    assert se_of_mean(loaded) == se_of_mean(fit.bootstrap("parametric", 4, rng=1)) > 0
    assert "4 bootstrap refits" in repr(loaded)
    assert np.isfinite(loaded.table().to_numpy()).all()
    assert np.isfinite(loaded.posterior(gm.Poisson([0, 5, 90]), plug_in=False).mean()).all()
    with pytest.raises(gm.InputError, match="original rows"):
        loaded.bootstrap()


def test_failed_refits_are_reported_and_many_are_an_error():
    with pytest.warns(RuntimeWarning, match="Another 1 did not converge"):
        booted = watched(failing=(5,)).bootstrap(replicates=100, rng=1)
    assert booted.details["bootstrap"] == {"kind": "person", "replicates": 99, "failed": 1}
    with pytest.raises(gm.ConvergenceError, match="3 of the first"):
        watched(failing=(5, 6, 7)).bootstrap(replicates=100, rng=1)


def test_the_progress_bar_is_optional(capsys):
    watched().bootstrap(replicates=3, rng=1)
    assert not capsys.readouterr().err
    watched().bootstrap(replicates=3, rng=1, progress=True)
    assert "3/3" in capsys.readouterr().err


def test_one_support_keeps_each_refit():
    rng = np.random.default_rng(0)
    priors = [Normal(rng.normal(0, 0.3), rng.uniform(0.7, 1.5)) for _ in range(40)]
    for _ in range(40):
        atoms = np.sort(np.append(0, rng.normal(size=10)))
        priors.append(Distribution(Support(atoms=atoms), np.where(atoms == 0, 0.5, 0.05)))
    for prior, draw in zip(
        priors, Draws.joined([Draws.of(p) for p in priors], np.ones(len(priors))), strict=True
    ):
        assert draw.mean() == pytest.approx(prior.mean(), abs=1e-3)
        assert draw.std() == pytest.approx(prior.std(), rel=5e-3)
        assert draw.pmf(0) == pytest.approx(prior.pmf(0), abs=0.06)


@pytest.mark.parametrize("clusters", [None, np.arange(200) // 2])
def test_a_resample_may_miss_a_rare_level(clusters):
    covariates = {"site": ["rare"] * 2 + ["usual"] * 198}
    fit = gm.fit(ESTIMATES, 0.5, prior=gm.Gaussian(), location=covariates, clusters=clusters)
    found = se_of_mean(fit.bootstrap(replicates=40, rng=0))
    assert found == pytest.approx(ESTIMATES.std() / np.sqrt(200), rel=0.35)


@pytest.mark.parametrize("persons", [1, 4])
def test_too_few_persons_are_not_resampled(persons):
    with pytest.raises(gm.InputError, match="far too short"):
        gm.fit(ESTIMATES[:persons], 0.5).bootstrap()
