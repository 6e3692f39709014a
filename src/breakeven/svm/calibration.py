"""Probabilities as in LIBSVM: a sigmoid for each pair of classes, and their coupling."""

from typing import Any

import numpy as np
from scipy.special import expit

from breakeven.svm.duals import Sample
from breakeven.svm.pairs import against_later
from breakeven.utils.arrays import FLOAT64, Array, HostArray

N_FOLDS = 5
_MOST_NEWTON_STEPS, _MOST_HALVINGS, _LEAST_SLOPE, _RIDGE = 100, 34, 1e-5, 1e-12
_LEAST_PROBABILITY = 1e-7


def deal_folds(sample: Sample, random: np.random.RandomState) -> HostArray:
    """Each example's fold. Every class is spread evenly."""
    shuffled = np.lexsort((random.random_sample(len(sample.rows)), sample.classes))
    folds = np.empty(len(shuffled), np.int64)
    folds[shuffled] = np.arange(len(shuffled)) % N_FOLDS
    return folds


def fit_sigmoids(sample: Sample, held_out: HostArray) -> HostArray:
    """Slopes and offsets. `held_out` has each example's values against the other classes."""
    by_class = np.split(held_out, sample.class_starts[1:-1])
    pairs = zip(*np.triu_indices(sample.n_classes, 1), strict=True)
    return np.array([_fit(by_class[i][:, j - 1], by_class[j][:, i]) for i, j in pairs]).T.copy()


def _fit(positive: HostArray, negative: HostArray) -> HostArray:
    """Platt's method with Newton steps (Lin, Lin and Weng, 2007): P = 1 / (1 + exp(A f + B))."""
    counts = np.array([len(positive), len(negative)])
    targets = np.repeat([counts[0] + 1, 1] / (counts + 2), counts)
    design = np.array([np.concatenate([positive, negative]), np.ones(len(targets))])

    def loss(point: HostArray) -> float:
        exponents = point @ design
        return float((np.logaddexp(0, exponents) - (1 - targets) * exponents).sum())

    point = np.array([0, np.log((counts[1] + 1) / (counts[0] + 1))])
    for _ in range(_MOST_NEWTON_STEPS):
        chances = expit(-point @ design)
        slope = design @ (targets - chances)
        if np.abs(slope).max() < _LEAST_SLOPE:
            break
        curvature = design * (chances * (1 - chances)) @ design.T + _RIDGE * np.eye(2)
        step, start = np.linalg.lstsq(curvature, -slope)[0], loss(point)
        trials = (step / 2**i for i in range(_MOST_HALVINGS))
        step = next((s for s in trials if loss(point + s) < start + 1e-4 * slope @ s), None)
        if step is None:
            break
        point = point + step
    return point


def probabilities(xp: Any, values: Array, sigmoids: HostArray, n_classes: int) -> Array:
    """Wu, Lin and Weng's second method (2004), solved exactly."""
    slopes, offsets = xp.asarray(sigmoids)
    firsts = (1 - xp.tanh((slopes * values + offsets) / 2)) / 2
    firsts = firsts.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    if n_classes == 2:
        return xp.concatenate([firsts, 1 - firsts], axis=1)
    # Minimise the sum of (P(j beats i) p_i - P(i beats j) p_j)^2. The ones make it definite, and
    # change nothing where p sums to 1.
    system = xp.ones((len(values), n_classes, n_classes), FLOAT64)
    diagonal = system.reshape(len(values), -1)[:, :: n_classes + 1]
    for first, pairs in against_later(n_classes):
        wins, losses = firsts[:, pairs], 1 - firsts[:, pairs]
        system[:, first, first + 1 :] = system[:, first + 1 :, first] = 1 - wins * losses
        diagonal[:, first] += (losses * losses).sum(axis=1)
        diagonal[:, first + 1 :] += wins * wins
    shares = xp.linalg.solve(system, xp.ones((len(values), n_classes, 1)))[..., 0]
    shares = shares.clip(_LEAST_PROBABILITY**2, None)
    return shares / shares.sum(axis=1, keepdims=True)
