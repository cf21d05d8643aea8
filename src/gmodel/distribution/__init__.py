"""G, and weighted draws of G."""
