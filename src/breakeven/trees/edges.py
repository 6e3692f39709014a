from breakeven.trees.bin_thresholds import find_bin_table as find_cuts  # noqa: F401  # MOVED
from breakeven.trees.bin_thresholds import round_down  # noqa: F401  # MOVED
