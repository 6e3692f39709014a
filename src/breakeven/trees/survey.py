from breakeven.trees.category_counts import find_categories as survey  # noqa: F401  # MOVED
