"""Hyperparameter searches that run their fits together, as one job.

A *candidate* is one combination of parameters, and a *split* is one division of the rows into
training and test rows. A search fits every candidate on every split.

`estimators.py` builds a `SearchProblem` and hands it to a runner: `local.py` in this process, or
`distributed.py` on a cluster. The runner groups the candidates into batches (`batch.py`), and each
batch becomes a `Sweep` that the estimator's own class carries out. Scores go to the
`ScoreCollector` in `scores.py`, and timings to the `ReportBuilder` in `report.py`.
"""
