"""The state that pickles and model files hold: NumPy arrays and built-in types, with a version."""

from dataclasses import asdict
from typing import Any, Self

from breakeven.base.migrations import FORMAT_KEY, STATE_FORMAT, State, migrate
from breakeven.compat.sklearn import BaseEstimator
from breakeven.planner.report import Report
from breakeven.utils.pickling import pickled_by_stable_name


class VersionedState(BaseEstimator):
    """An estimator that stores its state under a format number, and upgrades older states.

    A subclass that holds objects of its own turns them into plain values in `__getstate__`, and
    rebuilds them in `_restore_objects`.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        pickled_by_stable_name(cls)

    def _store_parameters(self, arguments: State) -> None:
        """Store the constructor's arguments, which `__init__` passes as `locals()`."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def _without_code(self) -> Self:
        """The model as a file holds it. It may leave out functions that only a fit needs."""
        return self

    def __getstate__(self) -> State:
        state: State = dict(super().__getstate__()) | {FORMAT_KEY: STATE_FORMAT}
        if "report_" in state:
            state["report_"] = asdict(state["report_"])
        return state

    def __setstate__(self, state: State) -> None:
        state = migrate(type(self), state)
        del state[FORMAT_KEY]
        self._restore_objects(state)
        super().__setstate__(state)

    def _restore_objects(self, state: State) -> None:
        """Rebuild, within a migrated state, the objects that `__getstate__` made plain."""
        if "report_" in state:
            state["report_"] = Report(**state["report_"])
