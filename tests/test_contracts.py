from tests.contracts import private_uses


def test_private_names_are_found_outside_compat_only(tmp_path):
    text = """
import sklearn.svm._classes
from numba.core import types
from sklearn.utils import _safe_indexing, check_array
frame._meta, frame.__class__
model._ours = model._ours
"""
    for folder in ("compat", "svm"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.py").write_text(text)
    assert list(private_uses(tmp_path)) == [
        "svm/a.py:2: sklearn.svm._classes",
        "svm/a.py:3: numba.core.types",
        "svm/a.py:4: sklearn.utils._safe_indexing",
        "svm/a.py:5: _meta",
    ]
