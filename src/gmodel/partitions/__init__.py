"""Rows that come in parts: batches of a file too large to hold, or partitions on a Dask cluster.

Each part is summarised where it lies, the summaries are merged, and G is fitted once.
"""

#: The columns that `fit` takes beside the data and weights. No summary of a part can carry them,
#: so each needs every row at once.
ABOUT_ROWS = (
    *("location", "scale", "groups"),
    *("sampling_weights", "clusters", "strata", "replicate_weights"),
)


def is_partitioned(*columns: object) -> bool:
    """Whether any of these is a Dask collection, or `Partitioned` data."""
    return any(hasattr(type(column), "npartitions") for column in columns)
