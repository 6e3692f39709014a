"""XGBoost's `cv`, which grows all its folds side by side on one device."""

import importlib.util
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import sklearn

from breakeven.translation.parameters import as_list
from breakeven.translation.spec import Outlook
from breakeven.translation.training import grow_together
from breakeven.xgboost.booster import Booster
from breakeven.xgboost.dmatrix import DMatrix
from breakeven.xgboost.parameters import by_main_name
from breakeven.xgboost.training import Script


class CVPack(NamedTuple):
    """One fold."""

    dtrain: DMatrix
    dtest: DMatrix
    bst: Booster


class PackedBooster:
    """The model that callbacks get in `cv`. A change applies to all of `cvfolds`."""

    def __init__(self, cvfolds: list[CVPack]) -> None:
        self.cvfolds = cvfolds

    def set_attr(self, **kwargs: Any) -> None:
        for fold in self.cvfolds:
            fold.bst.set_attr(**kwargs)

    def set_param(self, params: Any, value: Any = None) -> None:
        for fold in self.cvfolds:
            fold.bst.set_param(params, value)

    def __getattr__(self, name: str) -> Any:
        """Read what all folds have in common, such as `best_iteration`."""
        if name not in ("attr", "best_iteration", "best_score", "num_boosted_rounds"):
            raise AttributeError(name)
        return getattr(self.cvfolds[0].bst, name)


def cv(
    params: Any,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: Any = (),
    obj: Callable[..., Any] | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Callable[..., Any] | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[Any] | None = None,
    shuffle: bool = True,
    custom_metric: Callable[..., Any] | None = None,
) -> Any:
    """Cross-validate, on the same folds as XGBoost does. The other arguments are `train`'s.

    Parameters
    ----------
    folds : splitter or list of (train, test), optional
        Without it there are `nfold` folds, made with `stratified`, `shuffle` and `seed`. Each
        query stays whole.
    metrics : str or list of str, optional
        These replace the metrics in `params`.
    fpreproc : callable, optional
        It takes and returns each fold's training matrix, test matrix and parameters.

    Returns
    -------
    pandas.DataFrame, or without pandas or `as_pandas` a dict
        Columns such as "test-auc-mean" and "train-auc-std" have a value for each round, up to the
        best if training stopped early.
    """
    script = Script(callbacks, verbose_eval, show_stdv, early_stopping_rounds, maximize)
    splits, packs = list(_split(dtrain, folds, nfold, stratified, shuffle, seed)), []
    for train, test in splits:
        given = dict(params) if isinstance(params, dict) else by_main_name(params)
        parts = dtrain.slice(train, True), dtrain.slice(test, True), given
        training, held_out, own = fpreproc(*parts) if fpreproc else parts
        booster = Booster(
            own | ({"eval_metric": as_list(metrics)} if metrics else {}), [training, held_out]
        )
        booster._outlook = Outlook(num_boost_round, (0, 1), script.patience, len(splits))
        packs.append(CVPack(training, held_out, booster))

    def run_round(model: PackedBooster, number: int) -> Iterator[tuple[str, str, Any]]:
        if obj is None:
            sessions = [pack.bst._started(pack.dtrain, is_custom=False) for pack in packs]
            grow_together(sessions, [pack.bst._resolved["learning_rate"] for pack in packs])
        by_fold = []
        for training, held_out, booster in packs:
            booster.update(training, number, obj)
            evals = (training, "train"), (held_out, "test")
            by_fold.append(booster._evaluate(evals, custom_metric, obj is not None))
        for results in zip(*by_fold, strict=True):
            values = [value for *_, value in results]
            yield results[0][0], results[0][1], (float(np.mean(values)), float(np.std(values)))

    model = script.run(PackedBooster(packs), num_boost_round, run_round)
    for pack in packs:
        pack.bst.reset()
    best = model.attr("best_iteration") if script.was_stopped else None
    table = {
        f"{dataset}-{metric}-{statistic}": [
            pair[i] for pair in pairs[: None if best is None else int(best) + 1]
        ]
        for dataset, by_metric in script.history.items()
        for metric, pairs in by_metric.items()
        for i, statistic in enumerate(("mean", "std"))
    }
    if as_pandas and importlib.util.find_spec("pandas"):
        import pandas as pd

        return pd.DataFrame(table)
    return table


def _split(
    data: DMatrix, folds: Any, n_folds: int, stratified: bool, shuffle: bool, seed: int
) -> Iterator[tuple[Any, Any]]:
    if folds is None and stratified:
        folds = sklearn.model_selection.StratifiedKFold(n_folds, shuffle=True, random_state=seed)
    if folds is not None:
        yield from (
            folds.split(X=data.get_label(), y=data.get_label())
            if hasattr(folds, "split")
            else folds
        )
        return
    # Without groups, each row is a query of its own.
    sizes = data.get_group() if len(data.get_group()) else np.ones(data.num_row(), int)
    order = (
        np.random.RandomState(seed).permutation(len(sizes)) if shuffle else np.arange(len(sizes))
    )
    for queries in np.array_split(order, n_folds):
        is_test = np.isin(np.arange(len(sizes)), queries).repeat(sizes)
        yield np.flatnonzero(~is_test), np.flatnonzero(is_test)
