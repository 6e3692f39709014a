"""The private state of scikit-learn's SVMs, which offer no public way to set a solution."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier

# A patch replaces the classes in `sklearn.svm`, and leaves those in this module alone.
from sklearn.svm import _classes as original_classes

from breakeven.utils.arrays import HostArray


def set_libsvm_state(
    svm: Any, gamma: float, coefficients: HostArray, intercepts: HostArray, training_rows: Any
) -> None:
    """Complete an SVM that has only its public fitted attributes, so that it can predict.

    The coefficients and intercepts have LIBSVM's signs. `training_rows` is for a callable kernel.
    """
    # In scikit-learn these three are properties, which read private attributes.
    n_support = vars(svm).pop("n_support_")
    svm._probA, svm._probB = (vars(svm).pop(name, np.empty(0)) for name in ("probA_", "probB_"))
    svm._n_support = n_support if is_classifier(svm) else n_support.repeat(2)
    svm._effective_probability = svm._probA.size > 0
    svm._gamma, svm._intercept_, svm._dual_coef_ = gamma, intercepts.copy(), coefficients.copy()
    vectors = svm.support_vectors_
    svm._sparse = scipy.sparse.issparse(vectors)
    svm.support_vectors_ = vectors.astype(np.float64, **{} if svm._sparse else {"order": "C"})
    if svm._sparse:
        # scikit-learn reads the stored values as the whole matrix, so zeros must be stored too.
        svm._dual_coef_ = type(vectors)(np.ones(coefficients.shape))
        svm._dual_coef_.data = coefficients.flatten()
        svm.support_vectors_.indices = vectors.indices.astype(np.int32)
        svm.support_vectors_.indptr = vectors.indptr.astype(np.int32)
    if callable(svm.kernel):
        svm._BaseLibSVM__Xfit = training_rows
