"""LIBSVM's sparse text format: each line has a label, then `index:value` pairs."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import scipy.sparse

from breakeven.data.files.fragment import translate_errors
from breakeven.data.matrix import MatrixSource
from breakeven.data.source import Source

# Matches the start of a file. Comments and label-only rows may precede the first feature.
SIGNATURE = re.compile(
    rb"(?:[-+0-9.eE \t]*+(?:qid:\d+[ \t]*)?(?:#.*)?\r?\n)*+"
    rb"[ \t]*[-+0-9.eE]+[ \t]+(qid:\d+[ \t]+)?\d+:[^:\s]+(\s|$)"
)
LABEL = "label"


@dataclass(eq=False)
class LibsvmSource(MatrixSource):
    """A LIBSVM file as a CSR matrix.

    The format has no header, so a file's width is only that of its last non-zero feature. To
    predict, it may have to be widened or narrowed to the model's features.
    """

    names: Sequence[str] = ()
    feature_ids: range = range(0)  # The file's own numbering, which starts at 0 or 1.

    def feature_names(self, count: int) -> list[str]:
        """The names of the first `count` features, whether or not the file stores them."""
        return [f"f{self.feature_ids.start + index}" for index in range(count)]

    def absent_features(self, names: Sequence[str]) -> list[str]:
        """Those of `names` that are features outside the file's range."""
        matches = (re.fullmatch(r"f([0-9]+)", name) for name in names)
        return [match[0] for match in matches if match and int(match[1]) not in self.feature_ids]

    def reindex(self, names: Sequence[str]) -> Source:
        """Conform to the named columns, with zeros for the features that the file lacks.

        If the user has dropped one of them, or has left the label in, the source is returned
        unchanged, so that the estimator reports the mismatch.
        """
        indices = {name: index for index, name in enumerate(self.names)}
        was_dropped = set(names) - indices.keys() - set(self.absent_features(names))
        if was_dropped or (LABEL in indices and LABEL not in names) or names == self.names:
            return self
        values, (n_rows, width) = self.values, self.values.shape
        arrays = values.data, values.indices, values.indptr
        padded = scipy.sparse.csr_array(arrays, (n_rows, width + 1))  # The new column is empty.
        selected = padded[:, [indices.get(name, width) for name in names]].sorted_indices()
        return replace(self, values=selected, names=list(names))


def open_libsvm(path: Path) -> LibsvmSource:
    """Read the file. Its columns are `label`, then `f1`, `f2`, ..., numbered as in the file."""
    from sklearn.datasets import load_svmlight_file  # Slow to import, and rarely needed.

    with translate_errors(path, "LIBSVM text"), io.BufferedReader(pa.input_stream(path)) as file:
        features, labels = load_svmlight_file(file, zero_based=True)
    ids = range(0 if (features.indices == 0).any() else 1, features.shape[1])
    names = [LABEL, *(f"f{number}" for number in ids)]
    parts = [scipy.sparse.csr_array(labels[:, None]), features[:, ids.start :]]
    return LibsvmSource(scipy.sparse.hstack(parts, format="csr"), names, str(path), feature_ids=ids)
