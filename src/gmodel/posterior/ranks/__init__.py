"""Ranks and order statistics, from sums of the persons' distribution functions."""
