"""LIBSVM's sparse text: a label, then `index:value` pairs, on each line."""

import re
from pathlib import Path

import scipy.sparse

from breakeven.data.files.reading import reading
from breakeven.data.matrix import MatrixSource

FIRST_LINE = re.compile(rb"(\s*#.*\n)*\s*[-+0-9.eE]+\s+(qid:\d+\s+)?\d+:")


def open_libsvm(path: Path) -> MatrixSource:
    """Columns are `label`, then `f1`, `f2`, ..., numbered as in the file."""
    from sklearn.datasets import load_svmlight_file  # Slow to import, and rarely needed.

    with reading(path, "LIBSVM text"):
        features, labels = load_svmlight_file(str(path), zero_based=True)
    first = 0 if (features.indices == 0).any() else 1
    names = ["label", *(f"f{index}" for index in range(first, features.shape[1]))]
    parts = [scipy.sparse.csr_array(labels[:, None]), features[:, first:]]
    return MatrixSource(scipy.sparse.hstack(parts, format="csr"), names, str(path))
