"""True scores and classification from what agencies publish, beside the methods in use.

Every sample is the expected frequency table of PERSONS persons, so a cell is a method's own error,
free of sampling noise. The truth comes from the items' curves and the population, by summation.

    python benchmarks/true_scores.py
"""

import numpy as np
from scipy import optimize, special, stats
from tables import markdown, markdown_row

import gmodel as gm

PERSONS = 50_000
THETA = np.linspace(-6, 7, 1301)
POPULATIONS = {
    "normal": stats.norm.pdf(THETA),
    "skewed": stats.gamma.pdf(THETA + 2, 4, scale=0.5),
    "two peaks": 0.35 * stats.norm.pdf(THETA, -1.1, 0.55) + 0.65 * stats.norm.pdf(THETA, 0.6, 0.55),
}
CUTS = np.array([-0.805, 0.205, 1.105])  # between the points of THETA
SHARES = np.linspace(0.1, 0.9, 25)


class Form:
    """A test, and on THETA the exact chance of each raw score."""

    def __init__(self, model, length):
        rng = np.random.default_rng(length)
        slopes = np.ones(length) if model == "Rasch" else rng.uniform(0.8, 2, length)
        guess, places = 0.2 * (model == "3PL"), np.linspace(-2, 2, length)
        self.items = gm.Items({"a": slopes, "b": places, "g": np.full(length, guess)})
        self.right = guess + (1 - guess) * special.expit(slopes * (THETA[:, None] - places))
        self.length, self.raw, self.true = length, np.arange(length + 1), self.right.sum(axis=1)
        self.chances = np.array([stats.poisson_binom.pmf(k, self.right) for k in self.raw])

    def published(self):
        """Whole-number scale scores of 740 + 33 θ from 650 to 850, with their CSEMs."""
        theta = np.interp(self.raw.clip(0.3, self.length - 0.3), self.true, THETA)
        score = np.clip(740 + 33 * theta, 650, 850)
        return score.round(), (33 * self.items.information((score - 740) / 33) ** -0.5).round()

    def kr20(self, mass):
        shares, p = self.chances @ mass, mass @ self.right
        variance = shares @ self.raw**2 - (shares @ self.raw) ** 2
        return self.length / (self.length - 1) * (1 - p @ (1 - p) / variance)


def indices(mass, true_level, by_level):
    """Accuracy and consistency, given the chance of each level (levels, points)."""
    return mass @ by_level[true_level, np.arange(len(mass))], mass @ (by_level**2).sum(axis=0)


def merged(chances, level):
    return (level == np.arange(len(CUTS) + 1)[:, None]) @ chances


def four_parameter_beta(moments):
    """Points and masses of the beta with these four raw moments, or else with the first two."""
    m1, m2, m3, m4 = moments
    variance = m2 - m1**2
    skew = (m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5
    kurtosis = (m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4) / variance**2
    with np.errstate(invalid="ignore"):
        total = 6 * (kurtosis - skew**2 - 1) / (6 + 3 * skew**2 - 2 * kurtosis)
        root = skew * (total + 2) / np.sqrt((total + 2) ** 2 * skew**2 + 16 * (total + 1))
        a, b = total / 2 * (1 - root), total / 2 * (1 + root)
        width = total * np.sqrt(variance * (total + 1) / (a * b))
    low = m1 - width * a / total
    if not (total > 0 and low >= 0 and low + width <= 1):
        total, low, width = m1 * (1 - m1) / variance - 1, 0, 1
        a, b = m1 * total, (1 - m1) * total
    return low + width * stats.beta.ppf((np.arange(2000) + 0.5) / 2000, a, b), np.full(2000, 5e-4)


def true_moments(shares, scores, n, k=0.0):
    """Of the true proportions, from factorial moments, with Lord's (1965) correction k."""
    moments = [1.0]
    for r in range(1, 5):
        falling = shares @ special.poch(scores - r + 1, r) / special.poch(n - r + 1, r)
        excess = k * r * (r - 1) / (n * (n - 1))
        moments.append((falling + excess * moments[-1]) / (1 + excess))
    return moments[1:]


def hanson(shares, n, reliability):
    """The four-parameter beta under Lord's two-term compound binomial."""
    x = np.arange(n + 1)
    variance = shares @ x**2 - (shares @ x) ** 2

    def gap(k):
        m1, m2 = true_moments(shares, x, n, k)[:2]
        return n**2 * (m2 - m1**2) - reliability * variance

    return four_parameter_beta(true_moments(shares, x, n, optimize.brentq(gap, -n / 4, n)))


def livingston_lewis(shares, n, reliability, raw_cuts, true_cuts):
    """A four-parameter beta, with binomial errors at the effective test length."""
    p = np.arange(n + 1) / n
    mean = shares @ p
    variance = shares @ p**2 - mean**2
    length = round((mean * (1 - mean) - reliability * variance) / (variance * (1 - reliability)))
    true, mass = four_parameter_beta(true_moments(shares, p * length, length))
    # Each score of the effective test is spread over its unit interval.
    upper = np.arange(length + 1) + 0.5
    below = np.clip((raw_cuts[:, None] - 0.5) / n * length - upper + 1, 0, 1)
    chances = below @ stats.binom.pmf(np.arange(length + 1)[:, None], length, true)
    level = np.searchsorted(true_cuts / n, true)
    return indices(mass, level, np.diff(chances, axis=0, prepend=0, append=1))


def rudner(shares, score, csem, cuts):
    """Each score is taken as true, with normal errors of its own CSEM."""
    by_level = np.diff(special.ndtr((cuts[:, None] - score) / csem), axis=0, prepend=0, append=1)
    return indices(shares, np.searchsorted(cuts, score, "right"), by_level)


def overall(fit, cuts, **options):
    found = fit.classification(cuts, **options).loc["overall", "estimate"]
    return found["accuracy"], found["consistency"]


def classification():
    columns = ["Items", "Population", "Truth", "`SumScores`", "Published table", "`kr20`"]
    print(markdown([*columns, "Livingston-Lewis", "Rudner"]))
    for model, length in ("Rasch", 40), ("3PL", 40):
        form = Form(model, length)
        (score, csem), scaled = form.published(), 740 + 33 * CUTS
        raw_cuts, true_cuts = np.searchsorted(score, scaled), form.items.expected_score(CUTS)
        for name, density in POPULATIONS.items():
            mass = density / density.sum()
            shares, kr20 = form.chances @ mass, form.kr20(mass)
            by_level = merged(form.chances, np.searchsorted(raw_cuts, form.raw, "right"))
            truth = np.array(indices(mass, np.searchsorted(CUTS, THETA), by_level))
            summed, table, binomial = (
                gm.fit(data, weights=PERSONS * shares)
                for data in (
                    gm.SumScores(form.raw, form.items),
                    gm.Scores(score, csem, "ml"),
                    gm.Binomial(form.raw, length, kr20=kr20),
                )
            )
            found = [
                overall(summed, CUTS, raw_cuts=raw_cuts),
                overall(table, scaled),
                overall(binomial, true_cuts, scale=(0, length), raw_cuts=raw_cuts),
                livingston_lewis(shares, length, kr20, raw_cuts, true_cuts),
                rudner(shares, score, csem, scaled),
            ]
            cells = ["{:+.1f}, {:+.1f}".format(*100 * (each - truth)) for each in found]
            label = [f"{length} {model}", name, "{:.1f}, {:.1f}".format(*100 * truth)]
            print(markdown_row([*label, *cells]), flush=True)


def distribution():
    """The error in SD(G) in percent, and the worst error in a share above a cut, in points."""
    columns = ["Items", "Population", "`SumScores`", "Published table", "`Binomial`", "`kr20`"]
    print(markdown([*columns, "Four-parameter beta"]))
    for model, length in ("Rasch", 20), ("3PL", 40):
        form = Form(model, length)
        own = stats.beta.pdf((form.true / length - 0.25) / 0.7, 3, 2.2) * np.gradient(form.true)
        for name, density in (POPULATIONS | {"four-parameter beta": own}).items():
            mass = density / density.sum()
            shares, kr20 = form.chances @ mass, form.kr20(mass)
            cuts = np.interp(1 - SHARES, mass.cumsum() - mass / 2, THETA)
            cells = []
            on_theta = THETA, cuts
            on_scale = 740 + 33 * THETA, 740 + 33 * cuts
            as_share = form.true / length, form.items.expected_score(cuts) / length
            for data, (values, at) in (
                (gm.SumScores(form.raw, form.items), on_theta),
                (gm.Scores(*form.published(), "ml"), on_scale),
                (gm.Binomial(form.raw, length), as_share),
                (gm.Binomial(form.raw, length, kr20=kr20), as_share),
                (None, as_share),
            ):
                if data is None:
                    points, _ = hanson(shares, length, kr20)
                    sd, above = points.std(), (points > at[:, None]).mean(axis=1)
                else:
                    prior = gm.fit(data, weights=PERSONS * shares).prior
                    sd, above = prior.std(), prior.sf(at)
                error = sd / np.sqrt(mass @ values**2 - (mass @ values) ** 2) - 1
                cells.append(f"{100 * error:+.1f}, {100 * np.abs(above - SHARES).max():.1f}")
            print(markdown_row([f"{length} {model}", name, *cells]), flush=True)


if __name__ == "__main__":
    distribution()
    print()
    classification()
