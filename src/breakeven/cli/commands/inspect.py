"""The `breakeven inspect` command."""

import math
from contextlib import suppress

from breakeven.cli import options
from breakeven.cli.summary import final_estimator, show_features, show_model, show_scores, summarize
from breakeven.cli.terminal import reword, show_json, show_table
from breakeven.execution.explain import explain
from breakeven.storage.files import load
from breakeven.utils.config import config
from breakeven.utils.units import format_seconds

_ESTIMATE_ROWS = 1_000_000


def inspect(
    model: options.ModelFile, device: options.Device = "auto", as_json: options.Json = False
) -> None:
    """Describe a saved model and estimate its prediction speed.

    \b
    Example:
      breakeven inspect loans.be
    """
    fitted = load(model)
    summary, estimator = summarize(fitted), final_estimator(fitted)
    # The planner cannot estimate scikit-learn's own steps, such as a scaler.
    with config(device=device), suppress(TypeError, AttributeError):
        method = "predict" if hasattr(estimator, "predict") else "transform"
        plan = explain(estimator, (_ESTIMATE_ROWS, estimator.n_features_in_), method=method)
        seconds = {name: time for name, time in plan.seconds.items() if math.isfinite(time)}
        summary["estimate"] = {"rows": _ESTIMATE_ROWS, "device": plan.device, "seconds": seconds}
    if as_json:
        show_json(summary)
        return
    show_model(summary)
    show_scores("On rows held out from a fit with the same parameters", summary)
    show_features(summary, max_features=100)
    if "estimate" in summary:
        rows = [[name, format_seconds(time)] for name, time in seconds.items()]
        show_table(f"Estimated for {_ESTIMATE_ROWS:,} rows, which would run on {plan.device}", rows)
    if "device" in summary:
        print(reword(f"It was fitted on {summary['device']}: {summary['reason']}"))
