"""The arguments of `fit` that a search's scorer needs too: a booster's offsets and queries."""

from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.pipeline import Pipeline


def split_row_arguments(
    estimator: Any, params: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Return them by their plain names, by their names in `fit`, and then the other arguments.

    A pipeline's may be given with or without the name of its last step. With metadata routing, the
    user routes them.
    """
    prefix, plain, others = "", {}, dict(params)
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    if not get_config()["enable_metadata_routing"]:
        for name in getattr(estimator, "_scoring_arguments", ()):
            if (value := others.pop(prefix + name, others.pop(name, None))) is not None:
                plain[name] = value
    return plain, {prefix + name: value for name, value in plain.items()}, others


class RowScorer(NamedTuple):
    """Lets any scorer, which knows nothing of offsets, score predictions that include them.

    The scorer gets a pipeline's last step, since a pipeline's `score` passes no queries on.
    """

    scorer: Any

    def __call__(self, model: Any, X: Any, y: Any, offset: Any = None, **params: Any) -> Any:
        while isinstance(model, Pipeline):
            X, model = model[:-1].transform(X) if len(model) > 1 else X, model[-1]
        return self.scorer(model._with_offset(X, offset), X, y, **params)
