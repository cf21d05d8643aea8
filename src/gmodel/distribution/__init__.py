"""Distributions of θ: the grid, the fitted G and the posteriors."""
