"""Damaged and hand-edited model files are refused, or else are safe to use."""

import copy
import io
import json
import pickle
import random
import zipfile
from contextlib import suppress

import numpy as np
import pytest

import breakeven as be
from breakeven.base.migrations import STATE_FORMAT
from breakeven.data.memory import HostMemory
from tests.storage.zoo import SAMPLES, predictions

FOLDER = SAMPLES / str(STATE_FORMAT)
NAMES = sorted(path.stem for path in FOLDER.glob("*.be"))
BAD_VALUES = [None, True, -1, 0, 1, 2, 7, 2**31, 2**70, 0.5, "", "os", [], {}, {"array": 0}]
BAD_INDICES = [-2, -1, 0, 1, 2, 3, 5, 31, 32, 1000, 2**31 - 1, -(2**31)]


def read_sample(name):
    with zipfile.ZipFile(FOLDER / f"{name}.be") as archive:
        document = json.loads(archive.read("model.json"))
        arrays = [
            np.frombuffer(archive.read(f"arrays/{i}"), header["dtype"]).reshape(header["shape"])
            for i, header in enumerate(document["arrays"])
        ]
    return document, arrays


def write_archive(document, arrays, compression=zipfile.ZIP_STORED):
    """Build a file with valid checksums, so that only the checks of its content can refuse it."""
    with zipfile.ZipFile(content := io.BytesIO(), "w", compression) as archive:
        archive.writestr(
            "model.json", document if isinstance(document, str) else json.dumps(document)
        )
        for number, array in enumerate(arrays):
            archive.writestr(f"arrays/{number}", array.tobytes())
    return content.getvalue()


@pytest.fixture
def load(tmp_path):
    def from_bytes(content):
        (tmp_path / "model").write_bytes(content)
        return be.load(tmp_path / "model")

    return from_bytes


def test_a_truncated_file_is_refused_and_a_flipped_bit_never_changes_a_prediction(load):
    rng = random.Random(0)
    for name in NAMES:
        content = (FOLDER / f"{name}.be").read_bytes()
        expected = predictions(load(content), name)
        for _ in range(15):
            with pytest.raises(ValueError, match=r"cut short|not a file from"):
                load(content[: rng.randrange(len(content))])
            flipped = bytearray(content)
            flipped[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
            try:
                model = load(flipped)
            except ValueError as error:
                assert str(error).startswith("Cannot load")
            else:  # The archive has fields, such as dates, that nothing reads.
                assert predictions(model, name) == expected


def json_positions(node):
    """Yield the container and the key of every value in a JSON tree."""
    for key, item in enumerate(node) if isinstance(node, list) else node.items():
        yield node, key
        if isinstance(item, list | dict):
            yield from json_positions(item)


def mutate(document, arrays, rng):
    """Make one random edit: to a JSON value, or to an array's shape, type or contents."""
    document, arrays, number = copy.deepcopy(document), list(arrays), rng.randrange(len(arrays))
    array, draw = arrays[number].copy(), rng.random()
    if draw < 0.3:
        parent, key = rng.choice(list(json_positions(document["model"])))
        if draw < 0.05:
            del parent[key]
        else:
            parent[key] = rng.choice([*BAD_VALUES, {"array": number}])
    elif draw < 0.45 and array.ndim:
        axis = rng.randrange(array.ndim)
        array = rng.choice([np.delete(array, np.s_[-1:], axis), array.repeat(2, axis), array.T])
    elif draw < 0.5 and array.dtype.kind in "biu":
        array = array.astype(rng.choice(["i1", "<i4", "<i8", "<f8"]))
    elif array.size and array.dtype.kind in "biuf":
        candidates = BAD_INDICES + [np.nan, np.inf] * (array.dtype.kind == "f")
        array.flat[rng.randrange(array.size)] = np.array(rng.choice(candidates)).astype(array.dtype)
    arrays[number] = array
    document["arrays"][number] = {"dtype": array.dtype.str, "shape": array.shape}
    return document, arrays


def assert_indices_in_range(trees):
    """Visit every node and leaf entry in Python, where a bad index cannot go unnoticed."""
    for root, end in zip(trees.roots[:-1].tolist(), trees.roots[1:].tolist(), strict=True):
        stack = [root]
        while stack:
            node = stack.pop()
            column, link, start = (
                int(a[node]) for a in (trees.columns, trees.links, trees.set_starts)
            )
            if column >= 0:
                assert node < root + link < end - 1
                stack += [root + link, root + link + 1]
                if start != -1:
                    assert 0 <= start <= len(trees.set_words) - len(trees.categories[column]) / 32
                continue
            assert link >= 0
            for entry in range(link, link + trees.is_last[link:].tolist().index(True) + 1):
                assert 0 <= trees.outputs[entry] < len(trees.baseline)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_a_randomly_edited_file_is_refused_or_safe_to_use(name, load, n_trials=150):
    rng, (document, arrays), n_refused = random.Random(name), read_sample(name), 0
    for _ in range(n_trials):
        try:
            model = load(write_archive(*mutate(document, arrays, rng)))
        except ValueError as error:
            assert str(error).startswith("Cannot load")
            n_refused += 1
            continue
        if hasattr(model, "_ensemble"):
            assert_indices_in_range(model._ensemble)
        # A search may have lost its best estimator, and a pipeline's steps check themselves.
        with suppress(Exception if hasattr(model, "cv") or "pipeline" in name else ValueError):
            predictions(model, name)
    assert n_refused > n_trials / 10


def edited_sample(name, path, value):
    document, arrays = read_sample(name)
    parent = document
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return write_archive(document, arrays)


STATE = "model", "estimator", 1, "dict"


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (("format",), STATE_FORMAT + 1, "newer breakeven"),
        ((*STATE, "_state_format"), STATE_FORMAT + 1, "newer breakeven"),
        (("kind",), "other", "not one from breakeven.save"),
        (("arrays", 0, "shape"), [2**40], "do not suit its shape"),
        (("arrays", 0, "dtype"), "|O", "which no model has"),
        (("model", "estimator", 0), "os.system", "this format does not"),
        (("model",), {"distribution": ["describe", [], {"dict": {}}]}, "not a distribution"),
        (("model",), 3, "holds no model"),
        ((*STATE, "predict"), 1, "would replace a part"),
        ((*STATE, "n_features_in_"), 1, "not valid"),
    ],
)
def test_the_refusal_names_the_cause(path, value, cause, load):
    with pytest.raises(ValueError, match=cause):
        load(edited_sample("forest-regressor-numbers", path, value))


def test_files_of_other_kinds_and_sizes_are_refused(load, monkeypatch):
    np.savez(arrays := io.BytesIO(), np.arange(3))
    cases = {
        b"": "not a file from",
        pickle.dumps(be.SVC()): "not a file from",
        arrays.getvalue(): "not one from",
        write_archive(*read_sample("svc-numbers"), zipfile.ZIP_DEFLATED): "compressed",
        write_archive(" " * (65 << 20), [], zipfile.ZIP_DEFLATED): "the limit is",
        write_archive("[" * 100_000, []): "damaged",
    }
    for content, cause in cases.items():
        with pytest.raises(ValueError, match=cause):
            load(content)
    monkeypatch.setattr(HostMemory, "capacity", 1000)
    with pytest.raises(ValueError, match="is free"):
        be.load(FOLDER / "svc-numbers.be")
