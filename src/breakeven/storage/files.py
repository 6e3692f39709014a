"""`save` and `load`."""

import os
import zipfile
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator

from breakeven.storage import archive
from breakeven.storage.values import Encoder, decode


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to one file of JSON and arrays, which every later release can load.

    The file appears whole or not at all.

    Parameters
    ----------
    model : estimator
        Any of breakeven's, or a `Pipeline` of them and scikit-learn's scalers. What holds code,
        such as a callable kernel or scorer, is refused by name.
    path : str or path
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save takes an estimator and then a path; got {type(model).__name__}.")
    encode = Encoder()
    try:
        archive.write(Path(path), encode(model, type(model).__name__), encode.arrays)
    except OSError as error:  # It would name the draft.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def load(path: str | os.PathLike[str]) -> Any:
    """The model in a file from `save`. No code in the file is run, and all of it is checked.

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
            is_worded = type(error) in (ValueError, zipfile.BadZipFile)
            cause = str(error) if is_worded else f"It is damaged ({error!r})."
            raise ValueError(f"Cannot load {path}: {cause[:400]}") from error
    if not isinstance(model, BaseEstimator):
        raise ValueError(f"Cannot load {path}: It holds no model.")
    return model
