"""Every type of input gives the same model as its plain NumPy copy."""

from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.impute import SimpleImputer

import breakeven as be
from tests.oracles import assert_close, assert_same_model, exact_pca, with_spectrum

X = with_spectrum(60, 40)
NAMES = [f"c{index}" for index in range(X.shape[1])]


def check_pca(data, values, device, **options):
    """Check PCA on `data` against an exact PCA of `values`. Returns the model and its scores."""
    values = SimpleImputer().fit_transform(np.asarray(values, np.float64))
    model, expected = be.PCA(2, device=device, **options), exact_pca(values, 2)
    scores = model.fit_transform(data)
    assert_same_model(model, expected)
    tolerance = 1e-4 if scores.dtype == np.float32 else 1e-8
    assert_close(be.to_host(scores), expected.transform(values), tolerance)
    assert_close(be.to_host(model.transform(data)), expected.transform(values), tolerance)
    return model, scores


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


def record_field(values):
    """A view whose strides are not a multiple of its item size."""
    records = np.zeros(values.shape, [("value", "f8"), ("flag", "i4")])
    records["value"] = values
    return records["value"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "every other row": lambda values: np.repeat(values, 2, axis=0)[::2],
    "every other column": lambda values: np.repeat(values, 2, axis=1)[:, ::2],
    "part of fortran": lambda values: np.asfortranarray(np.vstack([values, values]))[: len(values)],
    "rows reversed": lambda values: values[::-1].copy()[::-1],
    "columns reversed": lambda values: values[:, ::-1].copy()[:, ::-1],
    "big-endian": lambda values: values.astype(">f8"),
    "unaligned": unaligned,
    "record field": record_field,
    "objects": lambda values: values.astype(object),
    "masked": np.ma.masked_array,
}
CONTAINERS = {
    "lists": np.ndarray.tolist,
    "csr": scipy.sparse.csr_matrix,
    "csc": scipy.sparse.csc_array,
    "coo": scipy.sparse.coo_array,
    "pandas": lambda values: pd.DataFrame(values, columns=NAMES),
    "pandas unnamed": pd.DataFrame,
    "pandas sparse": lambda values: pd.DataFrame(values).astype(pd.SparseDtype(float, 0)),
    "pandas arrow": lambda values: pd.DataFrame(values).astype("double[pyarrow]"),
    "polars": lambda values: pl.DataFrame(values, schema=NAMES),
    "arrow": lambda values: pa.table(list(values.T), names=NAMES),
    "arrow batch": lambda values: pa.record_batch(list(values.T), names=NAMES),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_are_read_and_never_written(device, layout):
    data = LAYOUTS[layout](X.copy())
    check_pca(data, X, device, scale=False, missing="mean", copy=False)
    assert_array_equal(data, X)


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(device, container):
    assert type(check_pca(CONTAINERS[container](X), X, device)[1]) is np.ndarray


def test_read_only_memory_map(device, tmp_path):
    np.save(tmp_path / "x.npy", X)
    check_pca(np.load(tmp_path / "x.npy", mmap_mode="r"), X, device)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u4", "i8", "u8", "f2", "g"])
def test_numeric_types(device, dtype):
    data = (X > 0 if dtype == "?" else np.abs(X) * 9).astype(dtype)
    assert check_pca(data, data, device)[1].dtype == np.float64


def test_narrow_types_are_uploaded_without_widening(card, as_parquet):
    data = np.random.default_rng(0).integers(3, size=(4000, 8), dtype=np.int8)
    for source in (data, as_parquet(data)):
        bytes_moved = be.PCA(1, device="cuda").fit(source).report_.bytes_moved
        assert data.size <= bytes_moved < 1.2 * data.size


def test_duplicate_sparse_entries_are_summed_in_a_copy(device):
    data = scipy.sparse.csr_array(([1.0, 2, 3, 4, 6], [1, 0, 1, 2, 0], [0, 3, 4, 5]), (3, 3))
    check_pca(data, [[2, 4, 0], [0, 0, 4], [6, 0, 0]], device)
    assert data.nnz == 5


def test_pandas_nullable_types(device):
    frame = pd.DataFrame(
        {
            "a": pd.array([1, None, 3, 9, 2**40], "Int64"),
            "b": pd.array([0.5, 1e11, None, 4, 1], "Float64"),
            "c": pd.array([True, False, True, None, False], "boolean"),
        }
    )
    check_pca(frame, frame.to_numpy(float, na_value=np.nan), device, missing="mean")
    with pytest.raises(ValueError, match=r"NaN .* column 'a' of X \(1 of 5 rows\)"):
        be.PCA(device=device).fit(frame)


def test_masked_cells_are_missing(device):
    check_pca(np.ma.masked_greater(X, 7), np.where(X > 7, np.nan, X), device, missing="mean")


def test_arrow_columns_with_different_chunk_boundaries(device):
    table = pa.table(
        {
            "a": pa.chunked_array([[], [1, 2, None], [], [7, 5]], pa.int8()),
            "b": pa.chunked_array([[0.5], [], [3.0, None, 1.0, 8.0]]),
            "c": pa.array([0, None, *[0] * 9, 1, None, 4, 9, 2], pa.uint16())[11:],
            "d": pa.array(map(Decimal, ["1.25", "2", "0", "3.5", "1"])),
            "e": pa.array([4, 4, 9, None, 9]).dictionary_encode(),
        }
    )
    values = np.array([column.to_pylist() for column in table.columns], float).T
    check_pca(table, values, device, missing="mean")


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[::-1, 1::3], lambda a: a.T])
def test_gpu_arrays_stay_on_the_gpu(card, view):
    values = with_spectrum(3000, 12) if view(X).shape != X.T.shape else with_spectrum(12, 3000)
    data = view(be.to_device(values))
    model, scores = check_pca(data, view(values), "cuda")
    assert type(scores) is type(data)
    assert model.report_.bytes_moved < data.nbytes / 10


def test_gpu_input_gives_gpu_output_even_on_the_cpu(card):
    data = be.to_device(X)
    assert type(check_pca(data, X, "cpu")[1]) is type(data)


def foreign(array, **extra):
    """Another library's GPU array, which offers only the CUDA array interface."""
    interface = {**array.__cuda_array_interface__, **extra}
    return SimpleNamespace(__cuda_array_interface__=interface, owner=(array, extra))


def test_cuda_array_interface(card):
    check_pca(foreign(be.to_device(X)), X, "cuda")


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_other_libraries_arrays_are_not_copied(real_card, library, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module, values = pytest.importorskip(library), X.astype(np.float32)
    if library == "torch":
        data = module.tensor(values, device="cuda")
        address = data.data_ptr()
    else:
        data = module.device_put(values, module.devices("gpu")[0])
        address = data.unsafe_buffer_pointer()
    check_pca(data, values, "cuda")
    assert be.to_device(data).data.ptr == address


class GpuFrame(dict):
    """A minimal GPU frame: named columns with the CUDA array interface, and bitmaps for nulls."""

    @property
    def columns(self):
        return list(self)


def test_gpu_frame(card):
    counts = np.arange(60, dtype=np.int32) % 7
    bits = foreign(be.to_device(np.packbits(counts != 3, bitorder="little")), typestr="<t1")
    frame = GpuFrame(
        a=foreign(be.to_device(X[:, 0])),
        b=foreign(be.to_device(counts), mask=bits),
        c=foreign(be.to_device(counts[::-1])),
    )
    values = np.column_stack([X[:, 0], np.where(counts == 3, np.nan, counts), counts[::-1]])
    model, _ = check_pca(frame, values, "cuda", missing="mean")
    assert list(model.feature_names_in_) == ["a", "b", "c"]


def test_a_gpu_frames_columns_may_have_any_type_and_stride(card):
    values = np.random.default_rng(0).integers(2, size=(5000, 6))
    types = np.float32, np.int8, bool, np.float16, np.float32
    frame = GpuFrame(
        {i: foreign(be.to_device(values[:, i].astype(t))) for i, t in enumerate(types)}
    )
    frame[5] = be.to_device(values.astype(np.float32))[:, 5]
    stacked = be.to_host(be.to_device(frame))
    assert stacked.dtype == np.float32 and np.array_equal(stacked, values)
    with pytest.raises(ValueError, match="shape"):
        be.to_device(GpuFrame(a=frame[0], b=frame[5][:10].copy()))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": ["3", "n/a"]}), "'b' of X holds text: 'n/a' in row 2"),
        (pd.DataFrame({"a": [1, 2], "b": [3, "x"]}), "Column 'b' of X"),
        (pl.DataFrame({"a": [1, 2], "b": [[1], [2]]}), "column 'b' of X has the type"),
        ([[1, "2"], [3, "four"]], "column 1 of X.*four"),
        (np.ones((3, 2), complex), "Complex"),
        (np.ones(3), "Expected 2D array"),
        (None, "got NoneType"),
        (SimpleNamespace(obsm={}), r"AnnData.*adata\.X"),
        (pl.LazyFrame({"a": [1, 2]}), r"collect\(\)"),
        (np.ones((1, 3)), "1 sample"),
        (np.ones((3, 0)), "0 feature"),
        ("data.parquet", r"breakeven\.read"),
    ],
)
def test_bad_input(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        be.PCA().fit(data)
