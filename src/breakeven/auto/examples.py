from breakeven.auto.training import TrainingTable as Examples  # noqa: F401  # MOVED
