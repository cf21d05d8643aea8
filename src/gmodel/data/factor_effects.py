"""The effects of a factor's levels in a statsmodels regression, as if they were independent.

Each coefficient is a contrast with the reference level, and all share its error. Quasi-variances
(Firth and de Menezes 2004, Biometrika 91, 65-80) give every level, the reference too, an error of
its own, such that each contrast has about the right variance.
"""

from typing import Any, NamedTuple

import numpy as np

from gmodel.arrays import Array
from gmodel.errors import InputError

FEWEST_LEVELS = 3  # one contrast cannot be shared out between two levels
# Errors with this root mean square correlation make the noise in their spread uncertain by 14%.
MATERIAL_CORRELATION = 0.1
# No honest robust variance is typically under this share of the model's own.
COLLAPSED = 0.1


class FactorEffects(NamedTuple):
    """Centred effects, and the root mean square `correlation` that is left between their errors."""

    levels: list
    effects: Array
    se: Array
    correlation: float

    @classmethod
    def of(cls, result: Any, term: str) -> "FactorEffects":
        levels, columns, coding = _coding(result, term)
        count = len(levels)
        if count < FEWEST_LEVELS:
            raise InputError(f"{term} has {count} levels. Give a factor with 3 or more.")
        contrasts = coding - coding.mean(axis=0)
        _refuse_aliased(result.model.exog, columns, contrasts, term)

        def of_effects(covariance: Any) -> Array:
            return contrasts @ np.asarray(covariance)[np.ix_(columns, columns)] @ contrasts.T

        covariance = of_effects(result.cov_params())
        variance = np.diag(covariance)
        if not np.isfinite(variance).all():
            raise InputError(f"The regression has no SEs for {term}. See that it converged.")
        if getattr(result, "cov_type", "nonrobust") == "cluster":
            plain = np.diag(of_effects(result.normalized_cov_params)) * result.scale
            if np.median(variance / plain) < COLLAPSED:
                raise InputError(
                    f"The SEs of {term} are near 0, as they are when clustered on that factor or "
                    'on groups of its levels. Fit again with no cov_type, or with "HC1".'
                )
        # Centring independent errors of variance q leaves q (1 - 2 / count) + Σq / count².
        quasi = (variance - variance.mean() / (count - 1)) / (1 - 2 / count)
        quasi = np.maximum(quasi, 1e-3 * np.median(variance))  # correlation can make it negative
        implied = np.diag(quasi) + (quasi.mean() - quasi - quasi[:, None]) / count
        left = (covariance - implied) / np.sqrt(np.outer(variance, variance))
        correlation = float(np.sqrt(np.sum(left**2) / (count * (count - 1))))
        effects = contrasts @ np.asarray(result.params)[columns]
        return cls(levels, effects, np.sqrt(quasi), correlation)

    def caution(self) -> tuple[str, ...]:
        note = (
            f"After centring, the effects' errors are still correlated, typically by "
            f"{self.correlation:.2f}, as when a covariate or another factor nearly follows this "
            "one. They are taken as independent, so G's spread may be wrong and the intervals too "
            "narrow. Move such covariates from the regression to location=."
        )
        return (note,) * (self.correlation > MATERIAL_CORRELATION)


def _coding(result: Any, term: str) -> tuple[list, Array, Array]:
    """The factor's levels, its columns in the design, and the matrix (levels, columns)."""
    data = getattr(getattr(result, "model", None), "data", None)
    spec = getattr(data, "model_spec", None) or getattr(data, "design_info", None)
    if spec is None or np.ndim(getattr(result, "params", 0)) != 1:
        raise InputError(
            "from_regression needs the fit of a statsmodels formula with one outcome, such as "
            'smf.ols("score ~ before + C(school)", pupils).fit().'
        )
    factors = dict(_by_patsy(spec) if hasattr(spec, "term_codings") else _by_formulaic(spec))
    wanted = "".join(term.split())
    for name, (levels, place, coding) in factors.items():
        if "".join(name.split()) in (wanted, f"C({wanted})"):
            return list(levels), np.arange(place.start, place.stop), np.asarray(coding, float)
    raise InputError(
        f"The regression has no factor {term!r}. "
        + (f"Choose from {', '.join(map(repr, factors))}." if factors else "Add one with C(...).")
    )


def _by_patsy(spec: Any) -> Any:
    for term, parts in spec.term_codings.items():
        if len(term.factors) == 1 and parts and parts[0].contrast_matrices:
            (factor,) = term.factors
            levels, coding = (
                spec.factor_infos[factor].categories,
                parts[0].contrast_matrices[factor],
            )
            yield term.name(), (levels, spec.term_slices[term], coding.matrix)


def _by_formulaic(spec: Any) -> Any:
    for term, place in spec.term_slices.items():
        if len(term.factors) == 1 and (state := spec.factor_contrasts.get(term.factors[0])):
            is_reduced = place.stop - place.start < len(state.levels)
            yield str(term), (state.levels, place, state.get_coding_matrix(is_reduced))


def _refuse_aliased(design: Array, columns: Array, contrasts: Array, term: str) -> None:
    """statsmodels answers a singular design with one of its many solutions, and small SEs."""
    products = design.T @ design
    norms = np.sqrt(np.diag(products)) + (np.diag(products) == 0)
    values, vectors = np.linalg.eigh(products / np.outer(norms, norms))
    free = contrasts @ (vectors[:, values < 1e-12 * values[-1]] / norms[:, None])[columns]
    if np.abs(free).max(initial=0) * norms[columns].max() > 1e-4:
        raise InputError(
            f"The effects of {term} are not identified: a level has no rows, or another term is "
            "constant within levels. Drop unused levels, and move such a term to location=."
        )
