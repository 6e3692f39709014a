"""Reading a training file, in which each column has a role: target, feature, group or time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from breakeven.auto.passthrough import read_labels
from breakeven.auto.reading import FeatureTable, read_arrow, read_features
from breakeven.auto.splits import OrderedSplitter, RandomSplitter, Splitter
from breakeven.auto.target import Target, TaskType, read_target
from breakeven.data.files.csv.layout import MAX_COLUMNS
from breakeven.data.files.csv.notation import nullify_given
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.files.csv.totals import find_data_rows
from breakeven.data.table import Table, csv_fragments
from breakeven.utils.errors import attempt, raise_all


class ColumnRoles(NamedTuple):
    """What the user has said about the columns. Any other column is a feature, as `time` is."""

    target: str
    task: TaskType | None
    dropped: Sequence[str]
    kept: Sequence[str]  # These are features even if they look like IDs.
    group: str | None
    time: str | None


def read_examples(
    table: Table, roles: ColumnRoles, options: CsvOptions
) -> tuple[FeatureTable, Target, Splitter]:
    """Read the whole table. One error has the mistakes of all its columns."""
    feature_table, origin = _feature_columns(table, roles), table._source.origin
    attempts: list[Any] = [
        attempt(_read_target, table, roles, options),
        attempt(read_features, feature_table, options),
    ]
    (raw_y, target), features = raise_all(attempts)
    rows = slice(None)
    if not csv_fragments(table):  # Drop rows of totals, as the CSV reader does by itself.
        rows = find_data_rows(features.values.add_column(0, roles.target, raw_y), origin)
        if len(raw_y[rows]) < len(raw_y):
            target = read_target(
                raw_y[rows], roles.target, roles.task, roles.target in options.text
            )
            features = features._replace(values=features.values[rows])
    if roles.group:
        groups = read_labels(table, roles.group, allow_mixed=True)[rows].filter(target.is_present)
        return features, target, OrderedSplitter.by_group(roles.group, groups)
    if roles.time:
        times = read_features(table.select(roles.time), options).values[0][rows]
        return (
            features,
            target,
            OrderedSplitter.by_time(roles.time, times.filter(target.is_present)),
        )
    return features, target, RandomSplitter(target.y, has_classes=target.classes is not None)


def _feature_columns(table: Table, roles: ColumnRoles) -> Table:
    if roles.group and roles.time:
        raise ValueError("Pass --group or --time, but not both.")
    table.select({*roles.kept, *filter(None, [roles.group, roles.time])})  # A name may be misspelt.
    # New rows come from new groups, so a group's name would tell a model nothing.
    groups = [roles.group] if roles.group in table.columns and roles.group not in roles.kept else []
    features = table.drop([roles.target, *roles.dropped, *filter(None, groups)])
    origin, n_columns = table._source.origin, len(features.columns)
    if not n_columns:
        raise ValueError(f"{origin} has no column to learn {roles.target!r} from.")
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"{origin} has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    return features


def _read_target(
    table: Table, roles: ColumnRoles, options: CsvOptions
) -> tuple[pa.ChunkedArray, Target]:
    name, is_text = roles.target, roles.target in options.text
    if name in options.strip_units:
        raw_y = read_features(table.select(name), options).values[0]
    elif roles.task == TaskType.regression:
        raw_y = read_arrow(table.select(name))[0]
    else:
        raw_y = read_labels(table, name, allow_mixed=roles.task == TaskType.classification)
    raw_y = raw_y if is_text else nullify_given(raw_y, options.na_values)
    return raw_y, read_target(raw_y, name, roles.task, is_text)
