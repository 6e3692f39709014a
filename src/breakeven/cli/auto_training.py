"""`breakeven train --model auto`, which scores on folds and needs no second fit."""

import re
from enum import StrEnum
from typing import Any

from breakeven.auto.automl.estimators import AutoClassifier, AutoRegressor
from breakeven.auto.examples import ColumnRoles
from breakeven.auto.families import ModelFamily, set_checked_params
from breakeven.auto.metrics import Metric
from breakeven.auto.model import TableModel
from breakeven.auto.scoring import choose_metric
from breakeven.auto.splits import OrderedSplitter
from breakeven.cli.training import TrainingRun

_SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600}
_SETTABLE = "cv", "use_svms", "random_state"  # The other parameters have options of their own.


class Effort(StrEnum):
    """The values of the `--effort` option."""

    fast = "fast"
    best = "best"


def auto_parameters(
    given: dict[str, Any], effort: Effort | None, limit: str | None
) -> dict[str, Any]:
    """Check the options, and return them as an automatic model's parameters."""
    if name := min(given.keys() - _SETTABLE, default=None):
        raise ValueError(f"With --model auto, --set takes {', '.join(_SETTABLE)}, and not {name}.")
    seconds = None if limit is None else _parse_seconds(limit)
    return given | {"effort": str(effort or Effort.fast), "time_limit": seconds}


def fit_auto(
    run: TrainingRun, roles: ColumnRoles, parameters: dict[str, Any], metric: Metric | None
) -> TableModel:
    """Read the file, fit an automatic model and save it. Reading counts towards its time limit."""
    examples, splitter = run.read_examples(roles, ModelFamily.boosting)
    model = AutoClassifier() if examples.is_classification else AutoRegressor()
    name = choose_metric(examples, metric).name if metric else None
    set_checked_params(model, parameters | {"metric": name})
    ordered = splitter if isinstance(splitter, OrderedSplitter) else None
    with run.time_step("fit and blend"):
        model._fit_encoded(examples, None, ordered, run.started)
    run.save(model)
    return model


def _parse_seconds(text: str) -> float:
    match = re.fullmatch(r"(\d*\.?\d+) ?([smh]?)", text)
    if not (match and float(match[1])):
        raise ValueError(f"--time-limit takes a time such as 30s, 5m or 1h; got {text!r}.")
    return float(match[1]) * _SECONDS_PER_UNIT[match[2]]
