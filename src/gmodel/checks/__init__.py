"""Checks of the model, and summaries built on a fit."""
