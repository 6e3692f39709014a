from breakeven.trees.predictor import predict  # noqa: F401  # MOVED
from breakeven.trees.predictor import add_leaf_values as add_values  # noqa: F401  # MOVED
