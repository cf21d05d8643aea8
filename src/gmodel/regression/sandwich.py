"""The coefficients' covariance under a sampling design."""

from dataclasses import replace

import numpy as np

from gmodel.arrays import Array
from gmodel.errors import InputError
from gmodel.regression.estimation import Estimation
from gmodel.regression.linear import Equation, Linear, symmetric_root
from gmodel.survey.design import SurveyDesign

MAX_GROUPS = 500
MAX_SCORES = 200_000_000


def under_design(state: Estimation, design: SurveyDesign) -> tuple[Linear, Linear]:
    """Both regressions, with the sandwich estimator's covariance."""
    groups, group = state.location_equation.groups, state.location_equation.design.group
    most = min(MAX_GROUPS, MAX_SCORES // len(state.counts))
    if groups > most:
        raise InputError(
            f"With a sampling design, these rows may fall into at most {most:,} groups, and there "
            f"are {groups:,}. Merge some groups, or fit them in batches."
        )

    # A group's own effect absorbs the errors of its clusters, and all of them if it has only one.
    # That part of the variance cannot be seen in the clusters' totals, so it is taken as assumed.
    members, hidden = np.empty((0, len(state.counts))), np.zeros(len(state.counts))
    if group is not None:
        members = 1.0 * (group == np.arange(groups)[:, None])
        hidden = design.concentration(members.T)[group]

    def sandwich(fit: Linear, equation: Equation, score: Array, information: Array) -> Linear:
        columns = np.vstack([equation.design.columns, members])
        scores = (columns * score).T
        scores -= state.counts @ scores / state.counts.sum()
        assumed = (columns * (state.counts * information * (1 - hidden))) @ columns.T
        bread = _joint_covariance(fit)
        # What the covariance owes to a penalty stays as it is.
        return _with_covariance(fit, bread + bread @ (design.meat(scores) - assumed) @ bread)

    variance = state.variance
    return (
        sandwich(
            state.location,
            state.location_equation,
            *state.location_derivatives(state.mean, variance),
        ),
        sandwich(state.log_scale, state.scale_equation, *state.scale_derivatives(variance)),
    )


def _joint_covariance(fit: Linear) -> Array:
    carry = np.vstack([np.eye(len(fit.covariance)), -fit.coupling])
    own = np.append(np.zeros(len(fit.covariance)), fit.effect_variance)
    return carry @ fit.covariance @ carry.T + np.diag(own)


def _with_covariance(fit: Linear, joint: Array) -> Linear:
    size = len(fit.covariance)
    covariance, cross = joint[:size, :size], joint[size:, :size]
    coupling = -cross @ np.linalg.pinv(covariance, hermitian=True)
    root = symmetric_root(joint[size:, size:] + coupling @ cross.T)
    return replace(
        fit,
        covariance=covariance,
        coupling=coupling,
        effect_variance=(root**2).sum(axis=0),
        effect_root=root if root.size else None,
    )
