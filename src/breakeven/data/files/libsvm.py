"""LIBSVM's sparse text: a label, then `index:value` pairs, on each line."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import scipy.sparse

from breakeven.data.files.reading import reading
from breakeven.data.matrix import MatrixSource
from breakeven.data.source import Source

# Comments, and rows that have only a label, may come before the first row with a feature.
FIRST_LINES = re.compile(
    rb"(?:[-+0-9.eE \t]*+(?:qid:\d+[ \t]*)?(?:#.*)?\r?\n)*+"
    rb"[ \t]*[-+0-9.eE]+[ \t]+(qid:\d+[ \t]+)?\d+:[^:\s]+(\s|$)"
)
LABEL = "label"


@dataclass(eq=False)
class LibsvmSource(MatrixSource):
    """A file's last feature is only the last that it stores. All beyond it are 0."""

    names: Sequence[str] = ()
    numbers: range = range(0)  # of the file's features

    def feature_names(self, count: int) -> list[str]:
        return [f"f{self.numbers.start + place}" for place in range(count)]

    def absent_features(self, names: Sequence[str]) -> list[str]:
        matches = (re.fullmatch(r"f([0-9]+)", name) for name in names)
        return [match[0] for match in matches if match and int(match[1]) not in self.numbers]

    def with_columns(self, names: Sequence[str]) -> Source:
        """Those columns, with zeros for features that the file lacks, and without its others.

        If a column was dropped, or the label is still there, this is unchanged.
        """
        places = {name: place for place, name in enumerate(self.names)}
        was_dropped = set(names) - places.keys() - set(self.absent_features(names))
        if was_dropped or (LABEL in places and LABEL not in names) or names == self.names:
            return self
        values, (n_rows, width) = self.values, self.values.shape
        parts = values.data, values.indices, values.indptr
        with_zeros = scipy.sparse.csr_array(parts, (n_rows, width + 1))
        chosen = with_zeros[:, [places.get(name, width) for name in names]].sorted_indices()
        return replace(self, values=chosen, names=list(names))


def open_libsvm(path: Path) -> LibsvmSource:
    """Columns are `label`, then `f1`, `f2`, ..., numbered as in the file."""
    from sklearn.datasets import load_svmlight_file  # Slow to import, and rarely needed.

    with reading(path, "LIBSVM text"), io.BufferedReader(pa.input_stream(path)) as file:
        features, labels = load_svmlight_file(file, zero_based=True)
    numbers = range(0 if (features.indices == 0).any() else 1, features.shape[1])
    names = [LABEL, *(f"f{number}" for number in numbers)]
    parts = [scipy.sparse.csr_array(labels[:, None]), features[:, numbers.start :]]
    return LibsvmSource(scipy.sparse.hstack(parts, format="csr"), names, str(path), numbers=numbers)
