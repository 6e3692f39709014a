"""The cost model, which predicts a call's time on each device and chooses where it runs.

1. An algorithm's `cost.py` counts the `Operation`s of a call (`work.py`, with `overheads.py` for
   the common ones), and the estimator wraps that count in a `Job`.
2. A `Machine` has the seconds that each operation takes (`rates.py`). They are the reference
   machine's, scaled to the GPU's data sheet (`cards.py`) and corrected by the calibration profile
   (`profile.py`, fitted in `regression.py`).
3. `estimate_cost`, in `job.py`, multiplies the counts by the rates, which gives a `CostEstimate`.
4. `choice.py` compares the estimates for the CPU and the GPU. On a cluster, `placement.py` also
   chooses the workers.
5. A `Plan` shows the choice before the call, and a `Report` shows what happened.
"""
