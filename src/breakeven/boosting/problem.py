from breakeven.boosting.params import AUTO_MIN_HESSIAN  # noqa: F401  # MOVED
from breakeven.boosting.params import BoostingProblem as Problem  # noqa: F401  # MOVED
