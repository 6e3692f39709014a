"""What a LightGBM model's text says that Treelite drops or misreads."""

import json
import re
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from breakeven.boosting.export import as_lightgbm_name
from breakeven.interop.importers.origin import Origin, as_estimators, refuse
from breakeven.trees.export import treelite
from breakeven.utils.arrays import HostArray

LIBRARY = "LightGBM"
_ZERO = float(np.float32(1e-35))  # Up to this size, it takes a value for 0.
_ZERO_IS_MISSING = 1  # in bits 2 and 3 of a decision's type
_refuse = partial(refuse, LIBRARY)


def from_object(model: Any, category_columns: Sequence[int | str] | None) -> Origin:
    origin = from_text(getattr(model, "booster_", model).model_to_string(), category_columns)
    is_estimator = hasattr(model, "booster_")
    return as_estimators(origin, getattr(model, "classes_", None)) if is_estimator else origin


def from_text(text: str, category_columns: Sequence[int | str] | None) -> Origin:
    def found(pattern: str) -> str:
        match = re.search(f"^{pattern}", text, re.MULTILINE)
        return match[1] if match else ""

    if not found("(end of trees)"):
        raise _refuse("its text is cut short")
    if found("is_linear=(1)"):
        raise _refuse("with linear_tree, its leaves are linear models")
    decisions = " ".join(re.findall("^decision_type=(.*)", text, re.MULTILINE)).split()
    if any(int(decision) >> 2 & 3 == _ZERO_IS_MISSING for decision in set(decisions)):
        raise _refuse("with zero_as_missing, it takes 0 for a missing value")
    values: list[str] = []

    def numbered(line: re.Match[str]) -> str:
        first = len(values)
        values.extend(line[1].split())
        return "leaf_value=" + " ".join(map(str, range(first, len(values))))

    with tempfile.TemporaryDirectory() as folder:  # Treelite reads it only from a file.
        (path := Path(folder, "model.txt")).write_bytes(
            re.sub("(?m)^leaf_value=(.*)", numbered, text).encode()
        )
        model = treelite().frontend.load_lightgbm_model(path)

    names, n_classes = found("feature_names=(.*)").split(" "), int(found(r"num_class=(\d+)"))
    classifies = found(r"objective=(\w+)") in ("binary", "multiclass", "multiclassova")
    lists = json.loads(found("pandas_categorical:(.*)") or "null") or []
    columns: Sequence[int | str] = []
    if category_columns is not None:
        columns = category_columns
    elif lists:
        columns = list(map(int, re.findall(r"\d+", found(r"\[categorical_feature: (.*)\]"))))
    return Origin(
        library=LIBRARY,
        model=model,
        names=None if names == [f"Column_{i}" for i in range(len(names))] else names,
        classes=[np.arange(max(n_classes, 2))] if classifies else None,
        labels=_labels(lists, columns, names, found("feature_infos=(.*)").split(" ")),
        exact=_before_zeroing,
        leaf_values=np.array(values, np.float64),
        slope=float(found(r"objective=.*sigmoid:(\S+)") or 1),
    )


def objective_of(text: str) -> dict[str, str]:
    """The objective's name and its parameters, as `lightgbm_text` takes them."""
    names = re.findall(r"(?m)^objective=(\w+)$", text)
    numbers = re.findall(r"(?m)^\[(alpha|fair_c|tweedie_variance_power): ([-+.\de]+)\]", text)
    return {"objective": names[0], **dict(numbers)} if names else {}


def _labels(
    lists: list[list[Any]], columns: Sequence[int | str], names: list[str], ranges: list[str]
) -> dict[int, Sequence[Any]]:
    """The file lists the labels of a frame's category columns, and not which columns those were."""
    given = [as_lightgbm_name(own) if isinstance(own, str) else own for own in columns]
    if unknown := [own for own in given if own not in (*names, *range(len(names)))]:
        raise ValueError(f"category_columns has {unknown}, and the model's columns are {names}.")
    places = sorted({names.index(own) if isinstance(own, str) else int(own) for own in given})
    labels: dict[int, Sequence[Any]] = dict(zip(places, lists, strict=False))
    if len(places) != len(lists) or any(_highest(ranges[i]) >= len(labels[i]) for i in places):
        raise _refuse(
            f"it has labels for {len(lists)} of a frame's columns and does not say which, as "
            "happens with ordered categories or categorical_feature. Name the columns of dtype "
            "'category' in import_model(..., category_columns=[...])"
        )
    return labels


def _highest(value_range: str) -> float:
    return max(map(float, re.findall(r"-?\d[^:\]]*", value_range)), default=0)


def _before_zeroing(thresholds: HostArray) -> HostArray:
    ends = np.where(thresholds < 0, np.nextafter(-_ZERO, -1), _ZERO)
    return np.where(abs(thresholds) <= _ZERO, ends, thresholds)
