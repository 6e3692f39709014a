from breakeven.boosting.estimators.base import BaseHistGradientBoosting as Booster  # noqa: F401  # MOVED
