"""The parser of LightGBM models."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from breakeven.boosting.export import as_lightgbm_name
from breakeven.interop.importers.parsed_model import (
    ParsedModel,
    TreeFields,
    category_lists,
    damage_errors,
    refusal,
)
from breakeven.trees.link import Link
from breakeven.utils.arrays import HostArray
from breakeven.utils.validation import require

LIBRARY = "LightGBM"
_ZERO_THRESHOLD = float(np.float32(1e-35))  # LightGBM reads any value up to this size as 0.
_MISSING_TYPE_ZERO = 1  # Bits 2 and 3 of a node's `decision_type` hold its missing type.
_LINKS = {  # Every other objective has the identity.
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exponential"),
    **dict.fromkeys(("binary", "cross_entropy"), "sigmoid"),
    "cross_entropy_lambda": "logarithm_one_plus_exp",
    "multiclass": "softmax",
    "multiclassova": "multiclass_ova",
}


def from_object(model: Any, category_columns: Sequence[int | str] | None) -> ParsedModel:
    """Parse a `Booster`, or one of the scikit-learn estimators that hold one."""
    if not hasattr(model, "booster_"):
        return from_text(model.model_to_string(), category_columns)
    parsed = from_text(model.booster_.model_to_string(), category_columns)
    return parsed.with_estimator_classes(getattr(model, "classes_", None))


def from_text(text: str, category_columns: Sequence[int | str] | None) -> ParsedModel:
    header, trees = read_sections(text)
    with damage_errors(LIBRARY):
        names, n_outputs = header["feature_names"].split(" "), int(header["num_tree_per_iteration"])
        n_columns, ranges = int(header["max_feature_idx"]) + 1, header["feature_infos"].split(" ")
        require(n_columns == len(names) == len(ranges), "max_feature_idx is not valid")
        first_leaves = np.cumsum([0, *(int(tree["num_leaves"]) for tree in trees)])
        fields = list(map(_tree_fields, trees, first_leaves))
        values = np.array(" ".join(tree["leaf_value"] for tree in trees).split(), np.float64)
        require(len(values) == first_leaves[-1], "leaf_value has the wrong length")
        lists, link = category_labels(text) or [], _link_of(header, n_outputs)
    if category_columns is None:
        listed = read_parameters(text).get("categorical_feature", "") if lists else ""
        category_columns = list(map(int, re.findall(r"\d+", listed)))
    if n_outputs > 1 and read_parameters(text).get("objective") == "binary":
        link = link._replace(name="sigmoid", widths=(1,) * n_outputs)  # We export labels so.
    objective = header.get("objective", "").partition(" ")[0]
    is_classifier = objective in ("binary", "multiclass", "multiclassova")
    return ParsedModel(
        library=LIBRARY,
        trees=fields,
        outputs=np.arange(len(trees)) % n_outputs,
        link=link,
        baseline=np.zeros(n_outputs),
        n_columns=n_columns,
        feature_names=None if names == [f"Column_{i}" for i in range(len(names))] else names,
        classes=[np.arange(max(width, 2)) for width in link.widths] if is_classifier else None,
        labels=_match_labels(lists, category_columns, names, ranges),
        adjust_thresholds=_adjust_for_zeroing,
        leaf_values=values,
    )


def read_sections(text: str) -> tuple[dict[str, str], list[dict[str, str]]]:
    """Return the fields of a model's header and of each of its trees, as text."""
    body, end, _ = text.replace("\r\n", "\n").partition("\nend of trees")
    if not end:
        raise refusal(LIBRARY, "its text is cut short")
    sections = (section.split("\n") for section in re.split(r"\n(?=Tree=)", body))
    header, *trees = (dict(line.partition("=")[::2] for line in lines) for lines in sections)
    return header, trees


def read_parameters(text: str) -> dict[str, str]:
    """Return the training parameters that a model records, as text."""
    return dict(re.findall(r"(?m)^\[(\w+): (.*)\]\r?$", text.rpartition("end of trees")[2]))


def category_labels(text: str) -> list[list[Any]] | None:
    """Return the labels of each column that was a frame's `category`, without saying which."""
    _, found, rest = text.rpartition("\npandas_categorical:")
    return json.loads(rest) if found else None


def objective_of(text: str) -> dict[str, str]:
    """Return the objective's name and parameters, in the form that an export writes back."""
    names = re.findall(r"(?m)^objective=(\w+)$", text)
    params = re.findall(r"(?m)^\[(alpha|fair_c|tweedie_variance_power): ([-+.\de]+)\]", text)
    return {"objective": names[0], **dict(params)} if names else {}


def _link_of(header: dict[str, str], n_outputs: int) -> Link:
    name, *options = header.get("objective", "").split(" ")
    link = "signed_square" if "sqrt" in options else _LINKS.get(name, "identity")
    slope = dict(option.partition(":")[::2] for option in options).get("sigmoid", 1)
    widths = (1,) * n_outputs if link == "identity" else (n_outputs,)
    return Link(link, widths, float(slope), "average_output" in header)


def _tree_fields(tree: dict[str, str], first_leaf: int) -> TreeFields:
    """Convert a tree, whose leaves get serial numbers as values so that they keep their order.

    LightGBM numbers internal nodes from 0, and leaves from -1 downwards. Here, the children of its
    node i become the nodes 2i + 1 and 2i + 2.
    """
    if tree.get("is_linear") == "1":
        raise refusal(LIBRARY, "with linear_tree, its leaves are linear models")
    n_leaves = int(tree["num_leaves"])

    def read(name: str, dtype: type = np.float64) -> HostArray:
        return np.array(tree.get(name, "").split(), dtype)

    pairs = np.c_[read("left_child", np.int64), read("right_child", np.int64)]
    numbers = np.append(0 if n_leaves > 1 else -1, pairs)
    require(len(numbers) == 2 * n_leaves - 1, "num_leaves is not valid")

    def by_node(internal: str, leaf: str = "") -> HostArray:
        """Join a field of the internal nodes with one of the leaves. Either may be absent."""
        parts = read(internal), read(leaf)[::-1] if leaf else ()
        sizes = n_leaves - 1, n_leaves
        joined = [part if len(part) else np.zeros(n) for part, n in zip(parts, sizes, strict=True)]
        return np.concatenate(joined)[numbers]

    decisions, thresholds = by_node("decision_type").astype(np.int64), by_node("threshold")
    if ((missing_types := decisions >> 2 & 3) == _MISSING_TYPE_ZERO).any():
        raise refusal(LIBRARY, "with zero_as_missing, it takes 0 for a missing value")
    # Without a missing type, NaN is read as 0. As a category, it always goes right.
    missing_left = np.where(missing_types, decisions & 2, thresholds >= 0) * (~decisions & 1)
    bounds, words, lists = read("cat_boundaries", np.int64), read("cat_threshold", np.uint32), {}
    for node in np.flatnonzero(decisions & 1).tolist():
        start, stop = bounds[int(thresholds[node]) :][:2]
        bits = np.unpackbits(words[start:stop].view(np.uint8), bitorder="little")
        lists[node] = np.flatnonzero(bits)
    return {
        "cleft": np.where(numbers < 0, -1, 2 * numbers + 1),
        "cright": np.where(numbers < 0, -1, 2 * numbers + 2),
        "split_index": by_node("split_feature").astype(np.int64),
        "threshold": thresholds,
        "default_left": missing_left,
        "gain": by_node("split_gain"),
        "data_count": by_node("internal_count", "leaf_count"),
        "sum_hess": by_node("internal_weight", "leaf_weight"),
        "leaf_value": first_leaf + ~numbers,
        **category_lists(lists, len(numbers)),
    }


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
