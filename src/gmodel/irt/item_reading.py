"""From what a table says, and the model that the user states, to a `Bank`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gmodel.arrays import Array
from gmodel.errors import InputError, listed
from gmodel.irt.item_layouts import LOWER, SLOPE, STEP_ROUNDING, UPPER, Parameters, read_parameters
from gmodel.irt.item_models import Bank
from gmodel.irt.item_tables import SCALING, ItemTable, as_labels

MODELS = ("rasch", "1pl", "2pl", "3pl", "4pl", "grm", "pcm", "gpcm")
OTHER_NAMES = {"graded": "grm", "gr": "grm", "gpc": "gpcm", "gpcmirt": "gpcm", "rsm": "pcm"}
PARTIAL_CREDIT = ("gpcm", "pcm", "rasch")


def read_bank(table: ItemTable, model: Any, constant: float) -> tuple[Bank, Array]:
    """The items, and the scaling constant that each was read with."""
    found = read_parameters(table)
    width = max(found.difficulties.shape[1], found.intercepts.shape[1])
    slope = found.slope
    difficulties, intercepts = (
        _widened(values, table.size, width) for values in (found.difficulties, found.intercepts)
    )
    sizes = 1 + np.count_nonzero(~np.isnan(np.fmax(difficulties, intercepts)), axis=1)
    if np.all(sizes < 2):
        raise InputError(
            f"The item table has no difficulties: its columns are {', '.join(table.given)}. "
            "Name them b (or b1, b2, ... for several categories), or d for intercepts."
        )
    table.refuse("a", np.isnan(slope), "is missing", "Give a slope: 1 for a Rasch item.")
    table.refuse("b", sizes < 2, "is missing", "Give a difficulty, or drop the item.")
    stated = np.fmax(table.column("n_categories|ncat"), table.column("max_score") + 1)
    remedy = "Give one threshold fewer than there are categories."
    table.refuse("The number of categories", np.abs(stated - sizes) > 0, "is not met", remedy)
    constants, written = _constants(table, constant), table.labels("model|itemtype|item_model")
    table.unused()  # a column that was not understood is the likeliest cause of what follows

    models = _models(table, found, _by_item(table, model), written, sizes)
    graded = np.where(sizes > 2, models == "grm", ~found.partial_credit)
    intercepts = _intercepts(table, slope, difficulties, intercepts, graded)
    scoring = _widened(found.scoring, table.size, width + 1)
    scoring = np.where(np.isnan(scoring), np.arange(width + 1), scoring)
    scoring[graded], scoring[np.isnan(intercepts)] = 1.0, np.nan
    lower, upper = np.nan_to_num(found.lower), np.nan_to_num(found.upper, nan=1.0)

    # With two categories, partial credit is the 2PL.
    binary = (sizes == 2) & ~graded
    slope = constants * np.where(binary, slope * (scoring[:, 1] - scoring[:, 0]), slope)
    scoring[binary, :2] = 1.0
    bank = Bank(graded | binary, slope, scoring, constants[:, None] * intercepts, lower, upper)
    _check_models(table, models, bank)
    return bank, constants


def _widened(values: Array, rows: int, width: int) -> Array:
    wide = np.full((rows, width), np.nan)
    wide[:, : values.shape[1]] = values[:, :width]
    return wide


def _constants(table: ItemTable, constant: float) -> Array:
    constants = table.column(SCALING, constant)
    table.refuse("D", ~(constants > 0), "is missing or not above 0", "Give 1 or 1.7.")
    differs = (constant != 1) & ~np.isclose(constants, constant, rtol=0.01)
    table.refuse(f"D={constant}", differs, "contradicts the column D", "Leave D out.")
    return constants


def _by_item(table: ItemTable, model: Any) -> Array:
    if isinstance(model, Mapping):
        model = dict(zip(as_labels(list(model)), model.values(), strict=True))
        if unknown := sorted(set(model) - set(table.names)):
            raise InputError(f"model names {listed('item', unknown)}, not in the item table.")
        model = [model.get(name) for name in table.names]
    if np.ndim(model) and len(model) != table.size:
        raise InputError(f"model has {len(model):,} entries for {table.size:,} items.")
    return np.broadcast_to(as_labels(model), table.size)


def _models(
    table: ItemTable, found: Parameters, asked: Array, written: Array, sizes: Array
) -> Array:
    """Each item's model as stated or as the columns tell, and "" where it is not needed."""
    asked, written = (
        np.array([OTHER_NAMES.get(label.lower(), label.lower()) for label in labels])
        for labels in (asked, written)
    )
    for labels in asked, written:
        unknown = ~np.isin(labels, ["", *MODELS])
        problem = f"is {str(labels[unknown.argmax()])!r}"
        table.refuse("model", unknown, problem, f"Choose from {', '.join(MODELS)}.")
    models = np.where(written != "", written, asked)
    if found.doubt:
        remedy = f"{found.doubt} On the command line, that is --model."
        table.refuse("The model", models == "", "is not stated", remedy)
    shown = np.where(found.partial_credit, "gpcm", "")
    told = np.where(found.graded & ~found.partial_credit, "grm", shown)
    models = np.where((models == "") & (sizes > 2), told, models)
    for other in asked, shown:
        clash = (sizes > 2) & np.isin(other, ["grm", *PARTIAL_CREDIT])
        clash &= (other == "grm") != (models == "grm")
        table.refuse("model", clash, "contradicts the table", "Leave model out, or correct it.")
    table.refuse(
        "The model",
        (sizes > 2) & ~np.isin(models, ["grm", *PARTIAL_CREDIT]),
        "for several categories cannot be told from the columns",
        'Give model="grm" (graded) or model="gpcm" (partial credit), or a column named model. '
        "On the command line: --model grm.",
    )
    return models


def _intercepts(
    table: ItemTable, slope: Array, difficulties: Array, given: Array, graded: Array
) -> Array:
    """From category 0 on: as given, or as the difficulties imply. Both must agree."""
    steps = -slope[:, None] * difficulties
    implied = np.where(graded[:, None], steps, steps.cumsum(axis=1))
    rounding = STEP_ROUNDING * (1 + np.abs(slope[:, None]) + np.abs(difficulties)).cumsum(axis=1)
    table.refuse(
        "d",
        (np.abs(implied - given) > rounding).any(axis=1),
        "is not the intercept that a and b imply",
        "Keep b or d alone. If d is an upper asymptote, name it u.",
    )
    intercepts = np.where(np.isnan(given), implied, given)
    table.refuse(
        "The thresholds",
        graded & (np.diff(intercepts) >= 0).any(axis=1),
        "are out of order for a graded item",
        'Check them, or give model="gpcm" if they are partial credit steps. mirt\'s sequential '
        "and Tutz models are not supported.",
    )
    return np.column_stack([np.zeros(table.size), intercepts])


def _check_models(table: ItemTable, models: Array, bank: Bank) -> None:
    table.refuse(
        "An asymptote",
        (bank.lower < 0) | (bank.upper > 1) | (bank.lower >= bank.upper),
        "is out of range",
        "Give probabilities with 0 ≤ g < u ≤ 1, not logits or percentages.",
    )
    remedy = "Correct the table or the model. Binary items need no model."
    plain = (bank.sizes > 2) | np.isin(models, ["rasch", "1pl", "2pl"])
    table.refuse("g", plain & (bank.lower > 0), "is above 0, against the model", remedy)
    capped = (plain | (models == "3pl")) & (bank.upper < 1)
    table.refuse("u", capped, "is below 1, against the model", remedy)
    for name, pattern, needing in (
        ("a", rf"{SLOPE}|b\.cat1\.dim1", ["2pl", "3pl", "4pl", "gpcm"]),
        ("g", f"{LOWER}|c", ["3pl", "4pl"]),
        ("u", UPPER, ["4pl"]),
    ):
        lacking = np.isin(models, needing) & (not table.headings(pattern))
        table.refuse(f"The column {name}", lacking, "is needed by the model", remedy)
    equal = np.isin(models, ["rasch", "1pl", "pcm"]) & ((bank.sizes > 2) | (models != "pcm"))
    differs = equal & ~np.isclose(bank.slope, bank.slope[equal.argmax()])
    table.refuse("a", differs, "is not the common slope that the model needs", remedy)
