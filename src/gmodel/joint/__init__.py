"""Several true values per person: G in d dimensions, and the posteriors under it."""
