"""What there is to say about a saved model, for JSON and as tables."""

from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from breakeven.auto.model import TableModel, ensemble_of
from breakeven.cli.terminal import show

_MOST_FEATURES_SHOWN, _MOST_CLASSES_SHOWN = 10, 8
_SET_BY_COMMANDS = ("categorical_features",)


def innermost(model: Any) -> Any:
    """The estimator that a table model, a search or a pipeline ends in."""
    if isinstance(model, Pipeline):
        return innermost(model[-1])
    if isinstance(model, TableModel):
        return model.estimator_
    return innermost(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def facts(model: Any) -> dict[str, Any]:
    """Without those that this model lacks."""
    inner = innermost(model)
    task = (
        "classification" if is_classifier(inner) else "regression" if is_regressor(inner) else None
    )
    classes, report = getattr(model, "classes_", None), getattr(inner, "report_", None)
    found = {
        "model": type(inner).__name__,
        "task": task,
        "target": getattr(model, "target_", None),
        "classes": classes.tolist() if isinstance(classes, np.ndarray) else None,
        "rows": getattr(model, "n_rows_", None),
        "parameters": _changed_parameters(inner, isinstance(model, TableModel)),
        "size": _size(inner),
        "scores": getattr(model, "scores_", None),
        "columns": _columns(model),
        "device": report and report.device,
        "reason": report and report.reason,
    }
    return {name: fact for name, fact in found.items() if fact is not None}


def _changed_parameters(model: Any, is_from_a_command: bool) -> dict[str, Any]:
    given = model.get_params(deep=False)
    defaults = {name: own.default for name, own in signature(type(model)).parameters.items()}
    hidden = _SET_BY_COMMANDS * is_from_a_command
    return {
        name: value
        for name, value in given.items()
        if name not in hidden and repr(value) != repr(defaults.get(name))
    }


def _size(model: Any) -> dict[str, int]:
    if trees := ensemble_of(model):
        return {"trees": trees.n_trees, "nodes": len(trees.columns)}
    parts = {"support vectors": "support_", "components": "components_"}
    return {name: len(getattr(model, own)) for name, own in parts.items() if hasattr(model, own)}


def _columns(model: Any) -> list[dict[str, Any]]:
    """The most important first, where that is known."""
    numbered = (f"x{place}" for place in range(getattr(model, "n_features_in_", 0)))
    columns: list[dict[str, Any]] = [
        {"name": name} for name in getattr(model, "feature_names_in_", numbered)
    ]
    if isinstance(model, TableModel):
        for facts, column in zip(columns, model._encoding.columns, strict=True):
            facts["kind"] = column.kind
    shares = getattr(getattr(model, "best_estimator_", model), "feature_importances_", ())
    for facts, share in zip(columns, shares, strict=False):
        facts["importance"] = float(share / (np.sum(shares) or 1))
    return sorted(columns, key=lambda facts: -facts.get("importance", 0))


def show_model(facts: dict[str, Any]) -> None:
    rows = [[name, str(facts[name])] for name in ("task", "target") if name in facts]
    if classes := facts.get("classes"):
        listed = ", ".join(map(str, classes)) if len(classes) <= _MOST_CLASSES_SHOWN else None
        rows.append(["classes", listed or f"{len(classes):,}"])
    counts = {"rows": facts.get("rows"), "columns": len(facts["columns"]), **facts["size"]}
    rows += [[name, f"{count:,}"] for name, count in counts.items() if count is not None]
    show(facts["model"], rows + [[name, str(own)] for name, own in facts["parameters"].items()])


def show_scores(caption: str, facts: dict[str, Any]) -> None:
    if scores := facts.get("scores"):
        show(caption, [[name, format_score(value)] for name, value in scores.items()])


def show_features(facts: dict[str, Any], most: int = _MOST_FEATURES_SHOWN) -> None:
    rows = [
        [
            own["name"],
            own.get("kind", ""),
            f"{own['importance']:.1%}" if "importance" in own else "",
        ]
        for own in facts["columns"][:most]
    ]
    show("Main features" if len(rows) < len(facts["columns"]) else "Features", rows)


def format_score(value: float) -> str:
    return f"{value:.4f}" if 0.01 <= abs(value) < 10 else f"{value:,.5g}"
