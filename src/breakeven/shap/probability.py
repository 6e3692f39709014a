"""`ProbabilityShap`: interventional values of a probability, by the rule that shap uses.

Against one background row, the values of the log-odds are rescaled so that they add up to the
difference in probability (Chen, Lundberg and Lee, 2022). The result is their mean.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from breakeven.data.transfer import to_device, to_host
from breakeven.shap.cost import ShapSize
from breakeven.shap.tree_shap import TreeShap
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.config import config
from breakeven.utils.progress import progress

_MIN_DIFFERENCE = 1e-6  # Between closer log-odds, the slope stands in for the ratio.


class ProbabilityShap:
    """This has the interface of `TreeShap`. `rows` is the background, from its `read_rows`."""

    def __init__(self, shap: TreeShap, rows: HostArray) -> None:
        link = shap.model._link
        if link.name != "sigmoid":
            raise ValueError(
                "model_output='probability' needs a forest, or a booster of two classes. Explain "
                "this model's raw predictions instead."
            )
        self._shap, self._rows, self._slope, self.report = shap, rows, link.slope, shap.report
        self.expected = expit(link.slope * shap.raw_predictions(rows)).mean(axis=0)

    def values(self, X: Any, device: str, has_pairs: bool = False) -> Array:
        total: Any = 0
        with progress("Explaining", len(self._rows)) as advance:
            for row in self._rows:
                single = self._shap.against(row[None])
                with config(progress=False):
                    values = single.values(X, device)
                raw = self._slope * to_host(values)
                start, rise = self._slope * single.expected, raw.sum(axis=1, keepdims=True)
                total += raw * _mean_slope(start, rise)
                advance(1)
        self.report, mean = single.report, total / len(self._rows)
        return (
            mean if isinstance(values, np.ndarray) else to_device(mean, f"cuda:{values.device.id}")
        )

    def size(self, has_pairs: bool) -> ShapSize:
        size = self._shap.against(self._rows[:1]).size(has_pairs)
        return size._replace(n_patterns=size.n_patterns * len(self._rows))


def _mean_slope(start: HostArray, rise: HostArray) -> HostArray:
    """The mean slope of the logistic function from `start` to `start + rise`."""
    middle, is_close = expit(start + rise / 2), abs(rise) < _MIN_DIFFERENCE
    ratio = (expit(start + rise) - expit(start)) / np.where(is_close, 1, rise)
    return np.where(is_close, middle * (1 - middle), ratio)
