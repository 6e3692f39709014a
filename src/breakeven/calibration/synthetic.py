"""Synthetic data of ordinary difficulty: a few latent factors plus noise."""

import numpy as np

from breakeven.cpu.team import Member, run_team, team_size
from breakeven.utils.arrays import DType, HostArray, slices

_N_FACTORS, _CHUNK_CELLS = 8, 1 << 18


def make_dataset(
    n_rows: int, n_columns: int, n_classes: int, dtype: DType
) -> tuple[HostArray, HostArray]:
    """Draw X and y. With `n_classes=0`, y is a regression target.

    X is linear in the factors, and y is not. Each chunk of rows has its own seed, so the data does
    not depend on the number of threads.
    """
    rng = np.random.default_rng(n_columns)
    scales = 0.6 * 0.8 ** np.arange(_N_FACTORS)[:, None]
    loadings = (scales * rng.standard_normal((_N_FACTORS, n_columns))).astype(np.float32)
    effects = rng.standard_normal((_N_FACTORS, n_classes or 1), np.float32)
    X, y = np.empty((n_rows, n_columns), dtype), np.empty(n_rows, int if n_classes else float)
    chunks = list(slices(n_rows, _CHUNK_CELLS // n_columns))

    def fill(member: Member) -> None:
        for rows in chunks[member.rank :: member.size]:
            normal, size = np.random.default_rng(rows.start).standard_normal, rows.stop - rows.start
            factors = normal((size, _N_FACTORS), np.float32)
            X[rows] = np.einsum("ij,jk", factors, loadings) + normal((size, n_columns), "f4") / 2
            terms = np.sin(1.5 * factors) + factors * (factors[:, ::-1] > 0)
            scores = np.einsum("ij,jk", terms, effects) + normal((size, n_classes or 1), "f4") / 2
            y[rows] = scores.argmax(axis=1) if n_classes else scores[:, 0]

    run_team(team_size(len(chunks), 1), fill)
    if n_classes:  # Give each class ten rows, so that every fold of a search has every class.
        y[: 10 * n_classes] = np.arange(min(10 * n_classes, n_rows)) % n_classes
    return X, y
