"""Reading the arguments of an automatic model's `fit`, each an array or the name of a column."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from breakeven.auto.families import ModelFamily
from breakeven.auto.reading import read_features
from breakeven.auto.splits import OrderedSplitter
from breakeven.auto.target import Target, check_class_count
from breakeven.auto.training import TrainingTable
from breakeven.data.arrow import ArrowSource
from breakeven.data.dtypes import is_text
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.inputs import as_source
from breakeven.data.table import Table, as_texts, csv_fragments
from breakeven.data.targets import as_column, as_numbers, as_weights, encode_labels
from breakeven.utils.arrays import HostArray


class FitInputs(NamedTuple):
    """The checked and encoded arguments of `fit`."""

    examples: TrainingTable
    weights: HostArray | None
    splitter: OrderedSplitter | None
    n_columns: int


def read_inputs(model: Any, X: Any, y: Any, weights: Any, groups: Any, times: Any) -> FitInputs:
    """Check and encode the arguments, by the parameters of `model`."""
    if y is None:
        raise ValueError(
            f"{type(model).__name__} requires y to be passed, but the target y is None."
        )
    if groups is not None and times is not None:
        raise ValueError("Pass groups or times, but not both.")
    table, kept = X if isinstance(X, Table) else Table(as_source(X)), as_texts(model.keep)
    options = _reading_options(model, table)
    table.select({*kept, *options.text, *options.strip_units})  # A name may be misspelt.

    def column(given: Any, name: str) -> HostArray:
        return as_column(table[given] if isinstance(given, str) else given, name, len(table), "X")

    # New rows come from new groups, so a group's name would tell a model nothing.
    named = [y, weights, *([] if isinstance(groups, str) and groups in kept else [groups])]
    features = table.drop([name for name in named if isinstance(name, str)])
    if not (n_columns := len(features.columns)) or len(table) < 2:
        raise ValueError(
            f"X has {len(table)} sample(s) and {n_columns} feature(s) (shape={features.shape}) "
            "while a minimum of 1 is required of the features, and of 2 of the samples."
        )
    name = y if isinstance(y, str) else getattr(y, "name", None) or "y"
    target = _as_target(column(y, "y"), str(name), is_classifier(model))
    weights = table[weights] if isinstance(weights, str) else weights
    weights, splitter = as_weights(weights, "sample_weight", len(table), "X"), None
    if groups is not None:
        splitter = OrderedSplitter.by_group(*_as_arrow(table, groups, "groups", options))
    if times is not None:
        splitter = OrderedSplitter.by_time(*_as_arrow(table, times, "times", options))
    values, text = read_features(features, options), [*options.text, *_coded_categories(features)]
    examples = TrainingTable.from_table(values, target, ModelFamily.boosting, text, kept)
    return FitInputs(examples, weights, splitter, n_columns)


def _reading_options(model: Any, table: Table) -> CsvOptions:
    names = "text", "na_values", "strip_units"
    given: dict[str, Any] = {name: as_texts(getattr(model, name)) for name in names}
    if csv_fragments(table) and (name := next(filter(given.get, given), None)):
        raise ValueError(f"For a CSV or Excel file, pass {name} to `read`, and not to the model.")
    return CsvOptions(**given)


def _as_target(y: HostArray, name: str, has_classes: bool) -> Target:
    is_present = np.ones(len(y), bool)
    if not has_classes:
        return Target(name, is_present, as_numbers(y, "y"), None)
    classes, indices = encode_labels(y, "y")
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}, so there is nothing to learn."
        )
    check_class_count(len(classes), len(y), name)
    return Target(name, is_present, indices, classes)


def _as_arrow(
    table: Table, given: Any, name: str, options: CsvOptions
) -> tuple[str, pa.ChunkedArray]:
    if isinstance(given, str):
        return given, read_features(table.select(given), options).values[0]
    values = as_column(given, name, len(table), "X")
    return name, pa.chunked_array([pa.array(values, from_pandas=True)])


def _coded_categories(table: Table) -> list[str]:
    """The categorical columns whose labels are not text, and so look like quantities."""
    types = table._source.types if isinstance(table._source, ArrowSource) else ()
    pairs = zip(table.columns, types, strict=False)
    return [name for name, t in pairs if pa.types.is_dictionary(t) and not is_text(t.value_type)]
