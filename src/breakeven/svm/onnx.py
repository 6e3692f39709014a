"""The ONNX form of an SVM. ONNX's own SVM operators are float32, so this uses matrix products."""

import numpy as np
import scipy.sparse

from breakeven.base.onnx_graph import Value
from breakeven.svm.kernel_functions import KernelParams, KernelType
from breakeven.svm.model import SvmModel
from breakeven.svm.platt import MIN_PROBABILITY
from breakeven.utils.arrays import FLOAT64, HostArray


def decision_values(model: SvmModel, X: Value) -> Value:
    """A column for each binary problem, with LIBSVM's signs."""
    function, vectors = model.decision_function, model.vectors
    if vectors is not None:
        X.graph.require_room(FLOAT64.itemsize * vectors.shape[0] * vectors.shape[1])
        vectors = (vectors.toarray() if scipy.sparse.issparse(vectors) else vectors).astype(FLOAT64)
    if model.is_linear:
        return X @ vectors.T + function.intercepts
    X.graph.require_room(len(model.support) * function.intercepts.nbytes)
    kernel = X.take(model.support) if vectors is None else _kernel(function.kernel, X, vectors)
    return kernel @ function.coefficients_by_problem().toarray().T + function.intercepts


def votes(first_wins: Value, n_classes: int) -> Value:
    """How many pairs each class wins."""
    return first_wins.astype(FLOAT64) @ _pair_signs(n_classes) + np.arange(n_classes, dtype=FLOAT64)


def one_vs_rest(values: Value, n_classes: int) -> Value:
    """The same scores as `one_vs_one.to_one_vs_rest`."""
    margins = values @ _pair_signs(n_classes)
    wins = values.op("GreaterOrEqual", 0)
    return votes(wins, n_classes) + margins / ((margins.op("Abs") + 1) * 3)


def class_probabilities(values: Value, sigmoids: HostArray, n_classes: int) -> Value:
    """The same probabilities as `platt.class_probabilities`."""
    first_wins = (-(values * sigmoids[0] + sigmoids[1])).sigmoid()
    first_wins = first_wins.op("Clip", MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    if n_classes == 2:
        return values.graph.hstack([first_wins, 1 - first_wins])
    # wins[row, i, j] is the chance that class i beats class j, and 0 on the diagonal.
    pairs, identity = np.triu_indices(n_classes, 1), np.eye(n_classes)
    table = np.full((n_classes, n_classes), 2 * len(pairs[0]))
    table[pairs], table.T[pairs] = np.arange(2 * len(pairs[0])).reshape(2, -1)
    chances = values.graph.hstack([first_wins, 1 - first_wins, first_wins * 0])
    wins, losses = chances.take(table), chances.take(table.T)
    system = 1 - wins * losses + (losses * losses).sum(2, keepdims=True) * identity
    unscaled = _solve_for_ones(system, n_classes).op("Max", MIN_PROBABILITY**2)
    return unscaled / unscaled.sum(1, keepdims=True)


def _solve_for_ones(system: Value, size: int) -> Value:
    """Gauss-Jordan elimination. The systems are positive definite, so they need no pivoting."""
    rows = system.op("Pad", np.array([0, 0, 0, 0, 0, 1]), 1)
    for pivot, unit in enumerate(np.eye(size)):
        column = rows.take([pivot], axis=2)
        rows = rows - (column - unit[:, None]) * (rows.take([pivot]) / column.take([pivot]))
    return rows.take(size, axis=2)


def _kernel(kernel: KernelParams, X: Value, vectors: HostArray) -> Value:
    if kernel.kernel_type == KernelType.RBF:
        # Centring avoids the cancellation that a large offset would cause.
        centre, scale = vectors.sum(axis=0) / max(len(vectors), 1), np.sqrt(kernel.gamma)
        X, vectors = (X - centre) * np.full(len(centre), scale), (vectors - centre) * scale
        exponents = X @ (2 * vectors.T) - (X * X).sum(1, keepdims=True) - (vectors**2).sum(axis=1)
        return exponents.op("Exp")
    dots = X @ (kernel.gamma * vectors.T) + kernel.coef0
    return (
        dots.op("Pow", kernel.degree) if kernel.kernel_type == KernelType.POLY else dots.op("Tanh")
    )


def _pair_signs(n_classes: int) -> HostArray:
    """A row for each pair, with 1 for its first class and -1 for its second."""
    firsts, seconds = np.triu_indices(n_classes, 1)
    return np.eye(n_classes)[firsts] - np.eye(n_classes)[seconds]
