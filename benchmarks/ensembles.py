"""What ranks, triple-goal scores and other results about the group cost for a million persons."""

import time

import numpy as np
from shapes import SHAPES
from tables import markdown

import gmodel as gm


def speed() -> None:
    """CPU seconds for a million persons."""
    rng, n = np.random.default_rng(0), 10**6
    theta, covariate = SHAPES["bimodal"].rvs(n, rng=rng), rng.normal(size=n)
    usual = rng.uniform(0.3, 0.8, n)
    designs = {
        "SEs 0.3 to 0.8": (usual, None),
        "with a covariate": (usual, covariate),
        "SEs 0.001 to 10": (10 ** rng.uniform(-3, 1, n), None),
    }
    jobs = {
        "intervals": gm.Posterior.interval,
        "ranks": gm.Posterior.rank_columns,
        "triple-goal": gm.Posterior.triple_goal,
        "one plausible value": gm.Posterior.plausible_values,
        "chance of top 10%": lambda posterior: posterior.chance_of_top(share=0.1),
    }
    rows = []
    gm.fit(covariate[:100], 1)  # so that imports are not timed
    for name, (se, location) in designs.items():
        data = gm.Estimates(rng.normal(theta + (0 if location is None else location), se), se)
        seconds, posterior = _timed(_fit_and_means, data, location)
        times = [seconds, *(_timed(job, posterior)[0] for job in jobs.values())]
        rows.append([name, *(f"{value:.2f}" for value in times)])
    print(markdown(["Data", "fit and means", *jobs], rows), end="\n\n", flush=True)


def _fit_and_means(data: gm.Data, location: np.ndarray | None) -> gm.Posterior:
    posterior = gm.fit(data, location=location).posterior()
    posterior.mean()
    return posterior


def _timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


if __name__ == "__main__":
    speed()
