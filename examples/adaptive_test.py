"""Run an adaptive test under a prior that was fitted to last year's cohort.

Everything is simulated: a bank of 500 items, and a population that is skewed and above average.
The same examinees then take the test under the fitted prior and under N(0, 1).
"""

import numpy as np
from scipy import stats

import gmodel as gm

rng = np.random.default_rng(0)
population = stats.gamma(3, loc=-0.2, scale=0.4)
bank = gm.Items({"a": rng.lognormal(0.2, 0.3, 500), "b": rng.normal(0.5, 1.2, 500), "g": 0.2})

form = bank.select(bank.names[:30])
last_year = form.simulate(population.rvs(3000, random_state=rng), rng=rng)
fit = gm.fit(gm.Responses(last_year, form))


def take(test: gm.AdaptiveTest, would_answer: dict[str, int]) -> gm.Examinee:
    """Ask the most informative item until the SD is below 0.3, or 30 have been asked."""
    examinee = test.start()
    while examinee.std() > 0.3 and len(examinee.answers) < 30:
        item = examinee.next_item()
        examinee = examinee.answer(item, would_answer[item])
    return examinee


theta = population.rvs(200, random_state=rng)
persons = [dict(zip(bank.names, row, strict=True)) for row in bank.simulate(theta, rng=rng)]

print("Prior     Items   Bias   RMSE")
for name, prior in {"fitted": fit, "N(0, 1)": stats.norm()}.items():
    test = gm.AdaptiveTest(bank, prior)
    done = [take(test, person) for person in persons]
    error = np.array([examinee.mean() for examinee in done]) - theta
    length = np.mean([len(examinee.answers) for examinee in done])
    print(f"{name:8}{length:7.1f}{error.mean():7.2f}{np.sqrt(np.mean(error**2)):7.2f}")
