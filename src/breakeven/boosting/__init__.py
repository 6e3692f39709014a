"""Histogram gradient boosting.

A fit passes through these modules:

1. `estimators/` checks the input, and describes the fit as a `params.BoostingProblem`.
2. `preparation` bins the rows on the chosen device.
3. `gbdt` asks a `backend.BoostingBackend` for batches of rounds until `monitor` stops it.
4. `cpu/`, `cuda/` or `distributed/` grows the trees, in the memory that `structs` describes. If the
   fit needs work between its trees, `stepwise/` does that, and calls them a round at a time.
5. `ensemble_builder` converts them to the `Ensemble` that the estimator stores.

Losses are defined in `objectives`, which says how to add one.
"""
