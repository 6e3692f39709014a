"""What pickles and model files hold: NumPy arrays and built-in types, under a format's number."""

from dataclasses import asdict

from sklearn.base import BaseEstimator

from breakeven.base.migrations import FORMAT_KEY, STATE_FORMAT, State, migrated
from breakeven.planner.report import Report


class VersionedState(BaseEstimator):
    def __getstate__(self) -> State:
        state: State = dict(super().__getstate__()) | {FORMAT_KEY: STATE_FORMAT}
        if "report_" in state:
            state["report_"] = asdict(state["report_"])
        return state

    def __setstate__(self, state: State) -> None:
        state = migrated(type(self), state)
        del state[FORMAT_KEY]
        self._restore_objects(state)
        super().__setstate__(state)

    def _restore_objects(self, state: State) -> None:
        """In a migrated state, rebuild the objects that `__getstate__` made plain."""
        if "report_" in state:
            state["report_"] = Report(**state["report_"])
