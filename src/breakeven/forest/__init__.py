"""Random forests and extra trees.

A fit starts in `estimators/base.py`. It checks its input (`params.py`), replaces each value by its
rank in its column (`ranks.py`), and grows batches of trees (`bagging.py`) on one of two back ends
(`cpu/`, `cuda/`). `structs.py` states the split criteria and the memory layout that both back ends
share, and `cpu/splitter.py` explains the split search. `category_ranks.py` explains how a column
with many categories is split.
"""
