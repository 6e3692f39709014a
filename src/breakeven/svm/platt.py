"""Class probabilities as in LIBSVM: Platt scaling for each pair of classes, then pairwise coupling.

Platt scaling turns a decision value f into P(first class) = 1 / (1 + exp(A f + B)). A and B are
fitted to decision values from cross-validation.
"""

from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit

from breakeven.svm.one_vs_one import pairs_by_first_class
from breakeven.svm.params import TrainingSet
from breakeven.utils.arrays import FLOAT64, Array, HostArray

N_FOLDS = 5
_MAX_NEWTON_STEPS, _MAX_HALVINGS, _GRADIENT_TOLERANCE, _RIDGE = 100, 34, 1e-5, 1e-12
MIN_PROBABILITY = 1e-7

# For each fold, its training set and the indices of the samples that it holds out.
CalibrationFolds: TypeAlias = list[tuple[TrainingSet, HostArray]]


def draw_folds(samples: TrainingSet, random: np.random.RandomState) -> CalibrationFolds:
    """Split the samples into shuffled, stratified folds."""
    shuffled = np.lexsort((random.random_sample(len(samples.rows)), samples.classes))
    folds = np.empty(len(shuffled), np.int64)
    folds[shuffled] = np.arange(len(shuffled)) % N_FOLDS
    return [(samples.subset(folds != i), np.flatnonzero(folds == i)) for i in range(N_FOLDS)]


def fit_sigmoids(samples: TrainingSet, held_out_values: HostArray) -> HostArray:
    """Return `probA_` and `probB_`, as two rows with a column for each pair of classes.

    `held_out_values` has each sample's decision values against each class but its own.
    """
    values = np.split(held_out_values, samples.class_starts[1:-1])
    pairs = zip(*np.triu_indices(samples.n_classes, 1), strict=True)
    return np.array([_fit_sigmoid(values[i][:, j - 1], values[j][:, i]) for i, j in pairs]).T.copy()


def _fit_sigmoid(positive: HostArray, negative: HostArray) -> HostArray:
    """Find A and B by Newton's method with backtracking (Lin, Lin and Weng, 2007)."""
    counts = np.array([len(positive), len(negative)])
    targets = np.repeat([counts[0] + 1, 1] / (counts + 2), counts)  # Platt's smoothed labels
    design = np.array([np.concatenate([positive, negative]), np.ones(len(targets))])

    def loss(point: HostArray) -> float:
        exponents = point @ design
        return float((np.logaddexp(0, exponents) - (1 - targets) * exponents).sum())

    point = np.array([0, np.log((counts[1] + 1) / (counts[0] + 1))])
    for _ in range(_MAX_NEWTON_STEPS):
        predicted = expit(-point @ design)
        gradient = design @ (targets - predicted)
        if np.abs(gradient).max() < _GRADIENT_TOLERANCE:
            break
        hessian = design * (predicted * (1 - predicted)) @ design.T + _RIDGE * np.eye(2)
        newton_step, old_loss = np.linalg.lstsq(hessian, -gradient)[0], loss(point)
        steps = (newton_step / 2**i for i in range(_MAX_HALVINGS))
        step = next((s for s in steps if loss(point + s) < old_loss + 1e-4 * gradient @ s), None)
        if step is None:
            break
        point = point + step
    return point


def class_probabilities(xp: Any, values: Array, sigmoids: HostArray, n_classes: int) -> Array:
    """Turn one-vs-one decision values into a probability for each class.

    Pairs are coupled by the second method of Wu, Lin and Weng (2004): p sums to 1, and minimises
    the sum of (P(j beats i) p_i - P(i beats j) p_j)^2. LIBSVM iterates, and this solves exactly.
    """
    slopes, offsets = xp.asarray(sigmoids)
    first_wins = (1 - xp.tanh((slopes * values + offsets) / 2)) / 2
    first_wins = first_wins.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    if n_classes == 2:
        return xp.concatenate([first_wins, 1 - first_wins], axis=1)
    # Adding 1 to each entry makes the matrix definite, and does not move the minimum.
    system = xp.ones((len(values), n_classes, n_classes), FLOAT64)
    diagonal = system.reshape(len(values), -1)[:, :: n_classes + 1]
    for first, pairs in pairs_by_first_class(n_classes):
        wins, losses = first_wins[:, pairs], 1 - first_wins[:, pairs]
        system[:, first, first + 1 :] = system[:, first + 1 :, first] = 1 - wins * losses
        diagonal[:, first] += (losses * losses).sum(axis=1)
        diagonal[:, first + 1 :] += wins * wins
    unscaled = xp.linalg.solve(system, xp.ones((len(values), n_classes, 1)))[..., 0]
    unscaled = unscaled.clip(MIN_PROBABILITY**2, None)
    return unscaled / unscaled.sum(axis=1, keepdims=True)
