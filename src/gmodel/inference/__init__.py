"""Uncertainty in G."""
