"""A fitted SVM as scikit-learn's estimator, and in LIBSVM's model format."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

from breakeven.base.export import as_sklearn_estimator, sklearn_class_of
from breakeven.svm.kernel_functions import KernelType
from breakeven.utils.arrays import HostArray

_LIBSVM_KERNEL_NAMES = "linear", "polynomial", "rbf", "sigmoid"  # by `KernelType`


def to_sklearn(model: Any) -> Any:
    from breakeven.compat import sklearn_svm  # Importing `sklearn.svm` is slow.

    changes = {}
    if model._svm_type.is_classifier:  # An explicit False would draw a deprecation warning.
        changes["probability"] = model.probA_.size > 0 or "deprecated"
    cls = sklearn_class_of(model, sklearn_svm.original_classes)
    exported = as_sklearn_estimator(model, cls, **changes)
    function, rows = model._model.decision_function, getattr(model, "_training_rows", None)
    sklearn_svm.set_libsvm_state(
        exported, function.kernel.gamma, function.coefficients, function.intercepts, rows
    )
    return exported


def to_libsvm_text(model: Any) -> str:
    if callable(model.kernel):
        raise ValueError("LIBSVM cannot hold a callable kernel. Fit with kernel='precomputed'.")
    function, is_classifier = model._model.decision_function, model._svm_type.is_classifier
    kernel_type, degree, gamma, coef0 = function.kernel
    kernel_name = "precomputed" if model._is_precomputed else _LIBSVM_KERNEL_NAMES[kernel_type]
    # A field without values is left out.
    fields = {
        "svm_type": [model._svm_type.name.lower()],
        "kernel_type": [kernel_name],
        "degree": [degree] * (kernel_type == KernelType.POLY),
        "gamma": [gamma] * (kernel_type != KernelType.LINEAR),
        "coef0": [coef0] * (kernel_type in (KernelType.POLY, KernelType.SIGMOID)),
        "nr_class": [len(model.classes_) if is_classifier else 2],
        "total_sv": [len(model.support_)],
        "rho": (-function.intercepts).tolist(),
    }
    if is_classifier:
        fields["label"], fields["nr_sv"] = _int_labels(model.classes_), model.n_support_.tolist()
        fields["probA"], fields["probB"] = model.probA_.tolist(), model.probB_.tolist()
    header = [[name, *values] for name, values in fields.items() if values]
    rows = zip(function.coefficients.T.tolist(), _format_vectors(model), strict=True)
    lines = [*header, ["SV"], *(coefficients + entries for coefficients, entries in rows)]
    return "".join(" ".join(map(str, line)) + "\n" for line in lines)


def _int_labels(classes: HostArray) -> list[int]:
    """The labels if LIBSVM's `int` can hold them, or else their indices."""
    are_integers = classes.dtype.kind in "biuf" and (abs(classes.astype(float)) < 2**31).all()
    return classes.astype(int).tolist() if are_integers else list(range(len(classes)))


def _format_vectors(model: Any) -> list[list[str]]:
    """Each support vector's `column:value` entries, with columns counted from 1.

    With a precomputed kernel, there is only column 0, which holds the training row's number.
    """
    if model._is_precomputed:
        return [[f"0:{row + 1}"] for row in model.support_.tolist()]
    csr = scipy.sparse.csr_array(model.support_vectors_, dtype=np.float64).sorted_indices()
    entries = list(map("{}:{!r}".format, (csr.indices + 1).tolist(), csr.data.tolist()))
    return [entries[start:stop] for start, stop in pairwise(csr.indptr.tolist())]
