"""Categories as text, in one spelling for each value, and columns as places among them."""

from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from breakeven.data.columns import numeric_dtype

_TRUTH_VALUES = {"true": 1.0, "false": 0.0}


def as_text(values: pa.Array, column: str) -> pa.Array:
    """Times lose their unit and zone, so that one moment has one spelling."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return as_text(values.dictionary, column).take(values.indices)
    if pa.types.is_timestamp(kind):
        text = values.cast(pa.timestamp("us"), safe=False).cast(pa.large_string())
        return pc.replace_substring_regex(text, r"( 00:00:00)?\.0+$", "")
    if pa.types.is_duration(kind):
        values = values.cast(pa.duration("us"), safe=False)
    elif pa.types.is_time(kind):
        values = values.cast(pa.time64("us"), safe=False)
    try:
        return values.cast(pa.large_string())
    except pa.ArrowException as error:
        raise ValueError(f"The values of {column} cannot be categories: {error}") from error


class Dictionary:
    """The categories of one column, which `column` describes."""

    def __init__(self, categories: list[str], column: str) -> None:
        self._categories, self._column = pa.array(categories, pa.large_string()), column

    def codes(self, values: pa.Array) -> pa.Array:
        """Null for what the dictionary lacks."""
        if pa.types.is_dictionary(values.type):
            return self.codes(values.dictionary).take(values.indices)
        is_exact = pa.types.is_integer(values.type) or pa.types.is_decimal(values.type)
        if (is_exact and self._has_long_codes) or numeric_dtype(values.type) is None:
            return pc.index_in(as_text(values, self._column), self._categories)
        if pa.types.is_decimal(values.type) or values.type == pa.float32():
            values = values.cast(pa.string())  # A category is spelt as its value prints.
        numbers = pc.add(values.cast(pa.float64(), safe=False), 0.0)  # Adding turns -0 into 0.
        if pc.all(pc.is_null(numbers, nan_is_null=True), min_count=0).as_py():
            return pa.nulls(len(values), pa.int32())
        return pc.index_in(numbers, self._numbers, skip_nulls=True)

    @cached_property
    def _has_long_codes(self) -> bool:
        """float64 cannot tell neighbours of 16 digits apart."""
        return bool(pc.any(pc.match_substring_regex(self._categories, r"^-?\d{16,}$")).as_py())

    @cached_property
    def _numbers(self) -> pa.Array:
        """A CSV file with only "01" and "02" of the categories "01", "02" and "X" gives numbers."""
        numbers = pa.array(map(_as_number, self._categories.to_pylist()), pa.float64())
        n_numbers = len(numbers) - numbers.null_count
        if not n_numbers or pc.count_distinct(numbers).as_py() < n_numbers:
            raise ValueError(
                f"The model was fitted with text in {self._column}, which now holds numbers that "
                "do not say which category is meant. Pass the categories as text, as in the fit."
            )
        return numbers


def _as_number(text: str) -> float | None:
    try:
        number = float(text) + 0.0
    except ValueError:
        return _TRUTH_VALUES.get(text.lower())
    return number if number == number else None
