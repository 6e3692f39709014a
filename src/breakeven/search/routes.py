"""Which candidates can share a batch, and the ordinary route for the rest."""

from collections import defaultdict
from collections.abc import Hashable
from numbers import Number
from typing import Any

from sklearn import get_config
from sklearn.base import clone
from sklearn.model_selection._validation import _fit_and_score
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from breakeven.base.estimator import Estimator
from breakeven.planner.report import Report
from breakeven.search.batch import Batch, last_step, with_settings
from breakeven.search.grading import Cell, Grader
from breakeven.search.ledger import Ledger


class Here:
    """A search's fits, in this process."""

    def __init__(self, grader: Grader, ledger: Ledger) -> None:
        self._grader, self._ledger = grader, ledger

    def close(self) -> None:
        pass

    def evaluate(self) -> None:
        evaluate(self._grader, self._ledger)

    def finish(self, best: Any) -> tuple[Any, Report]:
        """Fit `best` on all rows, unless it is None."""
        grader, ledger, params = self._grader, self._ledger, self._grader.routed.estimator.fit
        if best is not None:
            with ledger.phase("refit"):
                best.fit(grader.X, *([] if grader.y is None else [grader.y]), **params)
            ledger.count("refit", best)
        return best, ledger.report()


def evaluate(grader: Grader, ledger: Ledger) -> None:
    groups: dict[Hashable, dict[int, Any]] = defaultdict(dict)
    for number in dict.fromkeys(cell.candidate for cell in grader.wanted):
        settings = grader.candidates[number]
        model = with_settings(grader.search.estimator, settings)
        groups[_batch_key(model, settings, grader)][number] = model
    others = groups.pop(None, None)
    for models in groups.values():
        Batch(grader, ledger, models).run()
    if others:
        with ledger.phase("other fits"):
            _fit_one_by_one(grader, [cell for cell in grader.wanted if cell.candidate in others])


def _batch_key(model: Any, settings: dict[str, Any], grader: Grader) -> tuple[Any, ...] | None:
    """Equal for candidates that differ only in their last step's settings."""
    last, params = last_step(model), grader.routed.estimator.fit
    # A subclass may fit in its own way.
    if not (isinstance(last, Estimator) and type(last).__module__.startswith("breakeven.")):
        return None
    if not (_is_valid(last) and last._can_sweep):
        return None
    is_pairwise = get_tags(last).input_tags.pairwise
    if last is model:
        return (type(last), last.device, is_pairwise) if set(params) <= {"sample_weight"} else None
    name = model.steps[-1][0]
    last_params = {key for key in params if key.startswith(f"{name}__") or "__" not in key}
    is_routed = get_config()["enable_metadata_routing"] and (params or grader.routed.scorer.score)
    if is_pairwise or get_tags(model).input_tags.pairwise or is_routed:
        return None
    if last_params - {f"{name}__sample_weight"}:
        return None
    earlier = frozenset(
        (key, type(value), value if isinstance(value, Number | str) else id(value))
        for key, value in settings.items()
        if key.partition("__")[0] != name
    )
    return type(last), last.device, earlier


def _is_valid(model: Estimator) -> bool:
    """If not, the ordinary route reports it for each split."""
    try:
        model._validate_params()
    except ValueError:
        return False
    return True


def _fit_one_by_one(grader: Grader, cells: list[Cell]) -> None:
    search = grader.search
    parallel = Parallel(search.n_jobs, pre_dispatch=search.pre_dispatch, return_as="generator")
    outcomes = parallel(
        delayed(_fit_and_score)(
            clone(search.estimator),
            grader.X,
            grader.y,
            scorer=grader.scorer,
            train=grader.splits[split][0],
            test=grader.splits[split][1],
            verbose=search.verbose,
            parameters=grader.candidates[candidate],
            fit_params=grader.routed.estimator.fit,
            score_params=grader.routed.scorer.score,
            return_train_score=search.return_train_score,
            return_times=True,
            split_progress=(split, len(grader.splits)),
            candidate_progress=(candidate, len(grader.candidates)),
            error_score=search.error_score,
        )
        for candidate, split in cells
    )
    for cell, outcome in zip(cells, outcomes, strict=True):
        grader.record(cell, outcome)
