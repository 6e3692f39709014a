"""`Backend`: what the driver in tree_shap.py needs from a device."""

from typing import Protocol

from breakeven.shap.structs import Patterns
from breakeven.utils.arrays import Array, HostArray


class Backend(Protocol):
    """Explains one batch of rows at a time: `load`, then any number of additions, then `store`."""

    def batch_rows(self, row_work: float) -> int:
        """How many rows take a fraction of a second, at this many splits times points each."""

    def load(self, values: Array, columns: HostArray) -> None:
        """Begin a batch. `columns` says where the ensemble's used columns are in `values`."""

    def add_path_dependent(self) -> None:
        """Add the path-dependent values of all trees."""

    def add_interventional(self, patterns: Patterns, weights: HostArray) -> None:
        """Add the interventional values of the leaves that `patterns` covers."""

    def store(self, out: Array) -> None:
        """Write the batch's values into the used columns of a result, whose rows are flattened."""
