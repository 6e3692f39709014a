"""`save` and `load`: the public way to write and read a model file."""

import os
import zipfile
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator

from breakeven.storage import archive
from breakeven.storage.serialization import ValueEncoder, decode
from breakeven.utils.class_names import BOOSTERS, find_class, stable_name


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to one file of JSON and arrays, which every later release can load.

    The write is atomic: if it fails, any earlier file at `path` is left as it was.

    Parameters
    ----------
    model : estimator or Booster
        Any breakeven estimator, a LightGBM or XGBoost `Booster`, or a `Pipeline` of our estimators
        and scikit-learn's common transformers. A part that holds code, such as a callable kernel
        or scorer, raises a TypeError that names it.
    path : str or path
    """
    if not _is_model(model := _as_ours(model)):
        raise TypeError(f"save takes an estimator and then a path; got {type(model).__name__}.")
    encoder = ValueEncoder()
    try:
        archive.write(Path(path), encoder.encode(model, type(model).__name__), encoder.arrays)
    except OSError as error:  # The original error names the temporary file.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Loading checks the whole file, and runs no code from it.

    Raises
    ------
    ValueError
        If the file is cut short, damaged, too large for memory, or from a newer release.
    """
    with Path(path).open("rb") as file:
        try:
            model = decode(*archive.read(file))
        except MemoryError:
            raise
        except Exception as error:  # Whatever a malformed part raises, the file is the cause.
            has_message = type(error) in (ValueError, zipfile.BadZipFile)
            cause = str(error) if has_message else f"It is damaged ({error!r})."
            raise ValueError(f"Cannot load {path}: {cause[:400]}") from error
    if not _is_model(model):
        raise ValueError(f"Cannot load {path}: It holds no model.")
    return model


def _is_model(model: Any) -> bool:
    return isinstance(model, BaseEstimator) or stable_name(type(model)) in BOOSTERS


def _as_ours(model: Any) -> Any:
    """Convert LightGBM's or XGBoost's own Booster, through its library's format."""
    library = type(model).__module__.partition(".")[0]
    if (name := f"{library}.{type(model).__name__}") not in BOOSTERS:
        return model
    if library == "xgboost":
        return find_class(name)(model_file=model.save_raw())
    booster = find_class(name)(model_str=model.model_to_string(num_iteration=-1))
    booster.best_iteration = model.best_iteration
    return booster
