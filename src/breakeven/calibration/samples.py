from breakeven.calibration.synthetic import make_dataset as made_up  # noqa: F401  # MOVED
