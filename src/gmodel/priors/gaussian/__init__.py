"""A normal G, with or without a hyperprior."""
