"""The docstring sections that the four forests share."""

from breakeven.utils.docstrings import with_sections

_PARAMETERS = """
n_estimators : int, default=100
    The number of trees.
max_depth : int or None, default=None
    The maximum depth of a tree.
max_leaf_nodes : int or None, default=None
    The maximum number of leaves in a tree. The leaf that gains most is split first.
min_samples_split, min_samples_leaf : int or float, default=2 and 1
    The fewest distinct rows in an internal node, and in a leaf. A float is a fraction of all rows.
min_weight_fraction_leaf : float, default=0.0
    The smallest fraction of a tree's total weight that a leaf may have.
min_impurity_decrease : float, default=0.0
    A node is split only if its weighted impurity decreases by at least this much.
max_samples : int, float or None, default=None
    The size of each bootstrap sample: a count, or a multiple of the total weight. None is the
    number of rows.
oob_score : bool or callable, default=False
    Whether to score each row with the trees that did not draw it. A callable takes
    (y, predictions) and returns the score.
categorical_features : array-like of bool, int or str, "from_dtype" or None
    The categorical columns. The default, "from_dtype", takes the categorical and text columns of
    a frame or Table. A split can send any subset of up to 255 categories left. A column with more
    is split in the order of its categories' mean targets, which are shrunk and cross-fitted.
warm_start : bool, default=False
    Whether to keep the trees of the last fit, and add more up to `n_estimators`.
n_jobs : int or None, default=None
    The maximum number of CPU threads. None and -1 mean all that `config` allows.
random_state : int, RandomState or None, default=None
    The seed. One seed gives the same forest, bit for bit, on every device.
verbose : int, default=0
    Whether to print the forest's size and `report_` after a fit.
ccp_alpha : float, default=0.0
    Cost-complexity pruning. A subtree becomes a leaf unless it decreases the weighted impurity by
    more than this for each of its splits.
monotonic_cst : array-like of -1, 0 or 1 for each column, or None, default=None
    With 1, the prediction never falls as that column rises, and with -1 it never rises. It needs
    one output. A classifier needs two classes, and this applies to the second one's probability.
device : {"auto", "cpu", "cuda", "cuda:N", "cuda:0,1", "cuda:all"}, default="auto"
    Where to run. "auto" picks the device on which each call should finish first.
"""
_ATTRIBUTES = """
n_features_in_, n_outputs_ : int
feature_importances_ : ndarray of shape (n_features_in_,)
    The mean decrease in impurity due to each column. They sum to 1.
oob_score_ : float, with `oob_score`
estimators_ : sequence of scikit-learn trees
    Each is a copy, made when it is accessed, as in `plot_tree(model.estimators_[0])`.
estimators_samples_ : list of ndarray
    Each tree's bootstrap sample.
is_categorical_ : ndarray of shape (n_features_in_,), or None if no column is categorical
feature_names_in_ : ndarray, if X had string column names
report_ : Report
    Where the last fit ran, why, and where its time went.
"""
_CLASSIFIER_PARAMETERS = """
criterion : {"gini", "entropy", "log_loss"}, default="gini"
    The measure of impurity. The last two are the same.
max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
    The number of columns that each node draws. A float is a fraction, and None is all.
class_weight : dict, list of dicts, "balanced", "balanced_subsample" or None, default=None
    A weight for each label, which multiplies `sample_weight`. A list has one dict per output.
"""
_CLASSIFIER_ATTRIBUTES = """
classes_, n_classes_ : ndarray and int, or with several outputs a list of each
oob_decision_function_ : ndarray, with `oob_score`
"""
_REGRESSOR_PARAMETERS = """
criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
    The measure of impurity. With absolute error, a leaf predicts its median.
max_features : {"sqrt", "log2"}, int, float or None, default=1.0
    The number of columns that each node draws. A float is a fraction, and None is all.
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
