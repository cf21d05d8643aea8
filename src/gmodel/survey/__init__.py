"""Sampling designs, and intervals that reflect them."""
