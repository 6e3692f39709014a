"""Models in other threads and processes."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import breakeven as be
from tests.oracles import assert_close, assert_same_model, exact_pca, with_spectrum

SMALL_FIT = "import sys, breakeven as be; be.PCA().fit([[0., 1], [2, 5]]); print(*sys.modules)"


def run_python(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_a_gpu_model_predicts_where_cupy_is_absent(card, tmp_path):
    X = with_spectrum(100, 6)
    model = be.PCA(2, whiten=True, device="cuda").fit(X)
    (tmp_path / "model").write_bytes(pickle.dumps((model, X)))
    code = """
import pickle, sys, warnings, numpy
sys.modules["cupy"] = None
model, X = pickle.load(open("model", "rb"))
warnings.simplefilter("always")
model.transform(X)
numpy.save("scores", model.transform(X))
print(model.report_.device)
"""
    done = run_python(code, tmp_path)
    assert (done.stdout, done.stderr.count("Predicting on the CPU")) == ("cuda\n", 1)
    assert_close(np.load(tmp_path / "scores.npy"), model.transform(X), 1e-12)


def test_a_small_fit_never_imports_cupy(tmp_path):
    assert "cupy" not in run_python(SMALL_FIT, tmp_path).stdout.split()


def test_a_newer_state_is_refused():
    state = be.PCA().__getstate__() | {"_state_format": 99}
    with pytest.raises(ValueError, match="format 99 by a newer breakeven"):
        be.PCA().__setstate__(state)


def test_fits_from_two_threads(device):
    arrays = [with_spectrum(20_000 if device == "cpu" else 500, 40, seed=i) for i in range(4)]
    with ThreadPoolExecutor(2) as pool:
        models = pool.map(lambda X: be.PCA(2, device=device).fit(X), arrays)
    for model, X in zip(models, arrays, strict=True):
        assert_same_model(model, exact_pca(X, 2))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_fits_on_the_cpu(device):
    X = with_spectrum(20_000, 40)
    with be.config(n_threads=2):
        parent = be.PCA(2, device="cpu").fit(X)
        be.PCA(2, device=device).fit(X[:50])
        with multiprocessing.get_context("fork").Pool(1) as pool:
            child = pool.apply_async(be.PCA(2).fit, [X]).get(timeout=60)
            if device == "cuda":
                with pytest.raises(RuntimeError, match="forked after CUDA started"):
                    pool.apply_async(be.PCA(2, device="cuda").fit, [X]).get(timeout=60)
    assert child.report_.device == "cpu"
    assert_same_model(child, parent)


def test_compilation_is_announced_and_paid_once(tmp_path, monkeypatch):
    monkeypatch.setenv("BREAKEVEN_CACHE_DIR", str(tmp_path))
    first, second = (run_python(SMALL_FIT, tmp_path).stderr for _ in range(2))
    assert (first.count("\n"), "compiling kernels" in first, second) == (1, True, "")


def test_a_fit_needs_no_writable_home(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BREAKEVEN_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert "sklearn" in run_python(SMALL_FIT, tmp_path).stdout.split()
