"""Kinds of data: each gives a likelihood for every row, and knows nothing of priors."""
