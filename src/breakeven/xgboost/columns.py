"""The names, types and categories of the columns of a matrix or a model."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

CATEGORICAL = "c"
_TYPES = "int", "float", "i", "q", CATEGORICAL


@dataclass(frozen=True)
class Categories:
    """The labels of a frame's categories, by column."""

    names: list[str]
    labels: dict[int, list[Any]]

    def empty(self) -> bool:
        return not self.labels

    def to_arrow(self) -> list[tuple[str, pa.Array | None]]:
        """Return each column's name, with its labels if it has any."""
        arrays = {column: pa.array(labels) for column, labels in self.labels.items()}
        return [(name, arrays.get(column)) for column, name in enumerate(self.names)]


@dataclass(frozen=True)
class Columns:
    """What XGBoost knows of the columns of a matrix, or of a model."""

    count: int
    names: list[str] | None = None
    types: list[str] | None = None
    # For each column that was a frame's categories, the label of each code.
    labels: dict[int, list[Any]] = field(default_factory=dict)
    # The name of each such column's integer dtype. XGBoost later refuses a frame of another.
    label_dtypes: dict[int, str] = field(default_factory=dict)

    @property
    def categorical(self) -> list[int]:
        return [index for index, kind in enumerate(self.types or ()) if kind == CATEGORICAL]

    @property
    def categories(self) -> Categories:
        return Categories(self.display_names, self.labels)

    @property
    def display_names(self) -> list[str]:
        return self.names or [f"f{index}" for index in range(self.count)]

    def index_of(self, column: int | str) -> int:
        if isinstance(column, str) and column not in (self.names or ()):
            raise ValueError(f"Constrained features are not a subset of the features: {column!r}.")
        return self.display_names.index(column) if isinstance(column, str) else int(column)

    def with_names(self, names: Any) -> Self:
        if names is None:
            return replace(self, names=None)
        names = list(names)
        if len(names) != self.count:
            raise ValueError(f"feature_names has {len(names)} names for {self.count} columns.")
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"feature_names must be unique. Duplicates found: {repeated}")
        if not all(isinstance(name, str) and not set(name) & set("[]<") for name in names):
            raise ValueError("feature_names must be string, and may not contain [, ] or <")
        return replace(self, names=names)

    def with_types(self, types: Any) -> Self:
        types = (
            [types] * self.count
            if isinstance(types, str)
            else None
            if types is None
            else list(types)
        )
        if types is not None and (len(types) != self.count or not set(types) <= set(_TYPES)):
            raise ValueError(f"feature_types must be {self.count} of {_TYPES}; got {types[:10]}.")
        return replace(self, types=types)

    def with_labels(self, arrays: dict[int, pa.Array]) -> Self:
        return replace(
            self,
            labels={column: own.to_pylist() for column, own in arrays.items()},
            label_dtypes={
                i: str(own.type) for i, own in arrays.items() if pa.types.is_integer(own.type)
            },
        )

    def including(self, other: "Columns") -> Self:
        """Add the labels that only `other` has, after the known ones."""
        labels = {
            column: list(dict.fromkeys([*known, *other.labels.get(column, ())]))
            for column, known in self.labels.items()
        }
        return replace(self, labels=labels)

    def recode(self, matrix: Any, own: "Columns") -> Any:
        """Give a matrix of the columns `own` these columns' codes. Other labels are missing."""
        if own.count != self.count:
            raise ValueError(f"Feature shape mismatch, expected: {self.count}, got {own.count}")
        if own.labels and (numeric := own.labels.keys() - self.categorical):
            name = self.display_names[min(numeric)]
            raise ValueError(f"The column {name!r} has categories, and was trained on as numbers.")
        if own.types and (plain := self.labels.keys() - own.categorical):
            name = self.display_names[min(plain)]
            raise ValueError(f"The column {name!r} has numbers, and was trained on as categories.")
        changed = [i for i, labels in own.labels.items() if self.labels.get(i, labels) != labels]
        matrix = matrix.copy(order="F") if changed else matrix
        for column in changed:
            known = {label: code for code, label in enumerate(self.labels[column])}
            table = np.array([*(known.get(label, np.nan) for label in own.labels[column]), np.nan])
            matrix[:, column] = table[np.nan_to_num(matrix[:, column], nan=-1).astype(np.intp)]
        return matrix
