"""Losses that the back ends cannot evaluate from one target: their base class, and a user's own."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from breakeven.boosting.cpu.custom_loss import store_gradients
from breakeven.boosting.objectives.base import Evaluation, Objective
from breakeven.boosting.row_kernels import run_over_rows
from breakeven.boosting.rows import RowSplit
from breakeven.boosting.structs import GradientFlag, ObjectiveId
from breakeven.comm.communicator import Communicator
from breakeven.cpu.jit import compiled_inline
from breakeven.cuda.gpu import as_gpu_array, is_gpu_array
from breakeven.data.memory import HostMemory, Memory
from breakeven.utils.arrays import FLOAT64, Array, HostArray

# It is called as evaluator(raw, gradients, losses), with a process's `TrainState.raw`. It fills
# `TrainState.gradients`, and a loss for each row unless `losses` is None. Neither is weighted.
Evaluator: TypeAlias = Callable[[Array, Array, Array | None], None]


class ObjectiveRows(NamedTuple):
    """The rows that one process holds."""

    split: RowSplit
    held: HostArray  # their ascending numbers in the whole fit
    memory: Memory
    comm: Communicator


class ExternalObjective(Objective, objective_id=ObjectiveId.EXTERNAL):
    """A loss that other code evaluates between the rounds of a stepwise fit.

    That code writes each row's loss where a pointwise loss has its targets. The back ends then
    weight and sum those as they do any loss.
    """

    lightgbm_name = "regression"

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        return y, 0.0, 0.0

    @abstractmethod
    def bind(self, rows: ObjectiveRows) -> Evaluator:
        """Prepare to evaluate one process's rows. All processes call the result together."""

    def kernel_targets(self, y: HostArray) -> HostArray:
        return np.zeros((1, len(y)))

    def check_magnitude(self, y: HostArray, weights: HostArray | None) -> None:
        super().check_magnitude(np.zeros(1), weights)


@dataclass(frozen=True, kw_only=True)
class CustomObjective(ExternalObjective):
    """A user's function from (y, raw) to (gradient, hessian), or to those and the rows' losses."""

    function: Callable[[Array, Array], Any]
    standard: Objective  # the built-in loss with the same link
    takes_gpu_arrays: bool
    must_give_loss: bool  # because early stopping goes by it

    def baseline(
        self, y: HostArray, weights: HostArray | None, offset: HostArray | None = None
    ) -> HostArray:
        if self.standard.is_classification:
            return self.standard.baseline(y, weights, offset)
        return np.zeros(self.n_outputs)  # The scale of the raw predictions is not known.

    def auto_max_step(self, learning_rate: float) -> float:
        return self.standard.auto_max_step(learning_rate)

    def bind(self, rows: ObjectiveRows) -> Evaluator:
        memory, split = rows.memory, rows.split
        call_memory = memory if self.takes_gpu_arrays else HostMemory()
        # Each set has a call of its own, so that the function sees rows as the user gave them.
        bounds = np.searchsorted(rows.held, split.set_starts[:3]).tolist()
        sets = [slice(*bounds[i : i + 2]) for i in range(len(bounds) - 1)]
        y = [call_memory.to_device(split.y[part].astype(FLOAT64)) for part in sets]

        def copy(array: Array) -> Array:
            return call_memory.xp.full(array.shape, array, FLOAT64)

        def evaluate(raw: Array, gradients: Array, losses: Array | None) -> None:
            for part, targets in zip(sets if losses is not None else sets[:1], y, strict=False):
                if not len(targets):
                    continue
                given = raw[0, part] if self.n_outputs == 1 else raw[:, part].T
                given = copy(given if call_memory is memory else memory.to_host(given))
                results = _as_arrays(self.function(copy(targets), given), given.shape, memory)
                _store(results[0], results[1], gradients, part, memory, is_training=part is sets[0])
                if self.must_give_loss and len(results) < 3:
                    raise ValueError(
                        "The custom loss returned only a gradient and a hessian, so there is no "
                        "loss to stop on. Return each row's loss too, or set scoring."
                    )
                if len(results) == 3:
                    _check_values("loss", results[2])
                if losses is not None and len(results) == 3:
                    losses[part] = results[2].reshape(len(given), -1).sum(axis=1)

        return evaluate


def _as_arrays(results: Any, shape: tuple[int, ...], memory: Memory) -> list[Array]:
    """Check the shapes of a custom loss's results, and put them in `memory` as float64."""
    if not isinstance(results, tuple | list) or len(results) not in (2, 3):
        raise ValueError(
            "A custom loss must return (gradient, hessian) or (gradient, hessian, loss); got "
            f"{type(results).__name__}."
        )
    arrays = []
    for name, given in zip(("gradient", "hessian", "loss"), results, strict=False):
        values = as_gpu_array(given) if is_gpu_array(given) else np.asarray(given, FLOAT64)
        if values.shape not in (shape, shape[:1] if name == "loss" else shape):
            raise ValueError(
                f"The custom loss returned a {name} of shape {values.shape}, and the raw "
                f"predictions have the shape {shape}."
            )
        arrays.append(memory.xp.ascontiguousarray(_moved(values, memory), FLOAT64))
    return arrays


def _store(
    gradient: Array, hessian: Array, out: Array, rows: slice, memory: Memory, is_training: bool
) -> None:
    """Write a custom loss's values to some rows of `TrainState.gradients`, and check them."""
    flags = memory.xp.zeros(len(GradientFlag), np.int32)
    # Numba would compile again for a read-only array.
    arrays = [
        np.require(a, None, "W") if isinstance(a, np.ndarray) else a for a in (gradient, hessian)
    ]
    arguments = *(array.reshape(-1) for array in arrays), out, *out.shape[:2], rows.start, flags
    run_over_rows(memory, store_gradients, len(gradient), *arguments)
    flags = memory.to_host(flags)
    if flags[GradientFlag.HAS_INVALID]:
        _check_values("gradient", gradient)
        _check_values("hessian", hessian)
    if is_training and flags[GradientFlag.HAS_GRADIENT] and not flags[GradientFlag.HAS_HESSIAN]:
        raise ValueError(
            "The custom loss returned a hessian of 0 for every row, so no Newton step can be "
            "taken. For a loss without curvature, return ones."
        )


def _check_values(name: str, values: Array) -> None:
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        raise ValueError(f"The custom loss returned a {name} with NaN or infinity.")
    if name == "hessian" and low < 0:
        raise ValueError(
            f"The custom loss returned a hessian of {low:.3g}. A Newton step needs hessians that "
            "are not negative, so clip them or return a bound on them."
        )


def _moved(values: Array, memory: Memory) -> Array:
    if isinstance(values, np.ndarray):
        return memory.to_device(values)
    return values.get() if memory.gpu_index is None else values
