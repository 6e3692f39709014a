"""The summary of a fitted model that `train`, `tune` and `inspect` print, as JSON or as tables."""

from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from breakeven.auto.automl.estimators import AutoModel
from breakeven.auto.model import TableModel, ensemble_of
from breakeven.cli.terminal import show_table
from breakeven.utils.units import format_seconds

_MAX_CLASSES_SHOWN = 8


def final_estimator(model: Any) -> Any:
    """The estimator inside a table model, a search or a pipeline."""
    if isinstance(model, Pipeline):
        return final_estimator(model[-1])
    if isinstance(model, TableModel):
        return model.estimator_
    return final_estimator(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def summarize(model: Any) -> dict[str, Any]:
    """Describe a model in the keys that `--json` prints, leaving out those that do not apply."""
    estimator = final_estimator(model)
    task = "regression" if is_regressor(estimator) else None
    classes, report = getattr(model, "classes_", None), getattr(estimator, "report_", None)
    is_auto = isinstance(model, AutoModel)
    parameters = _changed_parameters(model if is_auto else estimator)
    if isinstance(model, TableModel):  # The command set this one, and not the user.
        parameters.pop("categorical_features", None)
    summary = {
        "model": type(model if is_auto else estimator).__name__,
        "task": "classification" if is_classifier(estimator) else task,
        "target": getattr(model, "target_", None),
        "classes": classes.tolist() if isinstance(classes, np.ndarray) else None,
        "rows": getattr(model, "n_rows_", None),
        "parameters": parameters,
        "size": _size(estimator),
        "scores": getattr(model, "scores_", None),
        "metric": model._metric.label if is_auto else None,
        "leaderboard": model.leaderboard_ if is_auto else None,
        "columns": _describe_columns(model),
        "device": report and report.device,
        "reason": report and report.reason,
    }
    return {key: value for key, value in summary.items() if value is not None}


def _changed_parameters(estimator: Any) -> dict[str, Any]:
    """The parameters that differ from their defaults."""
    declared = signature(type(estimator)).parameters
    defaults = {name: repr(parameter.default) for name, parameter in declared.items()}
    params = estimator.get_params(deep=False).items()
    return {name: value for name, value in params if repr(value) != defaults.get(name, "None")}


def _size(estimator: Any) -> dict[str, int]:
    """Count a model's trees and nodes, its support vectors or its components."""
    if hasattr(estimator, "svms_"):
        return _size(estimator.booster_) | {"SVMs": len(estimator.svms_)}
    if trees := ensemble_of(estimator):
        return {"trees": trees.n_trees, "nodes": len(trees.columns)}
    if hasattr(estimator, "support_"):
        return {"support vectors": len(estimator.support_)}
    return {"components": len(estimator.components_)} if hasattr(estimator, "components_") else {}


def _describe_columns(model: Any) -> list[dict[str, Any]]:
    """List each column's name and, where known, its type and importance, most important first."""
    default_names = (f"x{index}" for index in range(getattr(model, "n_features_in_", 0)))
    names = getattr(model, "feature_names_in_", default_names)
    entries: list[dict[str, Any]] = [{"name": name} for name in names]
    if isinstance(model, TableModel):
        for entry, column in zip(entries, model._encoder.columns, strict=True):
            entry["kind"] = column.type
    importances = getattr(getattr(model, "best_estimator_", model), "feature_importances_", ())
    for entry, importance in zip(entries, importances, strict=False):
        entry["importance"] = float(importance / (np.sum(importances) or 1))
    return sorted(entries, key=lambda entry: -entry.get("importance", 0))


def show_model(summary: dict[str, Any]) -> None:
    rows = [[key, str(summary[key])] for key in ("task", "target") if key in summary]
    if classes := summary.get("classes"):
        listed = ", ".join(map(str, classes)) if len(classes) <= _MAX_CLASSES_SHOWN else None
        rows.append(["classes", listed or f"{len(classes):,}"])
    counts = {"rows": summary.get("rows"), "columns": len(summary["columns"]), **summary["size"]}
    rows += [[name, f"{count:,}"] for name, count in counts.items() if count is not None]
    rows += [[name, str(value)] for name, value in summary["parameters"].items()]
    show_table(summary["model"], rows)


def show_leaderboard(summary: dict[str, Any]) -> None:
    if "leaderboard" not in summary:
        return
    rows = [["recipe", summary["metric"], "folds", "weight", "time"]]
    for row in summary["leaderboard"]:
        weight = f"{row['weight']:.0%}" if row["weight"] else ""
        figures = format_score(row["score"]), str(row["n_folds"]), weight
        rows.append([row["name"], *figures, format_seconds(row["seconds"])])
    show_table("Recipes", rows)


def show_scores(caption: str, summary: dict[str, Any]) -> None:
    if scores := summary.get("scores"):
        show_table(caption, [[name, format_score(value)] for name, value in scores.items()])


def show_features(summary: dict[str, Any], max_features: int) -> None:
    rows = []
    for column in summary["columns"][:max_features]:
        importance = f"{column['importance']:.1%}" if "importance" in column else ""
        rows.append([column["name"], column.get("kind", ""), importance])
    some = "Main features" if any(row[-1] for row in rows) else "First features"
    show_table(some if len(rows) < len(summary["columns"]) else "Features", rows)


def format_score(value: float) -> str:
    return f"{value:.4f}" if 0.01 <= abs(value) < 10 else f"{value:,.5g}"
