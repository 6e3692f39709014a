"""What pickles and model files hold: NumPy arrays and built-in types, under a format's number."""

from dataclasses import asdict
from typing import Any

from sklearn.base import BaseEstimator

from breakeven.planner.report import Report

STATE_FORMAT = 1


def check_format(found: int) -> None:
    if found > STATE_FORMAT:
        raise ValueError(
            f"This model was saved in format {found} by a newer breakeven, and this one reads "
            f"formats up to {STATE_FORMAT}. Upgrade breakeven."
        )


class Stored(BaseEstimator):
    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = dict(super().__getstate__(), _state_format=STATE_FORMAT)
        if "report_" in state:
            state["report_"] = asdict(state["report_"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_format(state.pop("_state_format"))
        if "report_" in state:
            state["report_"] = Report(**state["report_"])
        super().__setstate__(state)
