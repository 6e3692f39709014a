"""`ColumnEncoder`, which turns one column of a table into a model's features."""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from breakeven.data.dictionary import Dictionary, as_text
from breakeven.data.dtypes import is_text, numeric_dtype
from breakeven.data.files.csv import notation
from breakeven.data.files.csv.converter import ColumnSpec, ColumnType
from breakeven.trees.categories import MAX_CATEGORIES
from breakeven.utils.arrays import FLOAT64, HostArray
from breakeven.utils.validation import check_array, require

_MAX_INDICATORS = 255
_DAY = 86_400e6  # In microseconds.
# The features of a date. "days" counts from 1970. Model files store these keys.
_DATE_PARTS = {
    "days": lambda times: pc.divide(times.cast(pa.int64()).cast(pa.float64(), safe=False), _DAY),
    "month": pc.month,
    "weekday": pc.day_of_week,
    "hour": pc.hour,
}


class MissingCounts(NamedTuple):
    """How many of a column's values are missing, and how many are unknown categories."""

    n_rows: int = 0
    n_missing: int = 0
    n_unknown: int = 0
    example: str | None = None  # The first unknown category.

    @classmethod
    def from_column(cls, values: pa.ChunkedArray, is_known: HostArray | None, name: str) -> Self:
        """Count a column. If it is categorical, `is_known` marks the rows of known categories."""
        if is_known is None:
            return cls(len(values), int(np.sum(np.asarray(pc.is_null(values, nan_is_null=True)))))
        others = as_labels(values.filter(~is_known), name, as_written=False)
        unknown = others.drop_null()
        example = unknown[0].as_py() if len(unknown) else None
        return cls(len(values), others.null_count, len(unknown), example)

    @property
    def fractions(self) -> tuple[float, float]:
        """The fractions of the rows that are missing and unknown."""
        return self.n_missing / max(self.n_rows, 1), self.n_unknown / max(self.n_rows, 1)

    def merge(self, other: "MissingCounts") -> "MissingCounts":
        n_rows, n_missing, n_unknown = np.add(self[:3], other[:3]).tolist()
        return MissingCounts(n_rows, n_missing, n_unknown, self.example or other.example)


class ColumnEncoder(NamedTuple):
    """The fitted encoding of one column.

        column   features for trees       features for an SVM
        number   the value                the standardised value, and a missing indicator
        date     its parts                its standardised parts, and a missing indicator
        text     the category's index     one indicator for each category

    There is a missing indicator only if the training data had a missing value. With too many
    categories for indicators, an SVM gets their target statistics instead.

    Model files store an encoder as a plain tuple, so the order of these fields is part of the
    format.
    """

    name: str
    type: str  # The value of a `ColumnType`.
    levels: list[str]  # The categories of text, or the keys in `_DATE_PARTS` of a date.
    # For an SVM, the mean and scale of the number or of each date part. None for trees.
    scaling: list[tuple[float, float]] | None
    has_missing: bool
    format: str | None = None  # The date format or decimal mark of the training file.
    has_time_zone: bool | None = None  # None if that was not recorded.
    # The fractions of the training rows that were missing, and that had no frequent category.
    missing_fraction: float = 0.0
    unknown_fraction: float = 0.0
    # For an SVM, as [category, component]. The last row is for missing and unknown values.
    statistics: HostArray | None = None
    # The unit that was taken off the training file's numbers, and its `na_values`.
    unit: str | None = None
    na_values: tuple[str, ...] = ()

    @classmethod
    def fit(cls, name: str, values: pa.ChunkedArray, force_text: bool, for_svm: bool) -> Self:
        """Learn a column's encoding. With `force_text`, every value is a category, even "N/A"."""
        column_type = ColumnType.TEXT if force_text else _column_type(values.type)
        if column_type == ColumnType.TEXT:
            categories = _repeated_labels(as_labels(values, name, as_written=force_text), name)
            encoder = cls(name, column_type.value, categories, [] if for_svm else None, False)
            if for_svm and len(categories) > _MAX_INDICATORS:  # `add_statistics` learns these.
                encoder = encoder._replace(statistics=np.zeros((len(categories) + 1, 1)))
            return encoder._with_fractions(values)
        parts = list(_DATE_PARTS) if column_type == ColumnType.DATE else []
        encoder = cls(name, column_type.value, parts, None, False, None, _has_zone(values.type))
        features = list(encoder._numeric_features(values))
        if column_type == ColumnType.DATE:
            # "days" is always kept, and the other parts only if they vary.
            keep = [True, *(len(np.unique(part[~np.isnan(part)])) > 1 for part in features[1:])]
            parts, features = list(compress(parts, keep)), list(compress(features, keep))
        scaling = [mean_and_scale(feature) for feature in features] if for_svm else None
        has_missing = bool(np.isnan(features[0]).any())
        encoder = encoder._replace(levels=parts, scaling=scaling, has_missing=has_missing)
        return encoder._with_fractions(values)

    @property
    def spec(self) -> ColumnSpec:
        """How to read the column from a new file."""
        return ColumnSpec(self.name, ColumnType(self.type), self.format, self.unit, self.na_values)

    @property
    def n_features(self) -> int:
        if self.scaling is None:
            return len(self.levels) if self.type == ColumnType.DATE else 1
        if self.type == ColumnType.TEXT:
            return len(self.levels) if self.statistics is None else self.statistics.shape[1]
        return len(self.scaling) + self.has_missing

    def transform(self, values: pa.ChunkedArray, out: HostArray) -> None:
        """Write the features into `out`.

        A missing value or an unknown category becomes NaN for trees, and sets no SVM indicator.
        """
        if self.type == ColumnType.TEXT:
            indices = self.category_indices(values)
            if self.scaling is None:
                out[:, 0] = np.where(indices < 0, np.nan, indices)
            elif self.statistics is None:
                out[...] = indices[:, None] == np.arange(self.n_features)
            else:
                out[...] = self.statistics[indices]
            return
        for index, feature in enumerate(self._numeric_features(values)):
            if self.scaling is not None:
                mean, scale = self.scaling[index]
                is_missing = np.isnan(feature)
                feature = np.where(is_missing, 0, (feature - mean) / scale)
                out[:, len(self.scaling) :] = is_missing[:, None]  # Empty without an indicator.
            out[:, index] = feature

    def category_indices(self, values: pa.ChunkedArray) -> HostArray:
        """Each value's index in `levels`, or -1."""
        if not is_text(values.type):
            dictionary = Dictionary(self.levels, f"column {self.name!r}")
            indices = pa.chunked_array(map(dictionary.encode, values.chunks), pa.int32())
        else:
            labels = notation.trim(values.cast(pa.large_string()))
            levels = pa.array(self.levels, pa.large_string())
            indices = pc.index_in(labels, levels)
            if indices.null_count > labels.null_count:
                indices = pc.coalesce(indices, pc.index_in(_normalize(labels), _normalize(levels)))
        return np.asarray(indices.fill_null(-1))

    def count_missing(self, values: pa.ChunkedArray) -> MissingCounts:
        is_categorical = self.levels and self.type == ColumnType.TEXT
        is_known = self.category_indices(values) >= 0 if is_categorical else None
        return MissingCounts.from_column(values, is_known, self.name)

    def check(self) -> None:
        """Validate an encoder that was loaded from a model file."""
        require(type(self.na_values) is tuple, "a column's missing values are not a tuple")
        texts = self.name, *self.levels, *self.na_values, "" if self.unit is None else self.unit
        is_date = self.type == ColumnType.DATE
        require(all(type(text) is str for text in texts), "a column's name or level is not text")
        has_type = self.type in list(ColumnType) and type(self.has_missing) is bool
        require(has_type, "a column has no valid type")
        require(not is_date or set(self.levels) <= set(_DATE_PARTS), "a date part is unknown")
        is_date_format = is_date and type(self.format) is str
        require(is_date_format or self.format in (None, ".", ","), "a decimal mark is unknown")
        fractions = self.missing_fraction, self.unknown_fraction
        require(all(type(value) is float for value in fractions), "a fraction is not a number")
        require(self.has_time_zone in (True, False, None), "a time zone flag is invalid")
        n_scaled = len(self.levels) if is_date else int(self.type == ColumnType.NUMBER)
        types = [(type(mean), type(scale)) for mean, scale in self.scaling or ()]
        require(self.scaling is None or types == [(float, float)] * n_scaled, "a scale is invalid")
        if self.statistics is not None:
            is_svm_text = self.type == ColumnType.TEXT and self.scaling is not None
            require(is_svm_text, "a column has statistics that it cannot use")
            check_array(self.statistics, "statistics", FLOAT64, len(self.levels) + 1, None)
            is_valid = self.statistics.size > 0 and np.isfinite(self.statistics).all()
            require(is_valid, "a column's statistics are empty or not finite")

    def _with_fractions(self, values: pa.ChunkedArray) -> Self:
        missing, unknown = self.count_missing(values).fractions
        return self._replace(missing_fraction=missing, unknown_fraction=unknown)

    def _numeric_features(self, values: pa.ChunkedArray) -> Iterator[HostArray]:
        """Yield a number's values, or each part of a date, before any scaling."""
        if pc.all(pc.is_null(values, nan_is_null=True), min_count=0).as_py():
            yield from [np.full(len(values), np.nan)] * max(len(self.levels), 1)
        elif _column_type(values.type) != self.type:
            raise ValueError(
                f"The model was trained with {self.type}s in column {self.name!r}, which now has "
                f"the type {values.type}."
            )
        elif self.has_time_zone not in (None, _has_zone(values.type)):
            then, now = ("with", "none") if self.has_time_zone else ("without", "one")
            raise ValueError(
                f"The model was trained on times {then} a time zone in column {self.name!r}, and "
                f"these have {now}. Write them as in training."
            )
        elif self.type == ColumnType.NUMBER:
            yield as_floats(values)
        else:
            times = values.cast(pa.timestamp("us"), safe=False)  # Times with a zone become UTC.
            yield from (as_floats(_DATE_PARTS[part](times)) for part in self.levels)


def as_floats(values: pa.ChunkedArray) -> HostArray:
    """Convert to float64, with NaN for nulls. Durations become seconds."""
    if pa.types.is_duration(values.type):
        return as_floats(values.cast(pa.duration("us"), safe=False).cast(pa.int64())) / 1e6
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string())  # Arrow's direct cast is not the nearest float.
    return np.asarray(values.cast(pa.float64(), safe=False))


def as_labels(values: pa.ChunkedArray, name: str, as_written: bool) -> pa.ChunkedArray:
    """Convert to trimmed text by the rules for CSV, so that the file format makes no difference.

    Spellings such as "N/A" become null, unless `as_written` is true. Empty text always does.
    """
    try:
        chunks = [as_text(chunk, f"column {name!r}") for chunk in values.chunks]
    except ValueError as error:
        raise ValueError(f"{error}. Drop the column, or make it text.") from error
    labels = notation.trim(pa.chunked_array(chunks, pa.large_string()))
    return notation.nullify(labels, [""]) if as_written else notation.nullify_missing_text(labels)


def mean_and_scale(values: HostArray) -> tuple[float, float]:
    """The mean and standard deviation of the finite values. A constant has the scale 1."""
    finite = values[np.isfinite(values)]
    is_constant = not finite.size or finite.min() == finite.max()
    return float(finite.mean()) if finite.size else 0.0, 1.0 if is_constant else float(finite.std())


def _normalize(labels: pa.Array) -> pa.Array:
    """Give one spelling to what programs write as 1 or 1.0, and as true, True or TRUE."""
    is_boolean = pc.match_substring_regex(labels, notation.BOOLEAN)
    return pc.if_else(is_boolean, pc.utf8_lower(labels), notation.strip_point_zero(labels))


def _has_zone(arrow_type: pa.DataType) -> bool:
    return getattr(arrow_type, "tz", None) is not None


def _column_type(arrow_type: pa.DataType) -> ColumnType:
    if numeric_dtype(arrow_type) is not None or pa.types.is_duration(arrow_type):
        return ColumnType.NUMBER
    is_date = pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type)
    return ColumnType.DATE if is_date else ColumnType.TEXT


def _repeated_labels(labels: pa.ChunkedArray, name: str) -> list[str]:
    """The labels that repeat, sorted. One that occurs once, like an ID, predicts nothing."""
    counts = pa.Table.from_struct_array(labels.drop_null().value_counts())
    counts = counts.filter(pc.greater(counts["counts"], 1))
    if len(counts) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {len(counts):,} categories that occur more than once, and the "
            f"limit is {MAX_CATEGORIES:,}. Drop the column, or merge its rare categories."
        )
    return sorted(counts["values"].to_pylist())
