"""Our decoder of Parquet's pages, against PyArrow's, on whole files and on damaged ones."""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import breakeven as be
from breakeven.cpu.jit import compiled
from breakeven.data.files import parquet
from breakeven.data.files.pages import snappy
from breakeven.data.files.pages.runs import SLACK, decode_runs

TYPES = "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"


def random_column(rng, dtype, n_rows):
    """Any bits, with few or many distinct values, in long or short runs, and perhaps with nulls."""
    distinct = rng.integers(256, size=8 * rng.choice([1, 2, 3, 17, 256, 257, 2000]), dtype="u1")
    distinct = distinct.view(dtype)[: len(distinct) // 8]
    positions = rng.integers(len(distinct), size=n_rows).repeat(rng.choice([1, 1, 11]))[:n_rows]
    null_fraction = rng.choice([0, 0, 0.01, 0.5, 1])
    return pa.array(distinct[positions], mask=rng.random(n_rows) < null_fraction)


def write_random_file(path, seed, n_rows):
    rng = np.random.default_rng(seed)
    dtype = TYPES[seed % len(TYPES)]
    columns = [random_column(rng, dtype, n_rows) for _ in range(4)]
    fields = [
        pa.field(f"c{i}", column.type, nullable=bool(column.null_count or i % 2))
        for i, column in enumerate(columns)
    ]
    pq.write_table(
        pa.table(columns, schema=pa.schema(fields)),
        path,
        row_group_size=rng.choice([n_rows, n_rows // 3 + 1]),
        compression={f.name: rng.choice(["none", "snappy", "gzip", "zstd"]).item() for f in fields},
        use_dictionary=rng.random() < 0.8,
        dictionary_pagesize_limit=rng.choice([200, 1 << 20]),
        data_page_version=rng.choice(["1.0", "2.0"]).item(),
        data_page_size=rng.choice([1, 1 << 20]),
        write_batch_size=rng.choice([77, 1024]),
        write_page_checksum=rng.random() < 0.2,
    )


def read_with_pyarrow(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parquet, "read_columns", lambda *_: None)
        return be.read(path).to_numpy()


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("seed", range(60))
def test_usual_pages_never_need_pyarrow(device, seed, tmp_path, monkeypatch):
    write_random_file(path := tmp_path / "x.parquet", seed, [1, 63, 3000][seed % 3])
    expected, table = read_with_pyarrow(path), be.read(path)
    monkeypatch.delattr(parquet.ParquetFragment, "open_reader")
    found = table.to_numpy() if device == "cpu" else be.to_host(table.to_device())
    assert_array_equal(found, expected, strict=True)


def test_a_small_dictionary_crosses_the_bus_as_bytes(card, as_parquet):
    X = np.random.default_rng(0).integers(3, size=(5000, 9)).astype(float)
    assert be.PCA(2, device="cuda").fit(as_parquet(X)).report_.bytes_moved < X.nbytes / 6


def read_dtypes_and_values(path):
    table = be.read(path)
    repr(table.dtypes)  # For integers, this reads the footer's counts of nulls.
    return table.to_numpy()


def damage_and_read(path, seeds, n_trials):
    """Return how often a damaged file was refused. Otherwise it must read as PyArrow reads it."""

    def attempt(read):
        try:
            return read(path)
        except (ValueError, MemoryError):  # A footer may claim any number of rows.
            return None

    n_refused = 0
    for seed in seeds:
        write_random_file(path, seed, 300)
        rng, whole, original = (
            np.random.default_rng(seed),
            path.read_bytes(),
            read_with_pyarrow(path),
        )
        groups = pq.read_metadata(path).to_dict()["row_groups"]
        headers = [c["dictionary_page_offset"] or 4 for group in groups for c in group["columns"]]
        headers += [c["data_page_offset"] for group in groups for c in group["columns"]]
        footer = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
        for _ in range(n_trials):
            content = bytearray(whole)
            places = rng.choice(headers) + rng.integers(80), *rng.integers([footer, len(whole)])
            flipped = content[position := rng.choice(places)] ^ 1 << rng.integers(8)
            content[position] = rng.choice([flipped, flipped, 0, 255, rng.integers(256)])
            path.write_bytes(content)
            found = attempt(read_dtypes_and_values)
            n_refused += found is None
            if found is not None and not np.array_equal(found, original, equal_nan=True):
                assert_array_equal(found, attempt(read_with_pyarrow), f"seed {seed}", strict=True)
    return n_refused


def test_damage_gives_an_error_and_no_access_out_of_bounds(tmp_path):
    """A new process compiles the decoder with bounds checks, which raise IndexError."""
    code = f"""
import pathlib
from {__name__} import damage_and_read
print(damage_and_read(pathlib.Path({str(tmp_path / "x.parquet")!r}), range(8, 400, 10), 60))
"""
    variables = {"NUMBA_BOUNDSCHECK": "1", "BREAKEVEN_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables)
    assert 500 < int(output) < 2000


@pytest.mark.filterwarnings("ignore:X has feature names")
def test_a_footer_that_promises_too_many_rows(tmp_path):
    pq.write_table(pa.table({"x": np.arange(37.0)}), path := tmp_path / "x.parquet")
    count = b"\x16" + bytes([2 * 37])  # The last such field is the row group's count.
    path.write_bytes(b"\x16\x70".join(path.read_bytes().rsplit(count, 1)))
    for read in (be.Table.to_numpy, be.RandomForestRegressor(1).fit([[0]], [0]).predict):
        with pytest.raises(ValueError, match=r"x\.parquet.*promises 56 rows .* hold 37"):
            read(be.read(path))


@compiled
def decompress(data, out):
    return snappy.decompress(data, out)


@pytest.mark.parametrize("seed", range(20))
def test_snappy_follows_the_library_and_stays_within_its_output(seed):
    rng = np.random.default_rng(seed)
    words = [rng.bytes(rng.choice([1, 3, 9, 70, 300])) for _ in range(rng.choice([1, 5, 400]))]
    text = b"".join(words[i] for i in rng.integers(len(words), size=rng.choice([3, 3000])))
    packed = np.frombuffer(pa.compress(text, "snappy"), "u1").copy()
    out = (space := np.zeros(len(text) + 128, "u1"))[64:-64]
    assert decompress(packed, out) and out.tobytes() == text
    for _ in range(50):
        damaged = packed[: rng.choice([len(packed), rng.integers(1, len(packed))])].copy()
        damaged[rng.integers(len(damaged))] = rng.integers(256)
        if decompress(damaged, out):
            assert out.tobytes() == pa.decompress(damaged, len(text), "snappy", asbytes=True)
        assert not space[:64].any() and not space[-64:].any()


@compiled
def decode(data, width, count, out):
    return decode_runs(data, width, count, out)


@pytest.mark.parametrize("width", range(33))
def test_packed_runs_of_every_width(width):
    values = np.random.default_rng(width).integers(1 << width, size=24)
    packed = np.packbits(values[:, None] >> np.arange(width) & 1, bitorder="little")
    data = np.append(np.uint8(3 << 1 | 1), packed)
    for dtype in ("u4", "u1")[: 1 + (width <= 8)]:
        out = np.zeros(25 + SLACK, dtype)
        assert decode(data, width, 21, out)
        assert_array_equal(out[:21], values[:21])
        assert not decode(data, width, 25, out)
