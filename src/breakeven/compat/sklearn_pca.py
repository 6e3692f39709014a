"""The private parts of scikit-learn that exporting a PCA needs."""

from typing import Any

# breakeven's patch replaces the public `sklearn.decomposition.PCA`, but leaves this module alone.
from sklearn.decomposition._pca import PCA as UnpatchedPCA

__all__ = ["UnpatchedPCA", "output_config"]


def output_config(transformer: Any) -> dict[str, str]:
    """Return the arguments that were given to a transformer's `set_output`."""
    return getattr(transformer, "_sklearn_output_config", {})
