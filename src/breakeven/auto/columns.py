"""One column of a table as a model's features."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from breakeven.data.arrow import is_text
from breakeven.data.columns import numeric_dtype
from breakeven.data.dictionary import Dictionary, as_text
from breakeven.data.files.csv import notation
from breakeven.data.files.csv.cells import Kind
from breakeven.utils.arrays import HostArray
from breakeven.utils.validation import require

MOST_CATEGORIES = 255
_DAY = 86_400e6  # microseconds
_CALENDAR = {
    "days": lambda times: pc.divide(times.cast(pa.int64()).cast(pa.float64(), safe=False), _DAY),
    "month": pc.month,
    "weekday": pc.day_of_week,
    "hour": pc.hour,
}


class Gaps(NamedTuple):
    """Counts of a column's rows that tell a model nothing."""

    n_rows: int = 0
    n_missing: int = 0
    n_unknown: int = 0  # with a value that is none of the categories
    example: str | None = None  # of those

    @classmethod
    def of(cls, values: pa.ChunkedArray, is_known: HostArray | None, name: str) -> Self:
        """`is_known` marks the rows that have a known category, in a categorical column."""
        if is_known is None:
            return cls(len(values), int(np.sum(np.asarray(pc.is_null(values, nan_is_null=True)))))
        others = as_words(values.filter(~is_known), name, as_written=False)
        unknown = others.drop_null()
        example = unknown[0].as_py() if len(unknown) else None
        return cls(len(values), others.null_count, len(unknown), example)

    @property
    def shares(self) -> tuple[float, float]:
        return self.n_missing / max(self.n_rows, 1), self.n_unknown / max(self.n_rows, 1)

    def joined(self, other: "Gaps") -> "Gaps":
        n_rows, n_missing, n_unknown = np.add(self[:3], other[:3]).tolist()
        return Gaps(n_rows, n_missing, n_unknown, self.example or other.example)


class Column(NamedTuple):
    name: str
    kind: str  # a `Kind`
    # Of text, the categories. Of a date, the parts of the calendar that vary.
    levels: list[str]
    # For an SVM, which has neither categories nor missing values: each quantity's mean and spread.
    scaling: list[tuple[float, float]] | None
    has_gaps: bool
    habit: str | None = None  # the date format or decimal mark that it was read with
    is_zoned: bool | None = None  # whether its times had a zone; None if that is not known
    # Of the training rows: those with no value, and those whose text is none of the categories.
    missing_share: float = 0.0
    unknown_share: float = 0.0

    @classmethod
    def learn(cls, name: str, values: pa.ChunkedArray, as_labels: bool, for_svm: bool) -> Self:
        kind = Kind.TEXT if as_labels else _kind_of(values.type)
        if kind == Kind.TEXT:
            categories = _categories(as_words(values, name, as_labels))
            column = cls(name, kind.value, categories, [] if for_svm else None, False)
            return column._with_shares(values)
        column = cls(name, kind.value, list(_CALENDAR) * (kind == Kind.DATE), None, False)
        column = column._replace(is_zoned=_is_zoned(values.type))._with_shares(values)
        quantities = list(column._quantities(values))
        if kind == Kind.DATE:
            varies = [True, *(len(np.unique(own[own == own])) > 1 for own in quantities[1:])]
            column = column._replace(levels=np.compress(varies, column.levels).tolist())
            quantities = [own for own, kept in zip(quantities, varies, strict=True) if kept]
        scaling = [mean_and_spread(own) for own in quantities] if for_svm else None
        return column._replace(scaling=scaling, has_gaps=bool(np.isnan(quantities[0]).any()))

    @property
    def width(self) -> int:
        if self.scaling is None:
            return len(self.levels) if self.kind == Kind.DATE else 1
        return len(self.levels) if self.kind == Kind.TEXT else len(self.scaling) + self.has_gaps

    def encode(self, values: pa.ChunkedArray, out: HostArray) -> None:
        """For trees, text is its category's place, and what is missing or unknown is NaN."""
        if self.kind == Kind.TEXT:
            codes = self._codes(values)[:, None]
            out[...] = codes if self.scaling is None else codes == np.arange(self.width)
            return
        for place, quantity in enumerate(self._quantities(values)):
            if self.scaling is not None:
                mean, spread = self.scaling[place]
                is_gap = np.isnan(quantity)
                quantity = np.where(is_gap, 0, (quantity - mean) / spread)
                out[:, len(self.scaling) :] = is_gap[:, None]
            out[:, place] = quantity

    def gaps(self, values: pa.ChunkedArray) -> Gaps:
        is_known = (
            ~np.isnan(self._codes(values)) if self.levels and self.kind == Kind.TEXT else None
        )
        return Gaps.of(values, is_known, self.name)

    def _with_shares(self, values: pa.ChunkedArray) -> Self:
        missing, unknown = self.gaps(values).shares
        return self._replace(missing_share=missing, unknown_share=unknown)

    def check(self) -> None:
        """Of a column from a file."""
        texts = self.name, *self.levels
        require(all(type(text) is str for text in texts), "a column's name or level is not text")
        require(self.kind in list(Kind) and type(self.has_gaps) is bool, "a column has no kind")
        require(self.kind != Kind.DATE or set(self.levels) <= set(_CALENDAR), "a date has no parts")
        is_format = self.kind == Kind.DATE and type(self.habit) is str
        require(is_format or self.habit in (None, *notation.NUMBER), "a decimal mark is unknown")
        shares = type(self.missing_share), type(self.unknown_share)
        require(
            shares == (float, float) and self.is_zoned in (True, False, None), "a share is amiss"
        )
        count = {Kind.NUMBER: 1, Kind.DATE: len(self.levels), Kind.TEXT: 0}[Kind(self.kind)]
        numbers = [(type(mean), type(spread)) for mean, spread in self.scaling or ()]
        require(self.scaling is None or numbers == [(float, float)] * count, "a scale is amiss")

    def _codes(self, values: pa.ChunkedArray) -> HostArray:
        if not is_text(values.type):
            dictionary = Dictionary(self.levels, f"column {self.name!r}")
            return as_floats(pa.chunked_array(map(dictionary.codes, values.chunks), pa.int32()))
        words = notation.trimmed(values.cast(pa.large_string()))
        levels = pa.array(self.levels, pa.large_string())
        codes = pc.index_in(words, levels)
        if codes.null_count > words.null_count:
            codes = pc.coalesce(codes, pc.index_in(_respelt(words), _respelt(levels)))
        return as_floats(codes)

    def _quantities(self, values: pa.ChunkedArray) -> Iterator[HostArray]:
        if pc.all(pc.is_null(values, nan_is_null=True), min_count=0).as_py():
            yield from [np.full(len(values), np.nan)] * max(len(self.levels), 1)
        elif _kind_of(values.type) != self.kind:
            raise ValueError(
                f"The model was trained with {self.kind}s in column {self.name!r}, which now has "
                f"the type {values.type}."
            )
        elif self.is_zoned == (not _is_zoned(values.type)):
            then, now = ("with", "none") if self.is_zoned else ("without", "one")
            raise ValueError(
                f"The model was trained on times {then} a time zone in column {self.name!r}, and "
                f"these have {now}. Write them as in training."
            )
        elif self.kind == Kind.NUMBER:
            yield as_floats(values)
        else:
            times = values.cast(pa.timestamp("us"), safe=False)  # A zone's times become UTC.
            yield from (as_floats(_CALENDAR[part](times)) for part in self.levels)


def as_floats(values: pa.ChunkedArray) -> HostArray:
    if pa.types.is_duration(values.type):
        return as_floats(values.cast(pa.duration("us"), safe=False).cast(pa.int64())) / 1e6
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string())  # Arrow's direct cast is not the nearest float.
    return np.asarray(values.cast(pa.float64(), safe=False))


def as_words(values: pa.ChunkedArray, name: str, as_written: bool) -> pa.ChunkedArray:
    """Read as a CSV file's cells are, so that a file's format makes no difference."""
    try:
        chunks = [as_text(chunk, f"column {name!r}") for chunk in values.chunks]
    except ValueError as error:
        raise ValueError(f"{error}. Drop the column, or make it text.") from error
    words = notation.trimmed(pa.chunked_array(chunks, pa.large_string()))
    return notation.without(words, [""]) if as_written else notation.without_missing_text(words)


def mean_and_spread(values: HostArray) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    is_constant = not known.size or known.min() == known.max()
    return float(known.mean()) if known.size else 0.0, 1.0 if is_constant else float(known.std())


def _respelt(words: pa.Array) -> pa.Array:
    """Programs write one value as 1 or 1.0, and as true, True or TRUE."""
    is_truth = pc.match_substring_regex(words, notation.TRUTH_VALUE)
    return pc.if_else(is_truth, pc.utf8_lower(words), notation.without_point_zero(words))


def _is_zoned(arrow_type: pa.DataType) -> bool:
    return getattr(arrow_type, "tz", None) is not None


def _kind_of(arrow_type: pa.DataType) -> Kind:
    if numeric_dtype(arrow_type) is not None or pa.types.is_duration(arrow_type):
        return Kind.NUMBER
    is_date = pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type)
    return Kind.DATE if is_date else Kind.TEXT


def _categories(words: pa.ChunkedArray) -> list[str]:
    """The commonest. A value of one row only, such as an ID, says nothing about other rows."""
    found = pa.Table.from_struct_array(words.drop_null().value_counts())
    found = found.filter(pc.greater(found["counts"], 1))
    commonest = found.sort_by([("counts", "descending"), ("values", "ascending")])
    return sorted(commonest["values"][:MOST_CATEGORIES].to_pylist())
