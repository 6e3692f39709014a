from breakeven.data.dtypes import numeric_dtype  # noqa: F401  # MOVED
