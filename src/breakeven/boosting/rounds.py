from breakeven.boosting.gbdt import n_sampled_columns as count_columns  # noqa: F401  # MOVED
