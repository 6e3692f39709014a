from breakeven.boosting.objectives import make_objective as Loss  # noqa: F401  # MOVED
from breakeven.boosting.structs import ObjectiveId as Kind  # noqa: F401  # MOVED
from breakeven.boosting.structs import QuantileMethod  # noqa: F401  # MOVED
