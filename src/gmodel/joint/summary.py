"""What a joint fit prints."""

from typing import Any

import numpy as np

from gmodel.arrays import as_percent
from gmodel.inference import functionals
from gmodel.inference.functionals import Inference
from gmodel.joint.model import JointFitted
from gmodel.summary import Summary, decimals, number

NEARLY_SINGULAR = 0.05  # an eigenvalue of the correlations; for two values, a correlation of 0.95


def infer(fit: Any, functional: Any, level: float = 0.95) -> Inference:
    """A `JointFitted` has the `prior` and the `draws` that inference for one value asks for."""
    return functionals.infer(fit, functional, level)


def summarise(fit: JointFitted) -> Summary:
    counts, names = fit.row_counts, [str(name) for name in fit.traits.names]
    size = counts.described("with no value")
    kinds = ", ".join(dict.fromkeys(kind.__name__ for kind in fit.kinds))
    shares = ", ".join(f"{member.name} {as_percent(member.share)}" for member in fit.members)
    facts = [
        f"Data: {len(names)} values ({kinds}), {size}",
        f"Prior: {fit.method} ({shares}), log-likelihood {fit.log_likelihood:,.2f}",
    ]
    found = infer(fit, lambda g: {"mean": g.mean(), "sd": g.std(), "corr": g.corr()})

    def cells(what: str, at: Any, digits: int) -> tuple[str, str]:
        ends = found.estimate, found.low, found.high
        value, low, high = (number(end[what][at], digits) for end in ends)
        return value, f"{low} to {high}"

    values: list[tuple[str, ...]] = [("True values", "mean", "95% interval", "SD", "95% interval")]
    for j, name in enumerate(names):
        digits = decimals(float(found.high["sd"][j]))
        values.append((name, *cells("mean", j, digits), *cells("sd", j, digits)))
    pairs: list[tuple[str, ...]] = [("True correlations", "estimate", "95% interval")]
    for a, b in zip(*np.triu_indices(len(names), 1), strict=True):
        pairs.append((f"{names[a]} with {names[b]}", *cells("corr", (a, b), 3)))
    notes = list(fit.notes)
    if fit.outlying is not None:
        others = fit.bulk.corr()[np.triu_indices(len(names), 1)]
        listed = ", ".join(number(value, 3) for value in others)
        notes.append(f"Without those persons, the correlations are {listed}.")
    if np.linalg.eigvalsh(fit.bulk.corr())[0] < NEARLY_SINGULAR:
        notes.append(
            "One true value nearly follows from the others, so persons' profiles hardly differ "
            "in that respect."
        )
    return Summary(facts, [values, pairs], notes)
