"""The plot of a plan: each device's predicted time against the number of rows."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from breakeven.planner.plan import Plan

_STYLES = {"cpu": "C0-", "cuda": "C1-", "cuda, once started": "C1--"}
# The plot extends by this factor beyond the smallest and the largest marked number of rows.
_MARGIN = 30


def draw_curves(plan: "Plan", axes: Any) -> Any:
    """Draw on `axes`, or on a new figure if that is None. Matplotlib is imported only here."""
    if axes is None:
        try:
            import matplotlib.pyplot as plt
        except ImportError as error:
            raise ImportError("Plots need Matplotlib. Install breakeven's `plot` extra.") from error
        axes = plt.subplots(layout="constrained")[1]
    from matplotlib.ticker import EngFormatter

    break_evens = {n for n in (plan.break_even_rows, plan.warm_break_even_rows) if n and n > 1}
    marked, rows = {plan._n_rows, *break_evens}, np.array(plan._curves.rows)
    is_shown = (min(marked) / _MARGIN <= rows) & (rows <= max(marked) * _MARGIN)
    for name, seconds in plan._curves.seconds.items():
        label = name.replace("cuda", str(plan.gpu)).replace("cpu", "CPU")
        axes.loglog(rows[is_shown], np.array(seconds)[is_shown], _STYLES[name], label=label)
    for n_rows in sorted(break_evens):
        axes.axvline(n_rows, color="C1", linewidth=0.5, label=f"break-even: {n_rows:,} rows")
    axes.axvline(plan._n_rows, color="grey", linestyle=":", label=f"X: {plan._n_rows:,} rows")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter("{x:g}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_formatter("")
    basis = "calibrated" if plan.is_calibrated else "estimate"
    axes.set(xlabel="rows", ylabel=f"predicted seconds ({basis})")
    axes.legend()
    return axes
