"""Blocked Gibbs sampling for a Dirichlet process mixture of normals on a grid.

The process is held as K components with Dirichlet(α/K, ..., α/K) weights, which tends to it as K
grows (Ishwaran and Zarepour, 2002) and leaves no order of labels to be sampled. The true values
are integrated out on the grid, so a person is allocated straight to a component.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.special import gammaln

from gmodel.arrays import TINY, Array, normalised_exp
from gmodel.grid.nodes import Grid
from gmodel.priors.base import Likelihood
from gmodel.priors.mcmc.chains import accepted
from gmodel.priors.mcmc.components import BaseMeasure, Mixtures, Pair
from gmodel.priors.mcmc.pooled_rows import PooledRows

CONCENTRATION_LEVELS = (np.arange(200) + 0.5) / 200  # α takes these quantiles of its prior
ROUNDS_PER_SWEEP = 4


class MixtureSampler:
    """Chains for the weights, locations and scales of the components, and for α.

    α is `concentrations[level]`, and each level is equally likely a priori.
    """

    warm_up = 150

    def __init__(
        self,
        grid: Grid,
        likelihood: Likelihood,
        concentrations: Array,
        shape: tuple[int, int],
        rng: np.random.Generator,
    ) -> None:
        self.base, self.concentrations, self.rng = BaseMeasure.of(grid), concentrations, rng
        self.chains, self.components = shape
        centre, width = likelihood.sample.data.approximation()
        order = np.argsort(centre)
        self.rows = PooledRows(likelihood.matrix[order], likelihood.weights[order])
        unit = np.interp(centre, self.base.points, self.base.unit)
        self.true_precision = np.hypot(width, unit / 2)[order] ** -2

        # Each chain starts with three broad components.
        spread = grid.pilot.spread
        location = np.clip(
            rng.normal(grid.pilot.centre, spread / 2, shape), *self.base.edges[[0, -1]]
        )
        scale = spread * rng.uniform(0.4, 1.2, shape)
        in_use = np.arange(self.components) < 3
        self.level = rng.integers(len(concentrations), size=self.chains)
        log_weight = log_dirichlet(rng, in_use + self._each(self.level)[:, None])
        self.state = Mixtures(log_weight, location, scale, self.base.kernels(location, scale))
        self._take_rows()

    def mass(self) -> Array:
        return self.state.mass()

    def hyperparameters(self) -> dict[str, Array]:
        return {"concentration": self.concentrations[self.level]}

    def sweep(self) -> None:
        before = [values.copy() for values in (*self.state, self.level, self.log_marginals)]
        leap = partial(self._trade, leap=True)
        moves: list[Callable] = [leap, self._trade, leap, self._stretch_light_weights]
        with np.errstate(all="ignore"):  # an impossible proposal is simply rejected
            undone = self.rows.sweep([self._gibbs, *moves * ROUNDS_PER_SWEEP], self.mass, self.rng)
        self._take(undone, before)
        if self.rows.renewed(self.mass()):
            self._take_rows()

    def _take(self, taken: Array, proposal: Sequence[Array]) -> None:
        for values, new in zip(
            (*self.state, self.level, self.log_marginals), proposal, strict=True
        ):
            values[taken] = new[taken]

    def _take_rows(self) -> None:
        self.matrix, self.weights = np.ascontiguousarray(self.rows.matrix.T), self.rows.weights
        # Only whole persons can be allocated, so each row's fraction is carried to its neighbour.
        self.persons = np.diff(np.rint(self.weights.cumsum()), prepend=0).astype(np.int64)
        self.precision = self.rows.averaged(self.true_precision)
        self.log_marginals = self._log_marginals(self.mass())

    def _gibbs(self) -> None:
        """Allocate the persons to components; then draw α, the weights and the components."""
        rng = self.rng
        # With the heaviest first, a row's multinomial draw runs out of persons soonest.
        order = np.arange(self.chains)[:, None], np.argsort(-self.state.log_weight, axis=1)
        self.state = old = Mixtures(*(values[order] for values in self.state))
        shares = self.matrix.T @ (old.kernels * old.weight[..., None]).mT
        shares *= np.exp(-self.log_marginals)[..., None] * (1 - 1e-11)
        counts = rng.multinomial(self.persons, shares)
        sizes = np.einsum("crk->ck", counts)
        used = sizes > 0

        level = self._draw_level(sizes)
        log_weight = log_dirichlet(rng, sizes + self._each(level)[:, None])
        location, scale = self.base.draw(rng, sizes.shape)
        location[used], scale[used] = self._move_components(
            old.location[used], old.scale[used], counts.mT[used].astype(float)
        )
        new = Mixtures(log_weight, location, scale, self.base.kernels(location, scale))

        # That update is reversible for the rounded weights, so this makes it exact for the true.
        log_marginals = self._log_marginals(new.mass())
        taken = accepted((log_marginals - self.log_marginals) @ (self.weights - self.persons), rng)
        self._take(taken, (*new, level, log_marginals))

    def _draw_level(self, sizes: Array) -> Array:
        """α given the components' sizes, with the weights integrated out."""
        alpha, used = self.concentrations, sizes > 0
        each = alpha / self.components
        owner = np.nonzero(used)[0] == np.arange(self.chains)[:, None]
        logs = owner @ (gammaln(each + sizes[used][:, None]) - gammaln(each))
        logs += gammaln(alpha) - gammaln(alpha + sizes[0].sum())
        return _choose(self.rng, normalised_exp(logs))

    def _move_components(self, location: Array, scale: Array, counts: Array) -> Array:
        """Random-walk Metropolis steps for the components that hold persons."""

        def log_density(state: Array) -> Array:
            log_likelihood = np.vecdot(counts, self._log_marginals(self.base.kernels(*state)))
            return log_likelihood + self.base.log_density(*state) - np.log(state[1])

        state, se = np.array([location, scale]), (counts @ self.precision) ** -0.5
        current = log_density(state)
        for _ in range(2):
            steps = se * np.exp(self.rng.uniform(-1, 1, state.shape))
            proposal = self.rng.normal(state, steps)
            proposal[1] = np.abs(proposal[1])
            proposed = log_density(proposal)
            taken = accepted(proposed - current, self.rng)
            state, current = np.where(taken, proposal, state), np.where(taken, proposed, current)
        return state

    def _trade(self, leap: bool = False) -> None:
        """Move one component, and let another keep the pair's weight, mean and variance.

        Noisy data pin down little more than G's first moments. Allocation creeps along the ridge
        that this leaves, by about 1/√N a sweep; this step, with no allocation, strides along it.
        To `leap` is to split or merge the pair, without which α would be slow to mix.
        """
        rng, state, chain = self.rng, self.state, np.arange(self.chains)
        weight = state.weight
        pair = chain, _choose(rng, _chances(weight))
        old = Mixtures(*(values[pair] for values in state))
        joint, each = Pair.of(old), self._each(self.level)
        place, hastings = joint.leap(rng, self.base, each) if leap else (joint.step(rng), 0.0)
        log_weight, location, scale = joint.components(place)
        new = Mixtures(log_weight, location, scale, self.base.kernels(location, scale))
        weight[pair] = 0
        mass = (weight[:, None] @ state.kernels)[:, 0] + (new.kernels.T * new.weight.T).sum(-1).T
        log_marginals = self._log_marginals(mass)

        def log_density(two: Mixtures) -> Array:
            """The prior in the move's own coordinates, times the chance of choosing this pair."""
            weight[pair] = two.weight
            terms = np.log(_chances(weight)[[[0], [1]], *pair])
            terms += each * two.log_weight
            terms += self.base.log_density(two.location, two.scale)
            return terms.sum(axis=0) - 2 * (two.log_weight[1] + np.log(two.scale[1]))

        log_ratio = (log_marginals - self.log_marginals) @ self.weights
        log_ratio += log_density(new) - log_density(old) + hastings
        taken = accepted(log_ratio, rng) & (pair[1][0] != pair[1][1])
        for values, proposed in zip(state, new, strict=True):
            values[chain[taken], pair[1][:, taken]] = proposed[:, taken]
        self.log_marginals[taken] = log_marginals[taken]

    def _stretch_light_weights(self) -> None:
        """Move α, and with it the logs of the light weights, which scale as 1/α."""
        rng, old = self.rng, self.state.log_weight
        level = (self.level + rng.integers(-60, 61, self.chains)) % len(self.concentrations)
        stretch = self._each(self.level) / self._each(level)
        depth = np.minimum(old - old.max(axis=1, keepdims=True) + rng.uniform(0.5, 6), 0)
        new = _log_normalised(old + (stretch[:, None] - 1) * depth)
        log_marginals = self._log_marginals(self.state._replace(log_weight=new).mass())

        def log_density(level: Array, log_weight: Array) -> Array:
            each, count = self._each(level), self.components
            return gammaln(count * each) - count * gammaln(each) + each * log_weight.sum(axis=1)

        log_ratio = (log_marginals - self.log_marginals) @ self.weights
        log_ratio += log_density(level, new) - log_density(self.level, old)
        taken = accepted(log_ratio + (depth < 0).sum(axis=1) * np.log(stretch), rng)
        old[taken], self.level[taken] = new[taken], level[taken]
        self.log_marginals[taken] = log_marginals[taken]

    def _each(self, level: Array) -> Array:
        """α/K."""
        return self.concentrations[level] / self.components

    def _log_marginals(self, mass: Array) -> Array:
        return np.log(mass @ self.matrix + TINY)


def log_dirichlet(rng: np.random.Generator, shapes: Array) -> Array:
    """The logs of a Dirichlet draw for each row of `shapes`, however small these are."""
    logs = np.log(rng.standard_gamma(shapes + 1)) - rng.standard_exponential(shapes.shape) / shapes
    return _log_normalised(logs)


def _log_normalised(logs: Array) -> Array:
    logs = logs - logs.max(axis=-1, keepdims=True)
    return logs - np.log(np.exp(np.maximum(logs, -200)).sum(axis=-1, keepdims=True))


def _chances(weight: Array) -> Array:
    """Of being the component that moves, and of being the one that makes up for it."""
    moves = np.sqrt(weight) + 0.01
    return np.array([moves / moves.sum(axis=1, keepdims=True), weight])


def _choose(rng: np.random.Generator, chances: Array) -> Array:
    """One category along the last axis."""
    return (chances.cumsum(axis=-1)[..., :-1] < rng.random((*chances.shape[:-1], 1))).sum(axis=-1)
