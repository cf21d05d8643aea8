"""The posterior that users hold: each person's distribution, and decisions about the group."""

from gmodel.distribution.posterior import Marginals


class Posterior(Marginals):
    """The posterior of each person's true value, in input order."""
