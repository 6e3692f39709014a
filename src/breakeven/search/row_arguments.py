"""Giving a search's scorer the arguments of `fit` that it needs too: offsets and queries."""

from typing import Any, NamedTuple

from sklearn import get_config


def scoring_arguments(estimator: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Select those among the search's arguments. With metadata routing, the user does that."""
    if get_config()["enable_metadata_routing"]:
        return {}
    names = getattr(estimator, "_scoring_arguments", ())
    return {name: params[name] for name in names if params.get(name) is not None}


class OffsetScorer(NamedTuple):
    """Lets any scorer, which knows nothing of offsets, score predictions that include them."""

    scorer: Any

    def __call__(self, model: Any, X: Any, y: Any, offset: Any, **params: Any) -> Any:
        return self.scorer(model._with_offset(X, offset), X, y, **params)
