"""Shapley values from their definition, by every subset of the columns."""

from itertools import combinations, product
from math import comb

import numpy as np

from breakeven.trees.ensemble import LEAF


def subsets(n_columns):
    return list(product((False, True), repeat=n_columns))


def shapley_values(game):
    """`game` maps each tuple of known columns to [row, output]. Returns [row, column, output]."""
    n = len(next(iter(game)))
    return np.stack([_weighted_difference(game, n, [i]) for i in range(n)], axis=1)


def interaction_values(game):
    values = shapley_values(game)
    n_rows, n, n_outputs = values.shape
    out = np.zeros((n_rows, n, n, n_outputs))
    for i, j in combinations(range(n), 2):
        out[:, i, j] = out[:, j, i] = _weighted_difference(game, n, [i, j]) / 2
    out[:, range(n), range(n)] = values - out.sum(axis=2)
    return out


def _weighted_difference(game, n, columns):
    total, n_others = 0, n - len(columns)
    for known, worth in game.items():
        n_known = sum(known[i] for i in columns)
        sign = (-1) ** (len(columns) - n_known)
        total = total + sign * worth / (n_others + 1) / comb(n_others, sum(known) - n_known)
    return total


def interventional_game(predict, X, background):
    """This treats the model as a black box."""
    game = {}
    for known in subsets(X.shape[1]):
        mixed = np.where(known, X[:, None], background).reshape(-1, X.shape[1])
        game[known] = predict(mixed).reshape(len(X), len(background), -1).mean(axis=1)
    return game


def path_dependent_game(model, X, covers):
    """Sum the trees' conditional expectations. `covers` has each leaf's, by node."""
    trees = model._ensemble
    is_left = _sides(trees, X)

    def expect(root, node, known):
        if trees.columns[node] == LEAF:
            return _leaf_vector(trees, trees.links[node]), covers[node]
        child = root + trees.links[node]
        (left, n_left), (right, n_right) = (expect(root, child + i, known) for i in (0, 1))
        chance = (
            is_left[node][:, None] if known[trees.columns[node]] else n_left / (n_left + n_right)
        )
        return chance * left + (1 - chance) * right, n_left + n_right

    start = np.tile(trees.baseline, (len(X), 1))
    return {
        known: sum((expect(root, root, known)[0] for root in trees.roots[:-1]), start)
        for known in subsets(X.shape[1])
    }


def _leaf_vector(trees, entry):
    entries = slice(entry, entry + trees.is_last[entry:].argmax() + 1)
    return np.bincount(trees.outputs[entries], trees.values[entries], len(trees.baseline))


def _sides(trees, X):
    sides = {}
    for node in np.flatnonzero(trees.columns != LEAF):
        column, start = trees.columns[node], trees.set_starts[node]
        values, is_known = X[:, column], ~np.isnan(X[:, column])
        is_left = values <= trees.thresholds[node]
        if start >= 0:
            labels = trees.categories[column]
            bits = np.unpackbits(trees.set_words[start:].view(np.uint8), bitorder="little")
            is_left, is_known = (
                np.isin(values, labels[bits[: len(labels)] > 0]),
                np.isin(values, labels),
            )
        sides[node] = np.where(is_known, is_left, trees.missing_left[node])
    return sides
