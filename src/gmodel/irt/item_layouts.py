"""The layouts in which people and programs write item parameters, with a reader for each."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gmodel.arrays import Array
from gmodel.errors import InputError, listed
from gmodel.irt.item_tables import ItemTable

# Headings. The short ones without vowels are those of R's ltm.
SLOPE = r"a|a1|alpha|slope|discrim|discrimination|dscrmn"
DIFFICULTY = r"b|beta|difficulty|location|dffclt"
THRESHOLDS = r"(?:b|cb|threshold)[_.]?#"
INTERCEPT, INTERCEPTS = r"d|intercept", r"d[_.]?#"
LOWER = r"g|guess|guessing|lower|lower[_. ]asymptote|gussng"
UPPER = r"u|upper|upper[_. ]asymptote"
FURTHER_DIMENSION = r"a(?:[2-9]|\d\d+)|b\.cat\d+\.dim(?:[2-9]|\d\d+)"
#: Columns that mirt writes only for a model that gmodel lacks.
OTHER_MODELS = {"logs": "5PL", "t1": "ggum", "s1": "spline", "omega": "monopoly"}
STEP_ROUNDING = 0.006  # the most that a parameter printed to two decimals is off


class Parameters(NamedTuple):
    """What a table says of its items. Columns by category start at 1, and end in NaN.

    Attributes
    ----------
    difficulties, intercepts
        b_k, and d_k in a θ + d_k (graded) or k a θ + d_k (partial credit). One of them will do.
    scoring
        What stands for k there, from category 0 on.
    partial_credit, graded
        Which items' columns show that they have this model, or suggest it.
    doubt
        Why the table cannot be read unless the model is stated.
    """

    slope: Array
    lower: Array
    upper: Array
    difficulties: Array = np.full((1, 1), np.nan)
    intercepts: Array = np.full((1, 1), np.nan)
    scoring: Array = np.full((1, 1), np.nan)
    partial_credit: Array = np.array(False)
    graded: Array = np.array(False)
    doubt: str = ""


def read_parameters(table: ItemTable) -> Parameters:
    for heading in table.headings("|".join(OTHER_MODELS)):
        remedy = "Calibrate with another itemtype, or give the scores to Scores."
        problem = f"belongs to mirt's {OTHER_MODELS[heading]} model, which gmodel lacks,"
        table.refuse(f"The column {heading}", ~np.isnan(table.column(heading)), problem, remedy)
    for heading in table.headings(FURTHER_DIMENSION):
        loads = np.abs(table.column(re.escape(heading))) > 0
        remedy = "θ must be one trait. For mirt's nominal model, export with IRTpars = FALSE."
        table.refuse(heading, loads, "is a slope on another dimension", remedy)
    return _layout(table)(table)


def _layout(table: ItemTable) -> Callable[[ItemTable], Parameters]:
    if table.headings(r"axsi_\.cat1"):
        return _tam_item
    if table.headings("xsi"):
        return _tam_xsi
    if table.named and {"alpha", "beta"} <= set(table.given) and not table.headings(f"{LOWER}|c"):
        return _tam_item_irt
    has_steps = ~np.isnan(table.column(DIFFICULTY) + table.column(INTERCEPTS.replace("#", "2")))
    if has_steps.any() or table.headings(r"tau(?:\.cat|_)?1"):
        return _location_and_steps
    return _mirt if table.headings("a1|ak1|d0") else _plain


def _plain(table: ItemTable) -> Parameters:
    """a, with b or b1, b2, ..., or with the intercepts d or d1, d2, ..."""
    slope, difficulties = table.column(SLOPE, 1.0), _thresholds(table, THRESHOLDS, DIFFICULTY)
    lower = _guessing(table, slope * difficulties[:, 0], table.column("c"))
    intercepts = _thresholds(table, INTERCEPTS, INTERCEPT)
    return Parameters(slope, lower, table.column(UPPER), difficulties, intercepts)


def _location_and_steps(table: ItemTable) -> Parameters:
    """Step k is b − d_k, as NAEP and TIMSS publish it, or b + tau_k, as Andrich wrote it."""
    slope, location = table.column(SLOPE, 1.0), table.column(DIFFICULTY)
    is_tau = bool(table.headings(r"tau(?:\.cat|_)?1"))
    steps = _thresholds(table, r"tau(?:\.cat|_)?#") if is_tau else -_thresholds(table, INTERCEPTS)
    table.refuse(
        "The sum of d1, d2, ...",
        (np.abs(np.nansum(steps, axis=1)) > STEP_ROUNDING * steps.shape[1]) & (not is_tau),
        "is not 0, as it is for steps around a location b,",
        "If they are intercepts, leave b empty. Otherwise give each step whole, as b1, b2, ...",
    )
    has_steps = ~np.isnan(steps[:, 0])
    steps[~has_steps, 0] = 0
    lower = _guessing(table, slope * location, table.column("c"))
    difficulties = location[:, None] + steps
    return Parameters(
        slope, lower, table.column(UPPER), difficulties, partial_credit=has_steps & is_tau
    )


def _mirt(table: ItemTable) -> Parameters:
    """`coef(mod, simplify = TRUE)$items`, which is also how `Items.to_dict` writes them."""
    slope, c = table.column(SLOPE, 1.0), table.column("c")
    steps, scoring = _thresholds(table, THRESHOLDS, DIFFICULTY), table.by_category("ak#", first=0)
    intercepts, first = _thresholds(table, INTERCEPTS, INTERCEPT), table.column("d0")
    # In a rating scale, c is added to each step's logit. Its graded twin has the same columns.
    rating = ~np.isnan(c) & ~np.isnan(steps[:, 1:]).all(axis=1)
    rating &= c[rating].any()
    table.refuse(
        "A location c beside a slope that is not 1",
        rating & (slope != 1),
        "marks mirt's grsm model, which gmodel lacks,",
        'Calibrate with itemtype = "graded", or give each threshold whole and leave c out.',
    )
    steps[rating] -= c[rating, None]
    partial_credit = rating | ~np.isnan(first) | ~np.isnan(scoring).all(axis=1)
    return Parameters(
        slope,
        _guessing(table, slope * steps[:, 0], np.where(rating, np.nan, c)),
        table.column(UPPER),
        steps,
        intercepts - np.nan_to_num(first)[:, None],
        scoring,
        partial_credit,
        graded=~np.isnan(intercepts[:, 0]) & ("a1" in table.given),
    )


def _tam_item(table: ItemTable) -> Parameters:
    """`mod$item`, where category k has the logit B_k θ − AXsi_k."""
    table.unread -= {"n", "m", "xsi.item", "est.guess"}  # TAM's own summaries and settings
    loadings = table.by_category(r"b\.cat#\.dim1")
    return Parameters(
        np.ones(table.size),
        table.column(LOWER),
        table.column(UPPER),
        intercepts=-_thresholds(table, r"axsi_\.cat#"),
        scoring=np.column_stack([np.zeros(table.size), loadings]),
        partial_credit=np.array(True),
    )


def _tam_item_irt(table: ItemTable) -> Parameters:
    read = _location_and_steps if table.headings(r"tau\.cat1") else _plain
    return read(table)._replace(
        doubt="TAM's item_irt leaves out any guessing, and any slopes by category. Export "
        'mod$item instead or, if there were none, give model="2pl" or model="gpcm".'
    )


def _tam_xsi(table: ItemTable) -> Parameters:
    """`mod$xsi`, where the logit is a θ − xsi."""
    if steps := [name for name in table.names if re.search(r"(^|_)(Cat|step)\d+$", name)]:
        raise InputError(
            f"TAM's xsi has a row for each step, not each item: {listed('row', steps)}. "
            "Export mod$item instead."
        )
    doubt = (
        "TAM's xsi leaves out any slopes and guessing. Export mod$item instead or, if there were "
        'none, give model="rasch".'
    )
    return Parameters(
        table.column(SLOPE, 1.0),
        table.column(LOWER),
        table.column(UPPER),
        intercepts=-table.column("xsi")[:, None],
        doubt="" if table.headings(SLOPE) else doubt,
    )


def _thresholds(table: ItemTable, numbered: str, single: str = "(?!)") -> Array:
    """Columns such as b1, b2, ..., with a `single` b standing in for b1."""
    values, alone = table.by_category(numbered), table.column(single)
    first = next(iter(table.headings(numbered.replace("#", r"\d+"))), "")
    repeats = (alone == values[:, 0]) & np.isnan(values[:, 1:]).all(axis=1)
    both = ~np.isnan(alone) & ~np.isnan(values).all(axis=1) & ~repeats
    table.refuse(single.split("|")[0], both, f"stands beside {first}", "Give the thresholds alone.")
    values[:, 0] = np.fmax(values[:, 0], alone)
    table.refuse(
        f"One of the columns from {first} on",
        (np.isnan(values[:, :-1]) & ~np.isnan(values[:, 1:])).any(axis=1),
        "is missing before the last",
        "Only an item's last cells may be empty.",
    )
    return values


def _guessing(table: ItemTable, a_times_b: Array, c: Array) -> Array:
    """The lower asymptote. Some programs call it c, and others call the intercept so."""
    lower = table.column(LOWER)
    if np.all(np.isnan(c) | (np.abs(c + a_times_b) < 0.02 * (1 + np.abs(c)))):
        return lower
    unclear = ~np.isnan(c) & (~np.isnan(lower) | np.isnan(a_times_b))
    remedy = "Name it g if it is the guessing parameter, or d if it is the intercept."
    table.refuse("c", unclear & (c != lower), "has no clear meaning", remedy)
    return np.fmax(lower, c)
