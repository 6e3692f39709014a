"""Dictionary encoding of categorical columns.

A model stores its categories as text, whatever their type was. `as_text` gives each value one
spelling, and a `Dictionary` finds the values of any column among those spellings.
"""

from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from breakeven.data.dtypes import numeric_dtype

_BOOLEANS = {"true": 1.0, "false": 0.0}


def as_text(values: pa.Array, description: str) -> pa.Array:
    """Cast values to strings. Times lose their unit and zone, so each instant has one spelling."""
    arrow_type = values.type
    if pa.types.is_dictionary(arrow_type):
        return as_text(values.dictionary, description).take(values.indices)
    if pa.types.is_timestamp(arrow_type):
        text = values.cast(pa.timestamp("us"), safe=False).cast(pa.large_string())
        return pc.replace_substring_regex(text, r"( 00:00:00)?\.0+$", "")
    if pa.types.is_duration(arrow_type):
        values = values.cast(pa.duration("us"), safe=False)
    elif pa.types.is_time(arrow_type):
        values = values.cast(pa.time64("us"), safe=False)
    try:
        return values.cast(pa.large_string())
    except pa.ArrowException as error:
        raise ValueError(f"The values of {description} cannot be categories: {error}") from error


class Dictionary:
    """The categories of one column. `description` names the column in error messages."""

    def __init__(self, categories: list[str], description: str) -> None:
        self._categories, self._description = pa.array(categories, pa.large_string()), description

    def encode(self, values: pa.Array) -> pa.Array:
        """Return each value's index among the categories, or null if it is not one of them.

        Numbers are matched by value, not by spelling. A model trained on "01", "02" and "X" may
        meet a CSV file that has no "X", whose column is therefore read as 1 and 2.
        """
        if pa.types.is_dictionary(values.type):
            return self.encode(values.dictionary).take(values.indices)
        is_exact = pa.types.is_integer(values.type) or pa.types.is_decimal(values.type)
        if (is_exact and self._has_long_integers) or numeric_dtype(values.type) is None:
            return pc.index_in(as_text(values, self._description), self._categories)
        if pa.types.is_decimal(values.type) or values.type == pa.float32():
            values = values.cast(pa.string())  # A direct cast would turn 0.1 into 0.10000000149.
        numbers = pc.add(values.cast(pa.float64(), safe=False), 0.0)  # Adding turns -0 into 0.
        if pc.all(pc.is_null(numbers, nan_is_null=True), min_count=0).as_py():
            return pa.nulls(len(values), pa.int32())
        return pc.index_in(numbers, self._numbers, skip_nulls=True)

    @cached_property
    def _has_long_integers(self) -> bool:
        """Whether a category has 16 digits or more, which float64 may confuse with the next."""
        return bool(pc.any(pc.match_substring_regex(self._categories, r"^-?\d{16,}$")).as_py())

    @cached_property
    def _numbers(self) -> pa.Array:
        """Each category as a number, or null. Raises if none is one, or two are the same one."""
        numbers = pa.array(map(_parse_number, self._categories.to_pylist()), pa.float64())
        n_numbers = len(numbers) - numbers.null_count
        if not n_numbers or pc.count_distinct(numbers).as_py() < n_numbers:
            raise ValueError(
                f"The model was fitted with text in {self._description}, which now holds numbers "
                "that do not say which category is meant. Pass the categories as text, as in the "
                "fit."
            )
        return numbers


def _parse_number(text: str) -> float | None:
    try:
        number = float(text) + 0.0
    except ValueError:
        return _BOOLEANS.get(text.lower())
    return number if number == number else None  # The text "nan" is not a number.
