"""scikit-learn's scorers during a fit. They run on the host, on the fit's own predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn

from breakeven.boosting.monitor import ScoredRows, ScoreFunction, Scorer
from breakeven.data.memory import Memory
from breakeven.trees.ensemble import Ensemble
from breakeven.utils.arrays import Array


def host_scorer(estimator: Any, scoring: Any) -> Scorer:
    """Return the scorer that `scoring` names or is. It scores a copy of the estimator."""
    if isinstance(scoring, str) and scoring not in ("score", *sklearn.metrics.get_scorer_names()):
        raise ValueError(
            f"No scorer is named {scoring!r}. The names are scikit-learn's, such as 'roc_auc' "
            "and 'neg_root_mean_squared_error'; see sklearn.metrics.get_scorer_names()."
        )
    scorer = sklearn.metrics.check_scoring(estimator, None if scoring == "score" else scoring)
    model = estimator._shallow_copy()

    def bind(rows: ScoredRows, memory: Memory) -> ScoreFunction:
        y, options = estimator._decode_targets(rows.y), dict[str, Any]()
        if rows.weights is not None:
            options["sample_weight"] = rows.weights
        if rows.query_starts is not None:
            sizes = np.diff(rows.query_starts)
            options["groups"] = np.arange(len(sizes)).repeat(sizes)

        def score(raw: Array, build: Callable[[], Ensemble]) -> float:
            model._ensemble, X = build(), rows.take_X()
            model._cached_predictions = X, memory.to_host(raw).T
            return float(scorer(model, X, y, **options))

        return score

    return bind
