"""`breakeven inspect`."""

from contextlib import suppress

from breakeven.cli import options, summary
from breakeven.cli.terminal import in_options, show, show_json
from breakeven.execution.explain import explain
from breakeven.storage.files import load
from breakeven.utils.config import config
from breakeven.utils.units import format_seconds

_ESTIMATED_ROWS, _MOST_FEATURES_SHOWN = 1_000_000, 100


def inspect(
    model: options.ModelFile, device: options.Device = "auto", as_json: options.Json = False
) -> None:
    """Describe a saved model, and estimate how fast it would predict here.

    \b
    Example:
      breakeven inspect loans.be
    """
    fitted = load(model)
    facts, inner = summary.facts(fitted), summary.innermost(fitted)
    with config(device=device), suppress(TypeError, AttributeError):  # Scalers have no plan.
        method = "predict" if hasattr(inner, "predict") else "transform"
        plan = explain(inner, (_ESTIMATED_ROWS, inner.n_features_in_), method=method)
        seconds = {name: own for name, own in plan.seconds.items() if own < float("inf")}
        facts["estimate"] = {"rows": _ESTIMATED_ROWS, "device": plan.device, "seconds": seconds}
    if as_json:
        show_json(facts)
        return
    summary.show_model(facts)
    summary.show_scores("On rows held out from a fit with the same parameters", facts)
    summary.show_features(facts, _MOST_FEATURES_SHOWN)
    if estimate := facts.get("estimate"):
        rows = [[name, format_seconds(own)] for name, own in estimate["seconds"].items()]
        show(f"Estimated for {_ESTIMATED_ROWS:,} rows, which would run on {plan.device}", rows)
    if "device" in facts:
        print(in_options(f"It was fitted on {facts['device']}: {facts['reason']}"))
