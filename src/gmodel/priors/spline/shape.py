"""What an analyst may know about G, and which combinations of it are impossible."""

from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Self

import numpy as np

from gmodel.arrays import Array
from gmodel.errors import InputError
from gmodel.links import Link


@dataclass(frozen=True, kw_only=True, repr=False)
class Shape:
    """Constraints on G, all on the reporting scale. `Spline` describes them."""

    support: tuple[float | None, float | None] | None = None
    unimodal: bool = False
    log_concave: bool = False
    monotone: str | None = None
    symmetric_about: float | None = None
    mean: float | None = None
    variance: float | None = None
    atom: float | None = None

    def __post_init__(self) -> None:
        for name in "symmetric_about", "mean", "variance", "atom":
            value = getattr(self, name)
            if value is not None and not (is_number(value) and np.isfinite(value)):
                raise InputError(f"{name} is {value!r}. Give a finite number, or leave it out.")
            object.__setattr__(self, name, None if value is None else float(value))
        for name in "unimodal", "log_concave":
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} is {getattr(self, name)!r}. Give True or False.")
            object.__setattr__(self, name, bool(getattr(self, name)))
        if self.monotone not in (None, "increasing", "decreasing"):
            raise InputError(f'monotone is {self.monotone!r}. Use "increasing" or "decreasing".')
        if self.support is not None:
            object.__setattr__(self, "support", _read_support(self.support))
        self._refuse_contradictions()

    @property
    def constrained(self) -> bool:
        """Whether any constraint is set."""
        return self.has_shape or self.support is not None

    @property
    def has_shape(self) -> bool:
        """Whether any constraint is set besides the support."""
        others = (field for field in fields(Shape) if field.name != "support")
        return any(getattr(self, field.name) is not field.default for field in others)

    @property
    def is_anchored(self) -> bool:
        values = (
            self.support,
            self.monotone,
            self.symmetric_about,
            self.mean,
            self.variance,
            self.atom,
        )
        return any(value is not None for value in values)

    @property
    def is_symmetric(self) -> bool:
        return self.symmetric_about is not None

    @property
    def limits(self) -> tuple[float, float]:
        """Where G may lie, given that a symmetric G ends equally far on both sides."""
        low, high = self.support or (None, None)
        low, high = -np.inf if low is None else low, np.inf if high is None else high
        if (centre := self.symmetric_about) is None:
            return low, high
        return max(low, 2 * centre - high), min(high, 2 * centre - low)

    @property
    def known_mean(self) -> float | None:
        return self.mean if self.symmetric_about is None else self.symmetric_about

    def within(self, link: Link, grid: Array | None) -> Self:
        """The same constraints, within the limits of the data's scale or of the user's grid."""
        low, high = (link.low, link.high) if grid is None else grid[[0, -1]]
        own_low, own_high = self.limits
        if max(low, own_low) >= min(high, own_high):
            raise InputError(
                f"{self._listed()} leaves no room from {low:g} to {high:g}, where the scale or the "
                "grid puts these data's true values. Give the constraints on that scale."
            )
        shape = replace(self, support=(max(low, own_low), min(high, own_high)))
        side = {"decreasing": 0, "increasing": 1}.get(self.monotone or "")
        if side is not None and np.isinf(shape.limits[side]):
            raise InputError(
                f"A density cannot be {self.monotone} along the whole line. Give it an end, "
                f"as in support={('(0, None)', '(None, 1)')[side]}."
            )
        return shape

    def impossible(self, reason: str) -> InputError:
        return InputError(f"No prior has {self._listed()}: {reason}. Remove or loosen one of them.")

    def _refuse_contradictions(self) -> None:
        (low, high), centre, mean = self.limits, self.symmetric_about, self.known_mean
        if self.variance is not None and self.variance <= 0:
            raise InputError(f"variance is {self.variance:g}. Give a number above 0.")
        if mean is not None and not low < mean < high:
            raise self.impossible("the centre of G must lie inside its support")
        if centre is not None:
            if self.mean not in (None, centre) or self.atom not in (None, centre):
                raise self.impossible("a symmetric G has its mean and a lone atom at its centre")
            if self.monotone:
                raise self.impossible("only a flat density is both symmetric and monotone")
        if self.atom is not None and not low <= self.atom <= high:
            raise self.impossible("the atom lies outside the support")
        room = (high - low) ** 2 / 4 if mean is None else (mean - low) * (high - mean)
        if self.variance is not None and self.variance >= room:
            raise self.impossible(f"the variance must be below {room:g} on that support")

    def _listed(self) -> str:
        given = ((field, getattr(self, field.name)) for field in fields(self))
        return ", ".join(f"{f.name}={value!r}" for f, value in given if value is not f.default)


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _read_support(support: tuple) -> tuple[float | None, float | None] | None:
    try:
        low, high = support
    except (TypeError, ValueError):
        low = high = np.nan
    low, high = -np.inf if low is None else low, np.inf if high is None else high
    if not (is_number(low) and is_number(high) and low < high):
        raise InputError(
            f"support is {support!r}. Give (low, high) in that order, with None for an open end."
        )
    low, high = (float(end) if np.isfinite(end) else None for end in (low, high))
    return None if low is None and high is None else (low, high)
