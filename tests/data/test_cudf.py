"""cuDF input, tested with fake classes that behave as the columns of cuDF 26.10 do."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal, assert_equal

import breakeven as be
from breakeven.data import frames


class Series:
    """A fake cuDF series over a slice of an Arrow array. As in cuDF, the mask is the parent's."""

    def __init__(self, array, offset=0):
        self._parent, self._array = array, array[offset:]
        self._offset = offset

    @property
    def __cuda_array_interface__(self):
        arrow_type = self._array.type
        if pa.types.is_dictionary(arrow_type):
            raise TypeError("A categorical column has no such interface.")
        if pa.types.is_large_string(arrow_type) or pa.types.is_string(arrow_type):
            raise AttributeError("__cuda_array_interface__")
        self._data = be.to_device(np.asarray(self._parent.fill_null(pa.scalar(0).cast(arrow_type))))
        interface = dict(self._data[self._offset :].__cuda_array_interface__)
        if self._array.null_count:
            bits = np.packbits(np.asarray(self._parent.is_valid()), bitorder="little")
            interface["mask"] = self._mask = be.to_device(np.pad(bits, (0, -len(bits) % 64)))
        return interface

    def isna(self):
        return Series(self._array.is_null())

    def to_arrow(self):
        return self._array

    def __len__(self):
        return len(self._array)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("cuDF makes no implicit copies to the host.")


class DataFrame(dict):
    """A fake cuDF frame with the rows of a pandas frame from `offset` on."""

    def __init__(self, frame, offset=0):
        super().__init__({name: Series(pa.array(frame[name]), offset) for name in frame})
        self.columns, self.dtypes = list(frame), frame.dtypes

    def to_pylibcudf(self):
        counts = [series.to_arrow().null_count for series in self.values()]
        columns = [SimpleNamespace(null_count=lambda count=count: count) for count in counts]
        return SimpleNamespace(columns=lambda: columns), {}

    def to_cupy(self):
        table = self.to_arrow()
        assert len(set(table.schema.types)) == 1 and not any(c.null_count for c in table.columns)
        return be.to_device(np.asfortranarray(table))

    def to_arrow(self):
        return pa.table({name: series.to_arrow() for name, series in self.items()})


def make_data(n_rows):
    rng = np.random.default_rng(n_rows)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "count": pd.array(rng.integers(9, size=n_rows), "Int32"),
            "town": rng.choice(["Oslo", "Lima", "Bern"], n_rows),
            "grade": pd.Categorical(rng.choice([30, 10, 20], n_rows)),
        }
    )
    labels = np.where((frame["size"] > 0) ^ (frame["town"] == "Oslo"), "yes", "no")
    return frame.mask(rng.random(frame.shape) < 0.2), labels


@pytest.mark.parametrize(("n_rows", "offset"), [(64, 0), (65, 0), (700, 0), (700, 13)])
def test_nulls_become_nan(card, n_rows, offset):
    frame = make_data(n_rows)[0][["size", "count"]]
    expected = frame[offset:].to_numpy(float, na_value=np.nan)
    assert_array_equal(be.to_host(be.to_device(DataFrame(frame, offset))), expected)


def test_columns_of_one_type_without_nulls_are_stacked_by_cudf(card, monkeypatch):
    frame = pd.DataFrame(np.arange(24, dtype=np.float32).reshape(8, 3), columns=list("abc"))
    with_null = frame.mask(frame == 22)
    assert_array_equal(be.to_host(be.to_device(DataFrame(with_null, 2))), with_null[2:])
    monkeypatch.delattr(Series, "__cuda_array_interface__")
    monkeypatch.setattr(frames.nw.dependencies, "is_cudf_dataframe", lambda _: True)
    assert_array_equal(be.to_host(be.to_device(DataFrame(frame, 2))), frame[2:], strict=True)


@pytest.mark.parametrize("n_rows", [64, 700])
def test_column_with_only_the_cuda_array_interface(card, n_rows):
    frame = make_data(n_rows)[0][["count"]]
    fake = DataFrame(frame)
    interface = (owner := fake["count"]).__cuda_array_interface__
    fake["count"] = SimpleNamespace(__cuda_array_interface__=interface, owner=owner)
    assert_array_equal(be.to_host(be.to_device(fake)), frame.to_numpy(float, na_value=np.nan))


@pytest.mark.parametrize("first", ["size", "town", "grade"])
@pytest.mark.parametrize("categorical_y", [False, True])
def test_text_and_categories_give_the_same_model_as_pandas(card, first, categorical_y):
    frame, labels = make_data(300)
    frame = frame[[first, *frame.columns.drop(first)]]
    y = Series(pa.array(labels).dictionary_encode() if categorical_y else pa.array(labels))
    for model in (be.HistGradientBoostingClassifier(max_iter=2), be.RandomForestClassifier(2)):
        expected = model.set_params(random_state=0).fit(frame, labels)._ensemble.state()
        assert_equal(model.fit(DataFrame(frame), y)._ensemble.state(), expected)
        assert_array_equal(model.predict(DataFrame(frame)), model.predict(frame))
        assert model.score(DataFrame(frame), y) == model.score(frame, labels)
