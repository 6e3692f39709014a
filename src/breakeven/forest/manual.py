"""The parts of their docstrings that the four forests share."""

from breakeven.utils.docstrings import with_sections

_PARAMETERS = """
n_estimators : int, default=100
max_depth, max_leaf_nodes : int or None, default=None
    With the second, the leaf that gains most is split first.
min_samples_split, min_samples_leaf : int or float, default=2 and 1
    In distinct rows, or as a share of all rows.
min_weight_fraction_leaf, min_impurity_decrease : float, default=0.0
max_samples : int, float or None, default=None
    With `bootstrap`, the draws for each tree: a count, or a multiple of the total weight.
oob_score : bool or callable, default=False
    Score each row with the trees that did not draw it. A callable takes (y, predictions).
categorical_features : array-like of bool, int or str, "from_dtype" or None
    By default "from_dtype": a frame's or Table's categorical and text columns. A split takes
    any subset of up to 255 categories. More are cut in their sorted order.
warm_start : bool, default=False
    Add to the trees of the last fit, up to `n_estimators`. Its classes and categories stay.
n_jobs : int or None, default=None
    The most CPU threads. None and -1 are all that `config` allows.
random_state : int, RandomState or None, default=None
    With one value, the forest is the same bit for bit on every device.
verbose : int, default=0
ccp_alpha, monotonic_cst
    Anything but their defaults is refused.
device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    "auto" runs each call where it should end first.
"""
_ATTRIBUTES = """
n_features_in_, n_outputs_ : int
feature_importances_ : ndarray of shape (n_features_in_,)
oob_score_ : float, with `oob_score`
estimators_ : sequence of scikit-learn's trees
    Made as they are asked for, as by `plot_tree(model.estimators_[0])`.
estimators_samples_ : list of ndarray
is_categorical_ : ndarray of shape (n_features_in_,), or None if no column is
feature_names_in_ : ndarray, if X had string column names
report_ : Report
    Where the last fit ran, why, and where its time went.
"""
_CLASSIFIER_PARAMETERS = """
criterion : {"gini", "entropy", "log_loss"}, default="gini"
max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
    The columns that each node draws.
class_weight : dict, list of dicts, "balanced", "balanced_subsample" or None, default=None
    By label, and in a list by output. It multiplies `sample_weight`.
"""
_CLASSIFIER_ATTRIBUTES = """
classes_, n_classes_ : ndarray and int, or with several outputs a list of each
oob_decision_function_ : ndarray, with `oob_score`
"""
_REGRESSOR_PARAMETERS = """
criterion : {"squared_error", "poisson"}, default="squared_error"
max_features : {"sqrt", "log2"}, int, float or None, default=1.0
    The columns that each node draws.
"""
_REGRESSOR_ATTRIBUTES = """
oob_prediction_ : ndarray, with `oob_score`
"""

with_classifier_sections = with_sections(
    parameters=_CLASSIFIER_PARAMETERS.rstrip() + _PARAMETERS,
    attributes=_CLASSIFIER_ATTRIBUTES.rstrip() + _ATTRIBUTES,
)
with_regressor_sections = with_sections(
    parameters=_REGRESSOR_PARAMETERS.rstrip() + _PARAMETERS,
    attributes=_REGRESSOR_ATTRIBUTES.rstrip() + _ATTRIBUTES,
)
