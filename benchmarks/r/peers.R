# The R peers. Each takes estimates and standard errors, and returns every posterior mean with G
# as uniform pieces: `mass` spread from `low` to `high`, a point mass where the two are equal.

even_grid <- function(estimate, points) seq(min(estimate), max(estimate), length.out = points)

likelihood <- function(estimate, se, grid) dnorm(outer(estimate, grid, "-") / se) / se

# The basis that deconvolveR builds for its own families: centred, with columns of length one.
spline_basis <- function(grid, df) {
  centred <- scale(splines::ns(grid, df), center = TRUE, scale = FALSE)
  sweep(centred, 2, sqrt(colSums(centred^2)), "/")
}

on_grid <- function(grid, mass, P) {
  means <- as.vector(P %*% (mass * grid) / P %*% mass)
  list(low = grid, high = grid, mass = mass, posterior_mean = means)
}

# With a row of P for each person, y = 1 and family = "Binomial" is the route for unequal SEs.
fit_deconvolver <- function(estimate, se, df = 5, c0 = 1) {
  grid <- even_grid(estimate, 100)
  P <- likelihood(estimate, se, grid)
  Q <- spline_basis(grid, df)
  fit <- deconvolveR::deconv(tau = grid, y = 1, P = P, Q = Q, family = "Binomial", c0 = c0)
  on_grid(grid, fit$stats[, "g"], P)
}

fit_deconvolver_flexible <- function(estimate, se) fit_deconvolver(estimate, se, df = 10, c0 = 0.1)

# The normal route bins z-values, so it needs equal SEs.
fit_deconvolver_binned <- function(estimate, se) {
  grid <- even_grid(estimate, 100)
  fit <- deconvolveR::deconv(tau = grid / se[1], X = estimate / se[1], family = "Normal")
  on_grid(grid, fit$stats[, "g"], likelihood(estimate, se, grid))
}

fit_mixsqp <- function(estimate, se) {
  grid <- even_grid(estimate, 200)
  P <- likelihood(estimate, se, grid)
  on_grid(grid, mixsqp::mixsqp(P, control = list(verbose = FALSE))$x, P)
}

# These settings are more accurate than ashr's defaults when G is not centred on zero.
fit_ashr <- function(estimate, se) {
  fit <- ashr::ash(estimate, se, mode = "estimate", mixcompdist = "halfuniform", prior = "uniform")
  g <- ashr::get_fitted_g(fit)
  list(low = g$a, high = g$b, mass = g$pi, posterior_mean = ashr::get_pm(fit))
}
