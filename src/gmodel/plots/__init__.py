"""Pictures of a fit. Each function takes `ax=`, draws on that Axes alone, and returns it."""

from gmodel.plots.chains import autocorrelation, trace
from gmodel.plots.checks import marginal, predictive, sensitivity
from gmodel.plots.persons import caterpillar, histograms, league, shrinkage
from gmodel.plots.population import groups, prior, reliability
from gmodel.plots.studies import funnel

__all__ = [
    "autocorrelation",
    "caterpillar",
    "funnel",
    "groups",
    "histograms",
    "league",
    "marginal",
    "predictive",
    "prior",
    "reliability",
    "sensitivity",
    "shrinkage",
    "trace",
]
