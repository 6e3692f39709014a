from breakeven.planner.explanations import describe_choice as why  # noqa: F401  # MOVED
