"""Item response theory: items, and responses and score tables as kinds of data."""
