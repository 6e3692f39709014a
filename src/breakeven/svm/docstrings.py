"""The docstring sections that the five estimators share."""

from breakeven.utils.docstrings import with_sections

_PARAMETERS = """
kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
    A callable takes two inputs, and returns the matrix of kernel values between their rows.
degree : int, default=3
    The degree of the polynomial kernel.
gamma : float, "scale" or "auto", default="scale"
    The coefficient of the RBF, polynomial and sigmoid kernels. "scale" is
    1 / (n_features * X.var()), and "auto" is 1 / n_features.
coef0 : float, default=0.0
    The constant term of the polynomial and sigmoid kernels.
tol : float, default=1e-3
    The largest violation of optimality that may remain, as in LIBSVM.
max_iter : int, default=-1
    The limit on the solver's steps for each binary problem. -1 allows 50 million, or 100 per
    variable if that is more.
shrinking : bool, default=True
    Has no effect. The solver shrinks a large problem whose kernel does not fit in its cache.
cache_size : float, default=200
    In megabytes. On the CPU, the kernel cache may take 2 GiB, or this much if it is more.
verbose : bool, default=False
    Print the number of support vectors and steps, and `report_`.
device : {"auto", "cpu", "cuda", "cuda:N", "cuda:0,1", "cuda:all"}, default="auto"
    "auto" runs each call on the device where it should finish first.
"""

_CLASSIFIER_PARAMETERS = """
class_weight : dict, "balanced" or None, default=None
    A weight for each label, which multiplies `sample_weight`.
probability : bool, default=False
    Enable `predict_proba`, by Platt scaling. Its five folds are solved together with the model.
random_state : int, RandomState or None, default=None
    The seed that shuffles rows into those folds.
decision_function_shape : {"ovr", "ovo"}, default="ovr"
    Whether `decision_function` has a column for each class, or for each pair of classes.
break_ties : bool, default=False
    Settle tied votes by the decision values, and not by the order of `classes_`.
"""

_ATTRIBUTES = """
support_ : ndarray of shape (n_SV,)
    The indices of the training rows that are support vectors, sorted by class.
support_vectors_ : ndarray or sparse array of shape (n_SV, n_features)
n_support_ : ndarray of shape (n_classes,) or (1,)
dual_coef_ : ndarray or sparse array of shape (n_classes - 1, n_SV) or (1, n_SV)
intercept_ : ndarray of shape (n_problems,)
    A classifier has a binary problem for each pair of classes. Other models have one.
coef_ : ndarray or sparse array of shape (n_problems, n_features)
    The weight of each feature. It exists only with a linear kernel.
n_iter_ : int, or for a classifier ndarray of shape (n_problems,)
    The number of steps that the solver took.
fit_status_ : int
    1 if a problem ran out of steps, else 0.
shape_fit_, n_features_in_, feature_names_in_
report_ : Report
    Where the last fit ran, why, and where its time went.
"""

_CLASSIFIER_ATTRIBUTES = """
classes_, class_weight_ : ndarray of shape (n_classes,)
probA_, probB_ : ndarray of shape (n_problems,)
    The parameters of each pair's Platt scaling. They are empty without `probability`.
"""

with_shared_sections = with_sections(
    parameters=_PARAMETERS,
    classifier_parameters=_CLASSIFIER_PARAMETERS,
    attributes=_ATTRIBUTES,
    classifier_attributes=_CLASSIFIER_ATTRIBUTES,
)
