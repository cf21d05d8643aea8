"""Number-right scores on one fixed form, whose unequal items make them less noisy than binomial.

Lord (1965) corrected the binomial by a term that gives the error variance which KR-20 implies, and
that can make a probability negative. Altham's (1978) multiplicative binomial does the same job:

    P(x | θ) ∝ C(n, x) exp(c x (n - x) + η x),   with η such that E x = n θ.

It is also what Rasch items of normally spread difficulties tend to.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import expit, gammaln, log_softmax, logit, logsumexp

from gmodel.arrays import Array
from gmodel.errors import InputError

LOGITS = np.sinh(np.linspace(-3.4, 3.4, 171))  # out to ±15, past which the correction is constant
# Of n·c. At the first the scores are twice as noisy as binomial, and at the last a tenth as noisy.
CONCENTRATIONS = (-1.0, 18.0)


@dataclass(frozen=True)
class FixedForm:
    """`items` is n and `concentration` is c, which is 0 for the binomial."""

    items: int
    concentration: float

    @classmethod
    def with_reliability(cls, kr20: float, items: int, scores: Array, weights: Array) -> Self:
        """The form on which these scores have an error variance of (1 - kr20) times their own."""
        from scipy.optimize import brentq

        persons = np.bincount(scores.astype(np.intp), weights, items + 1)
        shares, x = persons / persons.sum(), np.arange(items + 1)
        mean = shares @ x
        variance = shares @ (x - mean) ** 2
        # Scores shrunk to the true scores' variance stand in for them.
        true = logit(np.clip((mean + np.sqrt(kr20) * (x - mean)) / items, 1e-6, 1 - 1e-6))

        def reliability(scaled: float) -> float:
            return 1 - shares @ cls(items, scaled / items).variance(true) / variance

        least, most = map(reliability, CONCENTRATIONS) if variance else (np.nan, np.nan)
        if not least < kr20 < most:
            kr21 = items / (items - 1) * (1 - mean * (1 - mean / items) / (variance or np.nan))
            raise InputError(
                f"kr20 is {kr20:g}, which no form of {items} items could give with these scores. "
                f"Their KR-21 is {kr21:.2f}, and KR-20 is usually a little higher. Give the "
                "reliability of this form in this group, or leave it out."
            )
        return cls(items, brentq(lambda c: reliability(c) - kr20, *CONCENTRATIONS) / items)

    def log_ratio(self, scores: Array, theta: Array) -> Array:
        """log P(scores | θ) less its binomial value. θ is a logit, and the two broadcast."""
        tilt, log_total, _ = self._curves(theta)
        return self.concentration * scores * (self.items - scores) + tilt * scores - log_total

    def variance(self, theta: Array) -> Array:
        """Of the score, at these logits."""
        return self.items * expit(theta) * expit(-theta) * self._curves(theta)[2]

    def _curves(self, theta: Array) -> Array:
        return self._spline(np.clip(theta, self._spline.x[0], self._spline.x[-1]))

    @cached_property
    def _spline(self) -> Any:
        """By logit θ: η - logit θ, the log normaliser, and the variance over nθ(1 - θ)."""
        from scipy.interpolate import CubicSpline

        n, c, x = self.items, self.concentration, np.arange(self.items + 1)
        eta = LOGITS + c * (n - 1) * np.tanh(LOGITS / 2)  # which has about those logits
        logs = gammaln(n + 1) - gammaln(x + 1) - gammaln(n - x + 1) + c * x * (n - x)
        logs = logs + eta[:, None] * x
        chances = np.exp(log_softmax(logs, axis=1))
        right, wrong = chances @ x, chances @ (n - x)
        theta = np.log(right / wrong)
        variance = np.vecdot(chances, (x - right[:, None]) ** 2)
        log_total = logsumexp(logs, axis=1) - n * np.logaddexp(0, theta)
        return CubicSpline(theta, [eta - theta, log_total, n * variance / (right * wrong)], axis=1)
