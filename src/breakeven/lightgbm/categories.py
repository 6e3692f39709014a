"""LightGBM's rules for which columns are categorical.

LightGBM replaces every pandas `Categorical` by its integer codes, and then splits the column either
as a set of categories or as a number. It splits it as a number if the `Categorical` is ordered, or
if an explicit `categorical_feature` leaves it out. Such a column is called ordinal here.
"""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from narwhals.dependencies import is_pandas_dataframe

from breakeven.data.dictionary import Dictionary, as_text
from breakeven.data.files.plink.alignment import refuse_genotypes
from breakeven.data.frames import series_to_arrow
from breakeven.data.inputs import as_source
from breakeven.lightgbm.dataset import Dataset, column_names
from breakeven.translation.parameters import as_list
from breakeven.trees.categories import Categories, categorical_columns, label_kinds
from breakeven.trees.ensemble import NUMERIC
from breakeven.trees.model import TreeModel


class CategoricalColumns(NamedTuple):
    """The categorical and the ordinal columns of a training set, by column index."""

    categorical: list[int]
    # These are in the order of their codes, and are text, since numbers would have to be sorted.
    ordinal_labels: Categories
    ordinal_types: dict[int, str]  # such as "text" or "int"

    @classmethod
    def from_dataset(cls, train_set: Dataset, parameter: Any) -> Self:
        """Classify the columns. `parameter` is the `categorical_feature` of `train`'s `params`."""
        listed, data = _listed_columns(train_set, parameter), train_set.data
        is_frame, ordinal = hasattr(data, "columns"), {}
        by_dtype = []
        if is_frame:
            refuse_genotypes(source := as_source(data), "A LightGBM model")
            by_dtype = categorical_columns(source, "from_dtype")
        dtypes = data.dtypes.tolist() if is_pandas_dataframe(data) else []
        for column in by_dtype if dtypes else ():
            dtype = dtypes[column]
            as_number = getattr(dtype, "ordered", False) if listed is None else column not in listed
            if as_number and len(getattr(dtype, "categories", ())):
                labels = series_to_arrow(column, data.iloc[:0, column]).dictionary
                text = as_text(labels, f"column {data.columns[column]!r}")
                ordinal[column] = np.array(text.to_pylist(), object)
        types = label_kinds(data, as_source(data[:0]), list(ordinal)) if ordinal else {}
        return cls(sorted({*by_dtype, *(listed or ())} - set(ordinal)), ordinal, types)

    def continuing(self, model: TreeModel) -> Self:
        """Keep the kind and the order that each column has in an earlier model."""
        trees, ordinal = model._ensemble, dict(self.ordinal_labels)
        with_sets = set(trees.columns[trees.set_starts != NUMERIC].tolist())
        for column, labels in trees.categories.items():
            if column in ordinal and column not in with_sets and labels.dtype == object:
                ordinal[column] = labels
            else:
                ordinal.pop(column, None)
        categorical = sorted({*self.categorical, *trees.categories} - set(ordinal))
        return type(self)(categorical, ordinal, {i: self.ordinal_types[i] for i in ordinal})

    def encode_ordinals(self, data: Any) -> Any:
        """Replace each ordinal column of a pandas frame by the codes that it had in training."""
        ordinal = self.ordinal_labels
        # A frame with too few columns is left as it is, for the booster to refuse.
        if not (ordinal and is_pandas_dataframe(data) and data.shape[1] > max(ordinal)):
            return data
        data = data.copy(deep=False)
        for column, labels in ordinal.items():
            dictionary = Dictionary(labels.tolist(), f"column {data.columns[column]!r}")
            values = series_to_arrow(column, data.iloc[:, column].astype("category"))
            codes = dictionary.encode(values).to_numpy(zero_copy_only=False)
            data.isetitem(column, codes.astype(np.float32))
        return data


def _listed_columns(train_set: Dataset, parameter: Any) -> set[int] | None:
    """The indices in the Dataset's `categorical_feature`, or else in `parameter`, or else None."""
    listed, names = train_set.categorical_feature, train_set.feature_name
    if isinstance(names, str):
        names = column_names(train_set.data) or ()
    elif len(names) != (n_columns := train_set.num_feature()):
        raise ValueError(f"feature_name has {len(names)} names for {n_columns} columns.")
    if isinstance(listed, str) and listed == "auto":
        listed = parameter
    if listed is None:
        return None
    listed = [listed] if isinstance(listed, Integral) else listed
    if isinstance(listed, str):  # LightGBM's text forms are "1,3" and "name:b,d".
        items = as_list(listed.removeprefix("name:"))
        listed = [int(item) if item.isdigit() else item for item in items]
    indices = {name: index for index, name in enumerate(names)}
    if unknown := [item for item in listed if isinstance(item, str) and item not in indices]:
        raise ValueError(f"categorical_feature has {unknown}, which are not column names.")
    return {indices[item] if isinstance(item, str) else int(item) for item in listed}
