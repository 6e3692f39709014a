"""`import_model`: finds which library a model is from, and builds an estimator from its trees."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from breakeven.interop.importers import lightgbm, scikit_learn, xgboost
from breakeven.interop.importers.estimators import ImportedClassifier, ImportedRegressor
from breakeven.interop.importers.parsed_model import ParsedModel, damage_errors
from breakeven.utils.config import check_device


def import_model(
    model: Any, *, device: str = "auto", category_columns: Sequence[int | str] | None = None
) -> ImportedClassifier | ImportedRegressor:
    """Turn another library's fitted trees into an estimator that predicts on the GPU or the CPU.

    A model that would predict differently here is refused, with the reason. scikit-learn's models
    need the `interop` extra.

    Parameters
    ----------
    model : path or fitted model
        A LightGBM or XGBoost booster, estimator or model file, or one of scikit-learn's random
        forests, extra trees or gradient boosters.
    device : {"auto", "cpu", "cuda", "cuda:N", "cuda:0,1", "cuda:all"}, default="auto"
    category_columns : list of str or int, optional
        The columns that had the dtype "category", for a LightGBM model that does not record them.
    """
    check_device(device)
    parse = _parse_file if isinstance(model, str | os.PathLike) else _parse_object
    parsed = parse(model, category_columns)
    if category_columns is not None and parsed.library != lightgbm.LIBRARY:
        raise ValueError(f"category_columns is for LightGBM, and this is {parsed.library}'s model.")
    if not (classes := parsed.classes):
        return ImportedRegressor(device=device)._load_trees(parsed)
    classifier = ImportedClassifier(device=device)
    classifier.classes_ = list(map(np.array, classes)) if len(classes) > 1 else np.array(classes[0])
    return classifier._load_trees(parsed)


def _parse_object(model: Any, category_columns: Sequence[int | str] | None) -> ParsedModel:
    # Classes are matched by name, so that no library has to be installed or imported.
    bases = {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(model).__mro__}
    if bases & {("lightgbm", "Booster"), ("lightgbm", "LGBMModel")}:
        return lightgbm.from_object(model, category_columns)
    if bases & {("xgboost", "Booster"), ("xgboost", "XGBModel")}:
        return xgboost.from_object(model)
    if bases & {("sklearn", name) for name in scikit_learn.CLASS_NAMES}:
        return scikit_learn.from_object(model)
    if any(library == "breakeven" for library, _ in bases):
        raise TypeError(f"This {type(model).__name__} is breakeven's own, and needs no import.")
    raise TypeError(
        "import_model takes LightGBM's and XGBoost's models, and scikit-learn's random forests, "
        f"extra trees and gradient boosters; got {type(model).__module__}.{type(model).__name__}."
    )


def _parse_file(
    path: str | os.PathLike[str], category_columns: Sequence[int | str] | None
) -> ParsedModel:
    content = Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf")  # UTF-8's byte order mark
    if content.startswith(b"tree"):
        with damage_errors(lightgbm.LIBRARY):
            text = content.decode()
        return lightgbm.from_text(text, category_columns)
    if content.lstrip().startswith(b"{"):
        return xgboost.from_bytes(content)
    raise ValueError(
        f"{path} is neither LightGBM's text nor XGBoost's JSON or UBJSON. For a pickle, pass the "
        "model in it; for a file from breakeven.save, use breakeven.load."
    )
