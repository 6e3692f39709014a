"""XGBoost's `DMatrix` and `QuantileDMatrix`."""

import os
from copy import copy
from dataclasses import asdict, replace
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy.sparse

from breakeven.data.targets import as_columns, as_weights
from breakeven.data.transfer import to_host
from breakeven.distributed.collections import compute_together
from breakeven.translation.parameters import group_sizes_of, query_starts_from_sizes
from breakeven.translation.spec import Rows
from breakeven.trees.tree import CATEGORY_CODE_LIMIT
from breakeven.utils.arrays import FLOAT32, FLOAT64, HostArray
from breakeven.utils.pickling import pickled_by_stable_name
from breakeven.xgboost.columns import Categories, Columns
from breakeven.xgboost.cuts import find_cuts
from breakeven.xgboost.errors import refuse_arguments
from breakeven.xgboost.inputs import DataIter, read_input, write_buffer
from breakeven.xgboost.parameters import HONOURED, Params

_FLOAT_FIELDS = "label", "weight", "base_margin", "label_lower_bound", "label_upper_bound"
_INFO = {*_FLOAT_FIELDS, "group", "qid", "feature_names", "feature_types", "feature_weights"}


@pickled_by_stable_name
class DMatrix:
    """Rows with their labels, in float32. Binning waits for `train`.

    Parameters
    ----------
    data : array, frame, sparse matrix, GPU array, Table, DataIter or path
        The cells that a sparse matrix does not store are missing. A path ends in "?format=libsvm",
        or is one that `save_binary` wrote.
    label : array-like of shape (n_samples,) or (n_samples, n_targets)
    weight : array-like
        One for each row, or with groups, for each query.
    base_margin : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Raw predictions to start from, in place of `base_score`.
    missing : float, optional
        A value that is missing, as NaN always is.
    feature_names, feature_types : list of str
        By default they are a frame's. The type "c" marks a column of category codes. Given
        `get_categories()` as the types, a frame's categories get those codes.
    group, qid : array-like
        For ranking, either the number of rows in each query, or each row's query in sorted order.
    label_lower_bound, label_upper_bound : array-like
        The bounds on each time, for "survival:aft".
    enable_categorical : bool, default=True
        With False, a frame that has categories is refused.
    silent, nthread
        These are accepted without effect.
    feature_weights
        This is refused.
    """

    _copies_data = True  # As in XGBoost, a later change to the input has no effect.
    _max_bin: int = HONOURED["max_bin"]
    _reference: "DMatrix | None" = None

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Any = None,
        feature_types: Any = None,
        nthread: int | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        data_split_mode: int = 0,
    ) -> None:
        if not (missing is None or isinstance(missing, Real)):
            raise ValueError(f"missing must be a number or None; got {missing!r}.")
        if data_split_mode:
            raise ValueError("Column-wise data split has been removed from XGBoost.")
        info = {
            name: value for name, value in locals().items() if name in _INFO and value is not None
        }
        if isinstance(data, DataIter) and not isinstance(feature_types, Categories) and info:
            raise ValueError(
                f"With a DataIter, {sorted(info)} must be specified as batch arguments."
            )
        data, *values = compute_together(data, *info.values())
        info = dict(zip(info, values, strict=True))
        self._matrix, self._columns, fields = read_input(data, missing, self._copies_data)
        if isinstance(feature_types, Categories):
            reference = replace(self._columns, labels=info.pop("feature_types").labels)
            self._matrix, self._columns = reference.recode(self._matrix, self._columns), reference
        if self._columns.labels and not enable_categorical:
            raise ValueError("The data has categories, and `enable_categorical` is False.")
        # A change replaces this dictionary, by which a Booster knows to read the fields again.
        self._fields: dict[str, HostArray] = {}
        self.set_info(**fields | info)

    def set_info(self, **info: Any) -> None:
        """Set any of the constructor's arguments that describe the rows or the columns."""
        if unknown := info.keys() - _INFO:
            raise TypeError(f"set_info does not take {sorted(unknown)}.")
        info = {name: value for name, value in info.items() if value is not None}
        refuse_arguments(feature_weights=info.get("feature_weights"))
        if {"group", "qid"} <= info.keys():
            raise ValueError("Either one of `group` or `qid` should be None.")
        for name, value in info.items():
            if name in _FLOAT_FIELDS:
                self.set_float_info(name, value)
            elif name in ("group", "qid"):
                self.set_group(value if name == "group" else self._sizes_of_queries(value))
            else:
                setattr(self, name, value)

    def get_float_info(self, field: str) -> HostArray:
        """Return a field, which is empty if it was not set."""
        return self._fields.get(_float_field(field), np.empty(0, FLOAT32)).copy()

    def set_float_info(self, field: str, data: Any) -> None:
        data = data if hasattr(data, "__len__") else np.asarray(data)
        if np.ndim(data) > 2:
            raise ValueError(f"{field} must have one or two dimensions; got {np.ndim(data)}.")
        parts = as_columns(data, _float_field(field), len(data), field)
        try:
            values = np.stack(parts, axis=1).astype(FLOAT32)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Expected numbers in {field}: {error}") from error
        if field != "weight" and values.size and len(values) != (n_rows := self.num_row()):
            if not n_rows or values.size % n_rows:
                raise ValueError(
                    f"Invalid size for `{field}`: {len(values):,}, for {n_rows:,} rows."
                )
            values = values.reshape(n_rows, -1)
        if np.isnan(values).any() or (np.isinf(values).any() and "bound" not in field):
            raise ValueError(f"{field.capitalize()} contains NaN, infinity or a value too large.")
        others = {name: own for name, own in self._fields.items() if name != field}
        self._fields = others | (
            {field: values if values.shape[1] > 1 else values[:, 0]} if values.size else {}
        )

    def get_uint_info(self, field: str) -> HostArray:
        """Return "group_ptr": each query's first row, and then the number of rows."""
        if field != "group_ptr":
            raise ValueError(f"The only field of integers is 'group_ptr'; got {field!r}.")
        return self._fields.get(field, np.empty(0)).astype(np.uint32)

    def set_uint_info(self, field: str, data: Any) -> None:
        if field != "group":
            raise ValueError(f"The only field of integers to set is 'group'; got {field!r}.")
        self.set_group(data)

    def set_label(self, label: Any) -> None:
        self.set_float_info("label", label)

    def set_weight(self, weight: Any) -> None:
        self.set_float_info("weight", weight)

    def set_base_margin(self, margin: Any) -> None:
        self.set_float_info("base_margin", margin)

    def set_group(self, group: Any) -> None:
        (sizes,) = as_columns(group, "group", len(group), "group")
        # As in XGBoost, the sizes need add up only when they are used.
        starts = query_starts_from_sizes(sizes, int(sizes.sum()))
        self._fields = self._fields | {"group_ptr": starts}

    def get_label(self) -> HostArray:
        return self.get_float_info("label")

    def get_weight(self) -> HostArray:
        return self.get_float_info("weight")

    def get_base_margin(self) -> HostArray:
        return self.get_float_info("base_margin")

    def get_group(self) -> HostArray:
        return np.diff(self.get_uint_info("group_ptr"))

    def get_data(self) -> Any:
        """Return the values that are not missing, as a CSR matrix."""
        if scipy.sparse.issparse(self._matrix):
            stored = self._matrix.tocoo()
            values, (rows, columns) = stored.data, stored.coords
        else:
            values, (rows, columns) = to_host(self._matrix), np.indices(self._matrix.shape)
        is_kept = ~np.isnan(values)
        cells = values[is_kept], (rows[is_kept], columns[is_kept])
        return scipy.sparse.csr_matrix(cells, self._matrix.shape)

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        return self._columns.categories

    def get_quantile_cut(self) -> tuple[HostArray, HostArray]:
        """Return where each column's bin edges start, and the edges, for the last `max_bin` used.

        Over 200,000 rows they come from a sample, which need not be that of a fit.
        """
        if self._reference:
            return self._reference.get_quantile_cut()
        matrix = self._matrix if scipy.sparse.issparse(self._matrix) else to_host(self._matrix)
        return find_cuts(matrix, self._columns, self._by_row().get("weight"), self._max_bin)

    def save_binary(self, fname: str | os.PathLike[str], silent: bool = True) -> None:
        """Write a file that this class can read. XGBoost's own cannot."""
        fields = {name: own for name, own in self._fields.items() if name != "group_ptr"}
        fields |= {"group": self.get_group()} if "group_ptr" in self._fields else {}
        write_buffer(Path(fname), self._matrix, self._columns, fields)

    def num_row(self) -> int:
        return self._matrix.shape[0]

    def num_col(self) -> int:
        return self._columns.count

    def num_nonmissing(self) -> int:
        return self.get_data().nnz

    def slice(self, rindex: Any, allow_groups: bool = False) -> Self:
        """Return a DMatrix of these rows."""
        if "group_ptr" in self._fields and not allow_groups:
            raise ValueError("slice does not support group structure. Pass allow_groups=True.")
        rows, part = np.asarray(rindex, np.int64), copy(self)
        part._matrix = self._matrix[rows]
        part._fields = {name: own[rows] for name, own in self._by_row().items()}
        if "group_ptr" in self._fields:
            part.set_group(group_sizes_of(rows, self.get_group()))
            if len(weights := part.get_weight()):
                part.set_weight(weights[part._fields["group_ptr"][:-1]])
        return part

    @property
    def feature_names(self) -> list[str] | None:
        return self._columns.names

    @feature_names.setter
    def feature_names(self, names: Any) -> None:
        self._columns = self._columns.with_names(names)

    @property
    def feature_types(self) -> list[str] | None:
        return self._columns.types

    @feature_types.setter
    def feature_types(self, types: Any) -> None:
        self._columns = self._columns.with_types(types)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_columns": asdict(self._columns)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _columns=Columns(**state["_columns"]))

    @property
    def _has_labels(self) -> bool:
        return bool(self._fields.keys() & {"label", "label_lower_bound"})

    def _begin_training(self, params: Params) -> None:
        self._max_bin = params["max_bin"]

    def _by_row(self) -> dict[str, HostArray]:
        """The fields that have a value for each row. A query's weight is repeated for its rows."""
        fields = {name: own for name, own in self._fields.items() if name != "group_ptr"}
        if "weight" in fields and len(fields["weight"]) == len(sizes := self.get_group()):
            fields["weight"] = fields["weight"].repeat(sizes)
        return fields

    def _labels(self, takes_bounds: bool) -> HostArray:
        names = _FLOAT_FIELDS[3:] if takes_bounds else ["label"]
        if absent := [name for name in names if name not in self._fields]:
            raise ValueError(f"This DMatrix has no {absent[0]}.")
        parts = [self._fields[name].astype(FLOAT64) for name in names]
        # A time that is censored on the left has the lower bound 0, or -inf.
        return (
            np.c_[np.where(parts[0] == -np.inf, 0, parts[0]), parts[1]]
            if takes_bounds
            else parts[0]
        )

    def _offset(self, baseline: HostArray) -> HostArray | None:
        """What `base_margin` adds to a baseline, which it replaces."""
        if (margin := self._fields.get("base_margin")) is None:
            return None
        if margin.size != self.num_row() * len(baseline):
            raise ValueError(
                f"Invalid shape of base_margin. Expected: ({self.num_row()}, {len(baseline)})"
            )
        return margin.reshape(-1, len(baseline)) - baseline

    def _rows(self, columns: Columns, takes_bounds: bool) -> Rows:
        """The rows without their offset, with the category codes of `columns`."""
        if len(sizes := self.get_group()) and len(self.get_weight()) not in (0, len(sizes)):
            raise ValueError(
                f"The number of weights, {len(self.get_weight()):,}, must be equal to the number "
                f"of query groups, {len(sizes):,}."
            )
        weights = as_weights(self._by_row().get("weight"), "sample weight", self.num_row(), "data")
        starts = query_starts_from_sizes(sizes, self.num_row()) if len(sizes) else None
        for column in set(self._columns.categorical) - self._columns.labels.keys():
            codes = self._matrix[:, [column]]
            codes = codes.data if scipy.sparse.issparse(codes) else codes
            if ((codes < 0) | (codes >= CATEGORY_CODE_LIMIT)).any():
                raise ValueError(
                    f"Invalid categorical value in column {column}: a code must be from 0 to "
                    f"{CATEGORY_CODE_LIMIT - 1:,}."
                )
        return Rows(self._recoded(columns), self._labels(takes_bounds), weights, None, starts)

    def _recoded(self, columns: Columns) -> Any:
        """The matrix as a model of these columns reads it. A sparse one may lack the last ones."""
        matrix, own = self._matrix, self._columns
        if scipy.sparse.issparse(matrix) and own.count < columns.count:
            parts = matrix.data, matrix.indices, matrix.indptr
            return scipy.sparse.csr_array(parts, (self.num_row(), columns.count))
        return columns.recode(matrix, own)

    def _sizes_of_queries(self, qid: Any) -> HostArray:
        (ids,) = as_columns(qid, "qid", self.num_row(), "data")
        if (ids[1:] < ids[:-1]).any():
            raise ValueError("`qid` must be sorted in non-decreasing order along with data.")
        return np.unique(ids, return_counts=True)[1]


class BorrowedMatrix(DMatrix):
    """A `DMatrix` that lasts for one call, and so may share its input's memory."""

    _copies_data = False


@pickled_by_stable_name
class QuantileDMatrix(DMatrix):
    """A `DMatrix`. It keeps the values, so its bins are always those that training finds."""

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        max_quantile_batches: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(data, label, **options)
        self._max_bin, self._reference = max_bin or self._max_bin, ref
        if ref is not None and ref.num_col() != self.num_col():
            raise ValueError(
                f"The data has {self.num_col()} and `ref` has {ref.num_col()} features."
            )

    def _begin_training(self, params: Params) -> None:
        if params["tree_method"] in ("approx", "exact"):
            raise ValueError("Only the `hist` tree method takes a QuantileDMatrix. Pass a DMatrix.")
        if params["max_bin"] != self._max_bin:
            raise ValueError(
                f"max_bin must be consistent: the QuantileDMatrix has {self._max_bin}, and the "
                f"parameters have {params['max_bin']}."
            )


@pickled_by_stable_name
class ExtMemQuantileDMatrix(QuantileDMatrix):
    """A `QuantileDMatrix` of a `DataIter`. Unlike XGBoost's, it holds all the rows in memory."""

    def __init__(self, data: Any, *, cache_host_ratio: float | None = None, **options: Any) -> None:
        super().__init__(data, **options)


def _float_field(field: str) -> str:
    if field not in _FLOAT_FIELDS:
        raise ValueError(f"The fields of numbers are {_FLOAT_FIELDS}; got {field!r}.")
    return field
