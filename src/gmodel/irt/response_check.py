"""Whether answers grossly contradict their items' curves, as after a wrong key or a wrong D.

Real answers never fit exactly, so a test of fit would stop every large study. Instead the table
as it was read competes with the usual mistakes, each of which predicts curves of its own. A
mistake is found if the answers are far likelier under it than under the table, and likelier than
under curves halfway between the two, where ordinary misfit lies.

G is estimated freely under each reading, so any population will do, such as one part of a sorted
file. The likelihood ignores how items were chosen, so an adaptive test will do too.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.special import expit

from gmodel.arrays import Array
from gmodel.data.base import even_rows
from gmodel.errors import InputError
from gmodel.irt.item_models import Bank
from gmodel.irt.item_sums import Counts
from gmodel.irt.item_tables import listed

EVIDENCE = 16.0  # a log likelihood ratio that a true table allows with chance below e^-16 = 1e-7
PAST_HALFWAY = EVIDENCE / 4  # half the distance gives a quarter of the log ratio
GROSS_GAIN = 0.1  # per answer to one item: nearly the most that a drift of one logit can give
GROSS_GAP = 0.25  # in an item's share of answers: more than such a drift can give
LAPSE = 1e-3  # added to every chance, so that a few careless answers decide nothing
NORMAL_METRIC = 1.7
WRONG_OPTIONS = 3  # of a multiple-choice item, taken as equally attractive

FEWEST_PERSONS = 20  # fewer seldom give the evidence, and scoring one person must stay quick
PERSONS = 1_000  # enough to find any of the mistakes, if each meets most items
ANSWERS_PER_ITEM = 200  # sought by taking more persons, if each meets few
MOST_ANSWERS = 400_000
#: Quantiles of the persons that serve as nodes, and EM steps: for a first look, then to be sure.
QUICK, THOROUGH = (12, 10), (48, 200)


def persons_to_check(weights: Array, answers_each: float, items: int) -> Array:
    """The rows of an even sample of persons, whose size bounds the cost."""
    wanted = max(PERSONS, ANSWERS_PER_ITEM * items / answers_each)
    return even_rows(weights, max(FEWEST_PERSONS, int(min(wanted, MOST_ANSWERS / answers_each))))


def refuse_contradictions(
    bank: Bank, names: Array, counts: Counts, centre: Array, width: Array
) -> None:
    """`counts` has a row per person, whose likelihood has roughly this `centre` and `width`."""
    suspects = list(MISTAKES)
    for detail, steps in QUICK, THOROUGH:
        curves = Curves.of(bank, _nodes(centre, width, detail))
        findings = list(Evidence(curves, counts.astype(float), steps).findings(suspects))
        if not findings:
            return
        suspects = [finding.mistake for finding in findings]
    _, mistake, items = max(findings, key=lambda finding: finding.gain)
    raise InputError(
        f"The answers contradict the item table at {listed('item', names[items], 10)}: "
        f"{mistake.message} To go on regardless, give Responses(..., check=False) or, on the "
        "command line, --no-item-check."
    )


def _nodes(centre: Array, width: Array, detail: int) -> Array:
    """Close together where the persons are, and evenly spaced to well beyond them."""
    even = np.linspace(np.min(centre - 2 * width), np.max(centre + 2 * width), detail + 4)
    return np.union1d(even, np.quantile(centre, (np.arange(detail) + 0.5) / detail))


class Curves(NamedTuple):
    """The `chances` (curves, nodes) as the table has them, and as each mistake would."""

    bank: Bank
    theta: Array
    chances: Array
    category: Array
    item: Array
    top: Array

    @classmethod
    def of(cls, bank: Bank, theta: Array) -> "Curves":
        category, item = bank.curves
        chances = np.exp(bank.log_chances(np.arange(len(item)), theta[None]))
        return cls(bank, theta, chances, category, item, bank.sizes[item] - 1)

    def reversed(self) -> Array:
        return self._moved(self.top - self.category, self.chances)

    def distractor(self) -> Array:
        return self._binary(self._moved(0 * self.top, self.chances) / WRONG_OPTIONS)

    def shifted(self, by: int) -> Array:
        end = self.category == (self.top if by > 0 else 0)
        return self._moved(self.category - by, self.chances) + end[:, None] * self.chances

    def stretched(self, factor: float) -> Array:
        """The thresholds spread by `factor`. With G free, that is the same as D times it."""
        bank = self.bank
        at_middle = bank.slope[:, None] * bank.scoring * bank.region[0]
        intercepts = factor * (bank.intercepts + at_middle) - at_middle
        return Curves.of(replace(bank, intercepts=intercepts), self.theta).chances

    def mirrored(self) -> Array:
        """The difficulties with the other sign. With G free, that is every answer reversed."""
        turned = Curves.of(self.bank, 2 * self.bank.region[0] - self.theta)
        bounded = (self.bank.lower > 0) | (self.bank.upper < 1)
        lower, upper = self.bank.lower[self.item, None], self.bank.upper[self.item, None]
        return np.where(
            bounded[self.item, None],
            self._binary(lower + upper - turned._moved(self.top, turned.chances)),
            turned.reversed(),
        )

    def ideal_point(self) -> Array:
        return self._binary(np.exp(-(self._logits(1) ** 2) / 2))

    def sequential(self) -> Array:
        """Each step is tried only by those who passed the last."""
        reach = np.where(self.category[:, None] > 0, expit(self._logits(self.category)), 1)
        for category in range(2, self.top.max() + 1):
            own = np.flatnonzero(self.category == category)
            reach[own] *= reach[self.bank.curve_of[self.item[own], category - 1]]
        return reach - self._moved(self.category + 1, reach)

    def other_model(self) -> Array:
        """Graded thresholds as partial credit steps, and steps that are in order as thresholds."""
        bank = self.bank
        as_graded = _is_in_order(bank)[:, None]
        steps = np.diff(bank.intercepts, prepend=0)
        intercepts = np.where(as_graded, steps, bank.intercepts.cumsum(axis=1))
        scoring = np.where(as_graded, 1, np.arange(steps.shape[1])) + 0 * intercepts
        slope = bank.slope * bank.scoring[:, 1]
        other = Bank(as_graded[:, 0], slope, scoring, intercepts, bank.lower, bank.upper)
        return Curves.of(other, self.theta).chances

    def _logits(self, category: Array | int) -> Array:
        slope, intercept = self.bank.slope[self.item], self.bank.intercepts[self.item, category]
        return slope[:, None] * self.theta + intercept[:, None]

    def _binary(self, right: Array) -> Array:
        return np.where(self.category[:, None] > 0, right, 1 - right)

    def _moved(self, category: Array, values: Array) -> Array:
        """Each curve takes the values of this `category` of its item, or 0 if there is none."""
        within = np.clip(category, 0, self.top)
        return values[self.bank.curve_of[self.item, within]] * (within == category)[:, None]


def _is_in_order(bank: Bank) -> Array:
    """Which items are partial credit ones whose steps get harder."""
    return ~bank.graded & ~(np.diff(bank.intercepts, 2) >= 0).any(axis=1)


class Mistake(NamedTuple):
    """What it would make of the curves of the items that it can befall, singly or all together."""

    message: str
    chances: Callable[[Curves], Array]
    befalls: Callable[[Bank], Array] = lambda bank: bank.sizes > 1
    singly: bool = False


def _is_binary(bank: Bank) -> Array:
    return bank.sizes == 2


def _has_steps(bank: Bank) -> Array:
    return bank.sizes > 2


_KEY = "persons who do better on the rest do worse there. Check the key, and any reverse scoring."
_SHIFT = "the categories are one too {}. Check their coding, and lowest=."
_D = "they fit slopes {} 1.7 times as steep. Check D: it is 1.7 only on the normal metric."
_UNSUPPORTED = "they fit mirt's {} model, which gmodel lacks. Calibrate with another itemtype."
#: Stands for any other cause: no curves are better than the table's, but its shares are far off.
UNKNOWN = Mistake(
    "the scores there are far from those expected. Check the key, the order of the columns, and "
    "that the parameters are this test's.",
    lambda curves: curves.chances,
    singly=True,
)
MISTAKES = (
    Mistake(_KEY, Curves.reversed, singly=True),
    Mistake(_KEY, Curves.distractor, _is_binary, singly=True),
    *(
        Mistake(_SHIFT.format(side), lambda c, by=by: c.shifted(by), _has_steps, singly)  # type: ignore[misc]
        for side, by in (("high", 1), ("low", -1))
        for singly in (True, False)
    ),
    Mistake(_D.format("about"), lambda curves: curves.stretched(NORMAL_METRIC)),
    Mistake(_D.format("about 1 /"), lambda curves: curves.stretched(1 / NORMAL_METRIC)),
    Mistake(
        "the hard items are the easy ones. Check the sign of b, and that 1 means right.",
        Curves.mirrored,
    ),
    Mistake(
        _UNSUPPORTED.format("ideal"),
        Curves.ideal_point,
        lambda bank: _is_binary(bank) & (bank.lower == 0) & (bank.upper == 1),
    ),
    Mistake(
        _UNSUPPORTED.format("sequential or Tutz"),
        Curves.sequential,
        lambda bank: _has_steps(bank) & bank.graded,
    ),
    Mistake(
        'they fit the other of model="grm" and model="gpcm". Check which was calibrated.',
        Curves.other_model,
        lambda bank: _has_steps(bank) & (bank.graded | _is_in_order(bank)),
    ),
    UNKNOWN,
)


class Finding(NamedTuple):
    gain: float
    mistake: Mistake
    items: Array


class Evidence:
    """The sample's posteriors under the table, against which each mistake is weighed."""

    def __init__(self, curves: Curves, counts: Counts, steps: int) -> None:
        self.curves, self.counts, self.steps = curves, counts, steps
        self.log_likelihood, self.posterior = self._fit(curves.chances)
        self.person, self.curve = coo_array(counts).coords
        self.answers = self._by_item(np.ones(len(self.curve)))

    def findings(self, mistakes: list[Mistake]) -> Iterator[Finding]:
        curves = self.curves
        for mistake in mistakes:
            if not (items := mistake.befalls(curves.bank) & (self.answers > 0)).any():
                continue
            if mistake is UNKNOWN:
                gain, items = 0.0, self._far_off()
            else:
                rival = np.where(items[curves.item, None], mistake.chances(curves), curves.chances)
                gain, found = self._singly(rival) if mistake.singly else self._together(rival)
                items &= found
            if items.any():
                yield Finding(gain, mistake, items)

    def _together(self, rival: Array) -> tuple[float, Array]:
        height = self._fit(rival)[0]
        found = height > self.log_likelihood + EVIDENCE and (
            height > self._fit((rival + self.curves.chances) / 2)[0] + PAST_HALFWAY
        )
        return height - self.log_likelihood, np.array(found)

    def _singly(self, rival: Array) -> tuple[float, Array]:
        """A person's likelihood ratio is the posterior mean of that of the answer."""
        ratios = (rival + LAPSE) / (self.curves.chances + LAPSE)
        if isinstance(self.counts, np.ndarray):
            ratio = (self.posterior @ ratios.T)[self.person, self.curve]
        else:
            ratio = np.vecdot(self.posterior[self.person], ratios[self.curve])
        gain, halfway = self._by_item(np.log(ratio)), self._by_item(np.log((1 + ratio) / 2))
        found = (gain > EVIDENCE + GROSS_GAIN * self.answers) & (gain > halfway + PAST_HALFWAY)
        return gain[found].sum(), found

    def _far_off(self) -> Array:
        """Where the share up to some category is off by more than the DKW bound allows for."""
        bank, _, chances, category, item, _ = self.curves
        seen = self.counts.T @ self.posterior  # Bock and Aitkin's expected counts at each node
        asked = np.zeros((len(bank), seen.shape[1]))
        np.add.at(asked, item, seen)
        excess = np.zeros(bank.intercepts.shape)
        excess[item, category] = np.sum(seen - asked[item] * chances, axis=1)
        gap = np.abs(excess.cumsum(axis=1)).max(axis=1)
        return gap > GROSS_GAP * self.answers + np.sqrt(EVIDENCE * self.answers / 2)

    def _fit(self, chances: Array) -> tuple[float, Array]:
        """The log-likelihood and the posteriors, after EM steps towards the best G on the nodes."""
        logs = self.counts @ np.log(
            (chances + LAPSE) / (1 + LAPSE * (self.curves.top[:, None] + 1))
        )
        peak = logs.max(axis=1)
        likelihood = np.exp(np.maximum(logs - peak[:, None], -100))
        mass = np.full(logs.shape[1], 1 / logs.shape[1])
        for _ in range(self.steps):
            mass = np.maximum(mass * (1 / (likelihood @ mass) @ likelihood) / len(logs), 1e-100)
        marginal = likelihood @ mass
        return np.sum(peak + np.log(marginal)), likelihood * mass / marginal[:, None]

    def _by_item(self, values: Array) -> Array:
        return np.bincount(self.curves.item[self.curve], values, len(self.curves.bank))
