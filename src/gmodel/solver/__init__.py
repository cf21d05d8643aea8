"""Penalised maximum likelihood as a sequence of convex problems."""
