"""`import_model`: which library a model is from, and the estimator that it becomes."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from json import JSONDecodeError
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from breakeven.interop.importers import lightgbm, scikit_learn, xgboost
from breakeven.interop.importers.conversion import convert
from breakeven.interop.importers.model import Imported, ImportedClassifier, ImportedRegressor
from breakeven.interop.importers.origin import Origin
from breakeven.trees.export import treelite
from breakeven.trees.soundness import check_ensemble
from breakeven.utils.config import check_device

Model = TypeVar("Model", bound=Imported)


def import_model(
    model: Any, *, device: str = "auto", category_columns: Sequence[int | str] | None = None
) -> Imported:
    """Another library's fitted trees, as an estimator that predicts on the GPU or the CPU.

    It needs the `interop` extra. A model that would predict otherwise here is refused by name.

    Parameters
    ----------
    model : path or fitted model
        A LightGBM or XGBoost booster, estimator or model file. Or one of scikit-learn's random
        forests, extra trees or gradient boosters.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    category_columns : list of str or int, optional
        For LightGBM, the columns that had the dtype "category", where the model does not say.
    """
    check_device(device)
    read = _from_file if isinstance(model, str | os.PathLike) else _from_object
    with treelite_errors():
        origin = read(model, category_columns)
    if category_columns is not None and origin.library != lightgbm.LIBRARY:
        raise ValueError(f"category_columns is for LightGBM, and this is {origin.library}'s model.")
    if not (classes := origin.classes):
        return fill(ImportedRegressor(device=device), origin)
    classifier = ImportedClassifier(device=device)
    classifier.classes_ = list(map(np.array, classes)) if classes[1:] else np.array(classes[0])
    return fill(classifier, origin)


@contextmanager
def treelite_errors() -> Iterator[None]:
    refusal = treelite().TreeliteError
    try:
        yield
    except refusal as error:
        cause = re.sub(r"^\[[\d:]+\] \S+: ", "", str(error).splitlines()[0])
        raise ValueError(f"Treelite cannot read this model: {cause}") from error


def fill(estimator: Model, origin: Origin) -> Model:
    trees, link, estimator._frame_kinds = convert(origin)
    estimator.n_features_in_ = origin.model.num_feature
    check_ensemble(trees, estimator.n_features_in_)
    if origin.names is not None:
        estimator.feature_names_in_ = np.array(origin.names, object)
    return estimator._hold(trees, link, origin.library, origin.absent_is_missing)


def _from_object(model: Any, category_columns: Sequence[int | str] | None) -> Origin:
    lineage = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(model).__mro__}
    if lineage & {("lightgbm", "Booster"), ("lightgbm", "LGBMModel")}:
        return lightgbm.from_object(model, category_columns)
    if lineage & {("xgboost", "Booster"), ("xgboost", "XGBModel")}:
        return xgboost.from_object(model)
    if lineage & {("sklearn", name) for name in scikit_learn.CLASS_NAMES}:
        return scikit_learn.from_object(model)
    if any(library == "breakeven" for library, _ in lineage):
        raise TypeError(f"This {type(model).__name__} is breakeven's own, and needs no import.")
    raise TypeError(
        "import_model takes LightGBM's and XGBoost's models, and scikit-learn's random forests, "
        f"extra trees and gradient boosters; got {type(model).__module__}.{type(model).__name__}."
    )


def _from_file(
    path: str | os.PathLike[str], category_columns: Sequence[int | str] | None
) -> Origin:
    content = Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        if content.startswith(b"tree"):
            return lightgbm.from_text(Path(path).read_text("utf-8-sig"), category_columns)
        if re.match(rb'\s*\{\s*"', content):
            return xgboost.from_json(content)
        if content.startswith(b"{"):
            return xgboost.from_binary(content)
    except (KeyError, UnicodeError, JSONDecodeError) as error:
        message = f"{path} is damaged, or was not written by save_model ({error!r})."
        raise ValueError(message) from error
    raise ValueError(
        f"{path} is neither LightGBM's text nor XGBoost's JSON or UBJSON. For a pickle, pass the "
        "model in it; for a file from breakeven.save, use breakeven.load."
    )
