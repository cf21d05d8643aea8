"""Whether answers grossly contradict their items' curves, as after a wrong key or a wrong D.

Real answers never fit exactly, so a test of fit would stop every large study. Instead the table
as it was read competes with the usual mistakes, each of which predicts curves of its own. A
mistake is found if the answers are far likelier under it than under the table, and likelier than
under curves halfway between the two, where ordinary misfit lies.

G is estimated freely under each reading, so any population will do. The likelihood ignores how
items were chosen, so an adaptive test will do too. Persons who were chosen by their answers, as in
one part of a sorted file, follow no population's model, and are let through.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.special import expit

from gmodel.arrays import Array
from gmodel.data.base import even_rows
from gmodel.errors import InputError, listed
from gmodel.irt.item_models import Bank
from gmodel.irt.item_sums import Counts

EVIDENCE = 16.0  # a log likelihood ratio that a true table allows with chance below e^-16 = 1e-7
PAST_HALFWAY = EVIDENCE / 4  # half the distance gives a quarter of the log ratio
GROSS_GAIN = 0.1  # per answer to one item: nearly the most that a drift of one logit can give
GROSS_GAP = 0.25  # in an item's share of answers: more than such a drift can give
LAPSE = 1e-3  # added to every chance, so that a few careless answers decide nothing
NORMAL_METRIC = 1.7
WRONG_OPTIONS = 3  # of a multiple-choice item, taken as equally attractive
SELECTED = 0.1  # the share of replicates that no sample like the one at hand could have held
MANY_ANSWERS = 10  # a person; from here on, selection by the total hardly bends any one item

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
        evidence = Evidence(curves, counts.astype(float), steps)
        if not (findings := list(evidence.findings(suspects))):
            return
        suspects = [finding.mistake for finding in findings]
    if not (findings := evidence.despite_selection(findings)):
        return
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
_D = "they fit slopes about {} times the table's. Check D, which is 1.7 on the normal metric alone."
_UNSUPPORTED = "they fit mirt's {} model, which gmodel lacks. Calibrate with another itemtype."
REVERSED = Mistake(_KEY, Curves.reversed, singly=True)
#: Stands for any other cause: an item's shares are far off, and no known mistake explains it.
UNKNOWN = Mistake(
    "the scores there are far from those expected. Check the key, the order of the columns, and "
    "that the parameters are this test's.",
    lambda curves: curves.chances,
    singly=True,
)
MISTAKES = (
    REVERSED,
    Mistake(_KEY, Curves.distractor, _is_binary, singly=True),
    *(
        Mistake(_SHIFT.format(side), partial(Curves.shifted, by=by), _has_steps, singly)
        for side, by in (("high", 1), ("low", -1))
        for singly in (True, False)
    ),
    Mistake(_D.format(1.7), partial(Curves.stretched, factor=NORMAL_METRIC)),
    Mistake(_D.format(0.6), partial(Curves.stretched, factor=1 / NORMAL_METRIC)),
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
        self._flat = (counts.sum(axis=0) / np.maximum(self.answers[curves.item], 1))[:, None]

    def findings(self, mistakes: list[Mistake]) -> Iterator[Finding]:
        curves, explained = self.curves, np.zeros(len(self.answers), dtype=bool)
        for mistake in mistakes:
            if not (items := mistake.befalls(curves.bank) & (self.answers > 0)).any():
                continue
            if mistake is UNKNOWN:
                items = self._far_off()
                items &= (items & ~explained).any()
                gain = self._gains(self._flat, curves.chances, self.posterior)[items].sum()
            else:
                rival = np.where(items[curves.item, None], mistake.chances(curves), curves.chances)
                is_key = mistake.message == _KEY
                gain, found = (
                    self._singly(rival, is_key) if mistake.singly else self._together(rival)
                )
                items &= found
                explained |= items & mistake.singly
            if items.any():
                yield Finding(gain, mistake, items)

    def despite_selection(self, findings: list[Finding]) -> list[Finding]:
        """Those that stand if replicates of the persons show that these were chosen by answer."""
        bank, theta, _, category, item, _ = self.curves
        rng, asked = np.random.default_rng(0), item[self.curve]
        node = np.argmax(self.posterior.cumsum(axis=1) > rng.random((len(self.posterior), 1)), 1)
        both = category[self.curve], bank.draw(asked, theta[node[self.person]], rng)

        def totals(by_item: Array, missing: int = 0) -> list[Array]:
            return [np.bincount(self.person, by_item[asked] * (x - missing)) for x in both]

        # Persons with the lowest or highest possible score tell nothing of the items.
        scores, most = totals(np.ones(len(bank))), np.bincount(self.person, bank.sizes[asked] - 1)
        telling = np.count_nonzero((scores[1] > 0) & (scores[1] < most))

        def is_cut_off(seen: Array, again: Array) -> bool:
            return np.sum((again < seen.min()) | (again > seen.max())) > SELECTED * telling

        seen, again = (len(np.unique(keys)) / len(keys) for keys in totals(rng.random(len(bank))))
        if seen == 1 and again < 1 - SELECTED:  # a list of patterns, without their frequencies
            return []
        # A part of a file sorted by pattern, from either end, with blanks first or last.
        base = int(bank.sizes.max()) + 1
        exact = 50 // np.log2(base)  # as many digits as a float holds
        digits = np.floor(float(base) ** np.maximum(exact - 1 - np.arange(len(bank)), -1))
        for places, missing in product((digits, digits[::-1]), (-1, base - 1)):
            steps = np.diff((keys := totals(places, missing))[0])
            if (np.all(steps >= 0) or np.all(steps <= 0)) and is_cut_off(*keys):
                return []
        if is_cut_off(*scores):
            is_long = len(asked) >= MANY_ANSWERS * len(self.posterior)
            return [finding for finding in findings if is_long and finding.mistake is REVERSED]
        return findings

    def _together(self, rival: Array) -> tuple[float, Array]:
        height = self._fit(rival)[0]
        found = height > self.log_likelihood + EVIDENCE and (
            height > self._fit((rival + self.curves.chances) / 2)[0] + PAST_HALFWAY
        )
        return height - self.log_likelihood, np.array(found)

    def _singly(self, rival: Array, is_key: bool) -> tuple[float, Array]:
        chances, item = self.curves.chances, self.curves.item
        gain = self._gains(rival, chances, self.posterior)
        if (likely := gain > EVIDENCE).any():
            halfway = self._gains((rival + chances) / 2, chances, self.posterior)
            likely &= gain > halfway + PAST_HALFWAY
        is_gross = gain > EVIDENCE + GROSS_GAIN * self.answers
        if is_key and (likely & ~is_gross).any():
            # However small its gain, a falling curve that beats every flat one is not drift.
            rival = np.where(likely[item, None], rival, chances)
            is_gross |= self._gains(self._flat, rival, self._fit(rival)[1]) < -PAST_HALFWAY
        return gain[likely & is_gross].sum(), likely & is_gross

    def _gains(self, new: Array, old: Array, posterior: Array) -> Array:
        """The log likelihood ratio of each item's `new` curves, from posteriors under `old`."""
        ratios = (new + LAPSE) / (old + LAPSE)
        if isinstance(self.counts, np.ndarray):
            return self._by_item(np.log((posterior @ ratios.T)[self.person, self.curve]))
        return self._by_item(np.log(np.vecdot(posterior[self.person], ratios[self.curve])))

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
