from breakeven.auto.passthrough import read_labels as labels  # noqa: F401  # MOVED
from breakeven.auto.passthrough import lossless_type  # noqa: F401  # MOVED
