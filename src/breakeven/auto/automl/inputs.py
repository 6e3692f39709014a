"""Reading the arguments of an automatic model's `fit`, each an array or the name of a column."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from breakeven.auto.families import ModelFamily
from breakeven.auto.passthrough import read_labels
from breakeven.auto.reading import read_features
from breakeven.auto.splits import OrderedSplitter
from breakeven.auto.target import Target, check_class_count
from breakeven.auto.training import TrainingTable
from breakeven.data.arrow import ArrowSource
from breakeven.data.dtypes import is_text
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.files.plink.alignment import refuse_genotypes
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
    refuse_genotypes(table._source, "An automatic model")
    options = _reading_options(model, table)
    table.select({*kept, *options.text, *options.strip_units})  # A name may be misspelt.

    name = y if isinstance(y, str) else getattr(y, "name", None)
    y = as_column(named_column(table, y), "y", len(table), "X")
    # As in `fit(frame, frame["price"])`, X may still hold the target.
    is_in_table = name in table.columns and np.array_equal(table[str(name)], y)
    # New rows come from new groups, so a group's name would tell a model nothing.
    keeps_groups = isinstance(groups, str) and groups in kept
    named = name if is_in_table else None, weights, None if keeps_groups else groups
    features = table.drop([own for own in named if isinstance(own, str)])
    if not (n_columns := len(features.columns)) or len(table) < 2:
        raise ValueError(
            f"X has {len(table)} sample(s) and {n_columns} feature(s) (shape={features.shape}) "
            "while a minimum of 1 is required of the features, and of 2 of the samples."
        )
    weights, splitter = as_weights(named_column(table, weights), "sample_weight", len(y), "X"), None
    target = _as_target(y, weights, str(name or "y"), is_classifier(model))
    if groups is not None:
        column, name = _as_table(table, groups, "groups")
        splitter = OrderedSplitter.by_group(name, read_labels(column, name, allow_mixed=True))
    if times is not None:
        column, name = _as_table(table, times, "times")
        splitter = OrderedSplitter.by_time(name, read_features(column, options).values[0])
    values, text = read_features(features, options), [*options.text, *_coded_categories(features)]
    examples = TrainingTable.from_table(values, target, ModelFamily.boosting, text, kept)
    return FitInputs(examples, weights, splitter, n_columns)


def named_column(X: Any, given: Any) -> Any:
    """If `given` is a name, return that column of X, and otherwise `given` itself."""
    if not isinstance(given, str):
        return given
    return (X if isinstance(X, Table) else Table(as_source(X)))[given]


def _reading_options(model: Any, table: Table) -> CsvOptions:
    names = "text", "na_values", "strip_units"
    given: dict[str, Any] = {name: as_texts(getattr(model, name)) for name in names}
    if csv_fragments(table) and (name := next(filter(given.get, given), None)):
        raise ValueError(f"For a CSV or Excel file, pass {name} to `read`, and not to the model.")
    return CsvOptions(**given)


def _as_target(y: HostArray, weights: HostArray | None, name: str, has_classes: bool) -> Target:
    is_present = np.ones(len(y), bool)
    if not has_classes:
        return Target(name, is_present, as_numbers(y, "y"), None)
    classes, indices = encode_labels(y, "y")
    if not np.ptp(used := indices if weights is None else indices[weights > 0]):
        only = classes.tolist()[used[0]]
        raise ValueError(
            f"y has only one class with any weight, {only!r}: nothing is left to learn."
        )
    check_class_count(len(classes), len(y), name)
    return Target(name, is_present, indices, classes)


def _as_table(table: Table, given: Any, name: str) -> tuple[Table, str]:
    """Return a table of only this column, and the column's name."""
    if isinstance(given, str):
        return table.select(given), given
    values = pa.array(as_column(given, name, len(table), "X"), from_pandas=True)
    return Table(as_source(pa.table({name: values}))), name


def _coded_categories(table: Table) -> list[str]:
    """The categorical columns whose labels are not text, and so look like quantities."""
    types = table._source.types if isinstance(table._source, ArrowSource) else ()
    pairs = zip(table.columns, types, strict=False)
    return [name for name, t in pairs if pa.types.is_dictionary(t) and not is_text(t.value_type)]
