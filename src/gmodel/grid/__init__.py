"""Where the nodes go, and Bayes's rule on them."""
