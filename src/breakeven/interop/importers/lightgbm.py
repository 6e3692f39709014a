"""The parser of LightGBM models. It reads from their text what Treelite drops or misreads."""

import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from breakeven.boosting.export import as_lightgbm_name
from breakeven.interop.importers.parsed_model import ParsedModel, refusal
from breakeven.trees.export import import_treelite
from breakeven.utils.arrays import HostArray

LIBRARY = "LightGBM"
_ZERO_THRESHOLD = float(np.float32(1e-35))  # LightGBM reads any value up to this size as 0.
_MISSING_TYPE_ZERO = 1  # Bits 2 and 3 of a node's `decision_type` hold its missing type.


def from_object(model: Any, category_columns: Sequence[int | str] | None) -> ParsedModel:
    """Parse a `Booster`, or one of the scikit-learn estimators that hold one."""
    if not hasattr(model, "booster_"):
        return from_text(model.model_to_string(), category_columns)
    parsed = from_text(model.booster_.model_to_string(), category_columns)
    return parsed.with_estimator_classes(getattr(model, "classes_", None))


def from_text(text: str, category_columns: Sequence[int | str] | None) -> ParsedModel:
    def find(pattern: str) -> str:
        match = re.search(f"^{pattern}", text, re.MULTILINE)
        return match[1] if match else ""

    if not find("(end of trees)"):
        raise refusal(LIBRARY, "its text is cut short")
    if find("is_linear=(1)"):
        raise refusal(LIBRARY, "with linear_tree, its leaves are linear models")
    decision_types = set(" ".join(re.findall("(?m)^decision_type=(.*)", text)).split())
    if any(int(bits) >> 2 & 3 == _MISSING_TYPE_ZERO for bits in decision_types):
        raise refusal(LIBRARY, "with zero_as_missing, it takes 0 for a missing value")
    names, n_classes = find("feature_names=(.*)").split(" "), int(find(r"num_class=(\d+)") or 1)
    if n_classes > 1 and not find("objective=(multiclass)"):
        raise refusal(LIBRARY, "it has several outputs and a custom objective")
    if n_classes > 1 and find(r"\[objective: (binary)\]"):
        raise refusal(LIBRARY, "it predicts several labels, which would be read as classes")
    treelite_model, leaf_values = _load_with_numbered_leaves(text)

    is_classifier = find(r"objective=(\w+)") in ("binary", "multiclass", "multiclassova")
    lists = json.loads(find("pandas_categorical:(.*)") or "null") or []
    if category_columns is None:
        numbers = re.findall(r"\d+", find(r"\[categorical_feature: (.*)\]")) if lists else []
        category_columns = list(map(int, numbers))
    return ParsedModel(
        library=LIBRARY,
        treelite_model=treelite_model,
        feature_names=None if names == [f"Column_{i}" for i in range(len(names))] else names,
        classes=[np.arange(max(n_classes, 2))] if is_classifier else None,
        labels=_match_labels(lists, category_columns, names, find("feature_infos=(.*)").split(" ")),
        adjust_thresholds=_adjust_for_zeroing,
        leaf_values=leaf_values,
        slope=float(find(r"objective=.*sigmoid:(\S+)") or 1),
    )


def objective_of(text: str) -> dict[str, str]:
    """Return the objective's name and parameters, in the form that an export writes back."""
    names = re.findall(r"(?m)^objective=(\w+)$", text)
    params = re.findall(r"(?m)^\[(alpha|fair_c|tweedie_variance_power): ([-+.\de]+)\]", text)
    return {"objective": names[0], **dict(params)} if names else {}


def _load_with_numbered_leaves(text: str) -> tuple[Any, HostArray]:
    """Return a Treelite model whose leaves hold serial numbers, and the values that they replace.

    Treelite reorders the leaves, and `pred_leaf` must report LightGBM's own numbers.
    """
    values: list[str] = []

    def number_leaves(line: re.Match[str]) -> str:
        first = len(values)
        values.extend(line[1].split())
        return "leaf_value=" + " ".join(map(str, range(first, len(values))))

    with tempfile.TemporaryDirectory() as folder:  # Treelite reads this format only from a file.
        path = Path(folder, "model.txt")
        path.write_bytes(re.sub("(?m)^leaf_value=(.*)", number_leaves, text).encode())
        return import_treelite().frontend.load_lightgbm_model(path), np.array(values, np.float64)


def _match_labels(
    lists: list[list[Any]], columns: Sequence[int | str], names: list[str], ranges: list[str]
) -> dict[int, Sequence[Any]]:
    """Assign the lists of labels to `columns`, and check that each covers its column's codes.

    The text lists the labels of a frame's category columns, but not which columns those were.
    """
    keys = [as_lightgbm_name(key) if isinstance(key, str) else key for key in columns]
    if unknown := [key for key in keys if key not in (*names, *range(len(names)))]:
        raise ValueError(f"category_columns has {unknown}, and the model's columns are {names}.")
    positions = sorted({names.index(key) if isinstance(key, str) else int(key) for key in keys})
    labels: dict[int, Sequence[Any]] = dict(zip(positions, lists, strict=False))
    if len(positions) != len(lists) or any(_max_of(ranges[i]) >= len(labels[i]) for i in positions):
        raise refusal(
            LIBRARY,
            f"it has labels for {len(lists)} of a frame's columns and does not say which, as "
            "happens with ordered categories or categorical_feature. Name the columns of dtype "
            "'category' in import_model(..., category_columns=[...])",
        )
    return labels


def _max_of(value_range: str) -> float:
    """The largest number in an item of `feature_infos`, such as "[0:4]" or "-1:0:2:1"."""
    return max(map(float, re.findall(r"-?\d[^:\]]*", value_range)), default=0)


def _adjust_for_zeroing(thresholds: HostArray) -> HostArray:
    """Move each threshold near 0 to the end of the range of values that LightGBM reads as 0."""
    ends = np.where(thresholds < 0, np.nextafter(-_ZERO_THRESHOLD, -1), _ZERO_THRESHOLD)
    return np.where(abs(thresholds) <= _ZERO_THRESHOLD, ends, thresholds)
