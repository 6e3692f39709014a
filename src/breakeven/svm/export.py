"""An SVM as scikit-learn's, and in LIBSVM's model format."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

from breakeven.base.export import counterpart, kin
from breakeven.svm.similarity import Shape
from breakeven.utils.arrays import HostArray

_KERNEL_NAMES = {Shape.POLY: "polynomial"}


def to_sklearn(model: Any) -> Any:
    """It sets private attributes too, since LIBSVM's solution has no public form there."""
    from sklearn.svm import _classes

    expansion, classifies = model._model.expansion, model._kind.classifies
    changes = {"probability": model.probA_.size > 0 or "deprecated"} if classifies else {}
    other = counterpart(model, kin(model, _classes), **changes)
    state, vectors = vars(other), other.support_vectors_
    sizes = state.pop("n_support_")
    other._n_support = sizes if classifies else sizes.repeat(2)
    other._probA, other._probB = (state.pop(name, np.empty(0)) for name in ("probA_", "probB_"))
    other._effective_probability = other._probA.size > 0
    other._gamma, other._sparse = expansion.kernel.gamma, scipy.sparse.issparse(vectors)
    other._intercept_, other._dual_coef_ = (
        expansion.intercepts.copy(),
        expansion.coefficients.copy(),
    )
    other.support_vectors_ = vectors.astype(np.float64, **{} if other._sparse else {"order": "C"})
    if other._sparse:
        other._dual_coef_ = _with_every_cell(other._dual_coef_, type(vectors))
        for name in ("indices", "indptr"):
            setattr(other.support_vectors_, name, getattr(vectors, name).astype(np.int32))
    if callable(model.kernel):
        other._BaseLibSVM__Xfit = model._training_rows
    return other


def _with_every_cell(dense: HostArray, form: Any) -> Any:
    """scikit-learn reads the stored values as the whole matrix."""
    matrix = form(np.ones(dense.shape))
    matrix.data = dense.ravel()
    return matrix


def libsvm_text(model: Any) -> str:
    if callable(model.kernel):
        raise ValueError("LIBSVM cannot hold a callable kernel. Fit with kernel='precomputed'.")
    expansion, classifies = model._model.expansion, model._kind.classifies
    kernel, shape = expansion.kernel, Shape(expansion.kernel.shape)
    kernel_name = _KERNEL_NAMES.get(shape, shape.name.lower())
    fields = {
        "svm_type": [model._kind.name.lower()],
        "kernel_type": ["precomputed" if model._is_precomputed else kernel_name],
        "degree": [kernel.degree] * (shape == Shape.POLY),
        "gamma": [kernel.gamma] * (shape != Shape.LINEAR),
        "coef0": [kernel.coef0] * (shape in (Shape.POLY, Shape.SIGMOID)),
        "nr_class": [len(model.classes_) if classifies else 2],
        "total_sv": [len(model.support_)],
        "rho": (-expansion.intercepts).tolist(),
    }
    if classifies:
        fields["label"], fields["nr_sv"] = _labels(model.classes_), model.n_support_.tolist()
        fields["probA"], fields["probB"] = model.probA_.tolist(), model.probB_.tolist()
    header = [[name, *values] for name, values in fields.items() if values]
    rows = zip(expansion.coefficients.T.tolist(), _cells(model), strict=True)
    lines = [*header, ["SV"], *(coefficients + cells for coefficients, cells in rows)]
    return "".join(" ".join(map(str, line)) + "\n" for line in lines)


def _labels(classes: HostArray) -> list[int]:
    are_integers = classes.dtype.kind in "biuf" and (abs(classes.astype(float)) < 2**31).all()
    return classes.astype(int).tolist() if are_integers else list(range(len(classes)))


def _cells(model: Any) -> list[list[str]]:
    """Columns count from 1. For a precomputed kernel, column 0 is a vector's number."""
    if model._is_precomputed:
        return [[f"0:{row + 1}"] for row in model.support_.tolist()]
    csr = scipy.sparse.csr_array(model.support_vectors_, dtype=np.float64).sorted_indices()
    cells = list(map("{}:{!r}".format, (csr.indices + 1).tolist(), csr.data.tolist()))
    return [cells[start:stop] for start, stop in pairwise(csr.indptr.tolist())]
