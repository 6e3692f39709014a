from breakeven.interop.importers.loading import load_trees as fill  # noqa: F401  # MOVED
from breakeven.interop.importers.loading import treelite_errors  # noqa: F401  # MOVED
