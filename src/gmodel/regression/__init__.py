"""Priors that depend on what is known of each person: θ = location(z) + scale(z) · u."""
