"""Made-up data of ordinary difficulty: a few hidden factors under noise."""

import numpy as np

from breakeven.cpu.team import Member, run_team, team_size
from breakeven.utils.arrays import DType, HostArray, slices

_N_FACTORS, _PIECE_CELLS = 8, 1 << 18


def made_up(
    n_rows: int, n_columns: int, n_classes: int, dtype: DType
) -> tuple[HostArray, HostArray]:
    """With no classes, y is a number."""
    rng = np.random.default_rng(n_columns)
    strengths = 0.6 * 0.8 ** np.arange(_N_FACTORS)[:, None]
    loadings = (strengths * rng.standard_normal((_N_FACTORS, n_columns))).astype(np.float32)
    effects = rng.standard_normal((_N_FACTORS, n_classes or 1), np.float32)
    X, y = np.empty((n_rows, n_columns), dtype), np.empty(n_rows, int if n_classes else float)
    pieces = list(slices(n_rows, _PIECE_CELLS // n_columns))

    def fill(member: Member) -> None:
        for rows in pieces[member.rank :: member.size]:
            draw, count = np.random.default_rng(rows.start).standard_normal, rows.stop - rows.start
            factors = draw((count, _N_FACTORS), np.float32)
            X[rows] = np.einsum("ij,jk", factors, loadings) + draw((count, n_columns), "f4") / 2
            terms = np.sin(1.5 * factors) + factors * (factors[:, ::-1] > 0)
            scores = np.einsum("ij,jk", terms, effects) + draw((count, n_classes or 1), "f4") / 2
            y[rows] = scores.argmax(axis=1) if n_classes else scores[:, 0]

    run_team(team_size(len(pieces), 1), fill)
    if n_classes:  # So that every fold has every class.
        y[: 10 * n_classes] = np.arange(min(10 * n_classes, n_rows)) % n_classes
    return X, y
