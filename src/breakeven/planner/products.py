from breakeven.planner.matmul import matmul_cost as multiplying  # noqa: F401  # MOVED
