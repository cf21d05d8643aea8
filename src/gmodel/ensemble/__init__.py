"""Decisions about the whole group: spread, ranks and selection."""
