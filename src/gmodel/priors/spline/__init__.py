"""The default prior: a log-spline averaged with a few small models, or under constraints."""
