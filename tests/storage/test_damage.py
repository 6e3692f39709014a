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
from tests.storage.zoo import SAMPLES, answers

FOLDER = SAMPLES / str(STATE_FORMAT)
NAMES = sorted(path.stem for path in FOLDER.glob("*.be"))
ODD_VALUES = [None, True, -1, 0, 1, 2, 7, 2**31, 2**70, 0.5, "", "os", [], {}, {"array": 0}]
ODD_INDICES = [-2, -1, 0, 1, 2, 3, 5, 31, 32, 1000, 2**31 - 1, -(2**31)]


def opened(name):
    with zipfile.ZipFile(FOLDER / f"{name}.be") as archive:
        document = json.loads(archive.read("model.json"))
        arrays = [
            np.frombuffer(archive.read(f"arrays/{i}"), own["dtype"]).reshape(own["shape"])
            for i, own in enumerate(document["arrays"])
        ]
    return document, arrays


def packed(document, arrays, compression=zipfile.ZIP_STORED):
    """With true checksums, as someone who means harm would write it."""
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


def test_a_cut_file_is_refused_and_a_flipped_bit_never_changes_an_answer(load):
    rng = random.Random(0)
    for name in NAMES:
        content = (FOLDER / f"{name}.be").read_bytes()
        expected = answers(load(content), name)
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
                assert answers(model, name) == expected


def places_in(node):
    for key, item in enumerate(node) if isinstance(node, list) else node.items():
        yield node, key
        if isinstance(item, list | dict):
            yield from places_in(item)


def mutate(document, arrays, rng):
    document, arrays, number = copy.deepcopy(document), list(arrays), rng.randrange(len(arrays))
    array, way = arrays[number].copy(), rng.random()
    if way < 0.3:
        parent, key = rng.choice(list(places_in(document["model"])))
        if way < 0.05:
            del parent[key]
        else:
            parent[key] = rng.choice([*ODD_VALUES, {"array": number}])
    elif way < 0.45 and array.ndim:
        axis = rng.randrange(array.ndim)
        array = rng.choice([np.delete(array, np.s_[-1:], axis), array.repeat(2, axis), array.T])
    elif way < 0.5 and array.dtype.kind in "biu":
        array = array.astype(rng.choice(["i1", "<i4", "<i8", "<f8"]))
    elif array.size and array.dtype.kind in "biuf":
        odd = ODD_INDICES + [np.nan, np.inf] * (array.dtype.kind == "f")
        array.flat[rng.randrange(array.size)] = np.array(rng.choice(odd)).astype(array.dtype)
    arrays[number] = array
    document["arrays"][number] = {"dtype": array.dtype.str, "shape": array.shape}
    return document, arrays


def walk_with_bounds(trees):
    """Every path, in Python, where an index out of range raises."""
    for root, end in zip(trees.roots[:-1].tolist(), trees.roots[1:].tolist(), strict=True):
        waiting = [root]
        while waiting:
            node = waiting.pop()
            column, link, start = (
                int(a[node]) for a in (trees.columns, trees.links, trees.set_starts)
            )
            if column >= 0:
                assert node < root + link < end - 1
                waiting += [root + link, root + link + 1]
                if start != -1:
                    assert 0 <= start <= len(trees.set_words) - len(trees.categories[column]) / 32
                continue
            assert link >= 0
            for at in range(link, link + trees.is_last[link:].tolist().index(True) + 1):
                assert 0 <= trees.outputs[at] < len(trees.baseline)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_a_forged_file_is_refused_or_safe_to_use(name, load, n_trials=150):
    rng, (document, arrays), n_refused = random.Random(name), opened(name), 0
    for _ in range(n_trials):
        try:
            model = load(packed(*mutate(document, arrays, rng)))
        except ValueError as error:
            assert str(error).startswith("Cannot load")
            n_refused += 1
            continue
        if hasattr(model, "_ensemble"):
            walk_with_bounds(model._ensemble)
        # A search may have lost its best estimator, and a pipeline's steps check themselves.
        with suppress(Exception if hasattr(model, "cv") else ValueError):
            answers(model, name)
    assert n_refused > n_trials / 10


def forged(name, path, value):
    document, arrays = opened(name)
    parent = document
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return packed(document, arrays)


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
        (("model",), {"distribution": ["describe", [], {"dict": {}}]}, "no distribution"),
        (("model",), 3, "holds no model"),
        ((*STATE, "predict"), 1, "would replace a part"),
        ((*STATE, "n_features_in_"), 1, "not sound"),
    ],
)
def test_the_refusal_names_the_cause(path, value, cause, load):
    with pytest.raises(ValueError, match=cause):
        load(forged("forest-regressor-numbers", path, value))


def test_files_of_other_kinds_and_sizes_are_refused(load, monkeypatch):
    np.savez(arrays := io.BytesIO(), np.arange(3))
    cases = {
        b"": "not a file from",
        pickle.dumps(be.SVC()): "not a file from",
        arrays.getvalue(): "not one from",
        packed(*opened("svc-numbers"), zipfile.ZIP_DEFLATED): "compressed",
        packed(" " * (65 << 20), [], zipfile.ZIP_DEFLATED): "the limit is",
        packed("[" * 100_000, []): "damaged",
    }
    for content, cause in cases.items():
        with pytest.raises(ValueError, match=cause):
            load(content)
    monkeypatch.setattr(HostMemory, "capacity", 1000)
    with pytest.raises(ValueError, match="is free"):
        be.load(FOLDER / "svc-numbers.be")
