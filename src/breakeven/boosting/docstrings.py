"""The docstring sections that the classifier and the regressor share."""

from breakeven.utils.docstrings import with_sections

_PARAMETERS = """
learning_rate : float, default=0.1
    The factor that shrinks each leaf's value.
max_iter : int, default=100
    The maximum number of rounds. A round grows one tree, or with over two classes one for each.
max_leaf_nodes, max_depth : int or None, default=31 and None
    Limits on each tree. The leaf with the highest gain is split first.
min_samples_leaf : int, default=20
    The minimum number of rows in a leaf.
l1_regularization, l2_regularization : float, default=0.0
    Penalties on the leaves' values.
min_child_weight : float or "auto", default="auto"
    The minimum sum of hessians in a leaf. "auto" is 1e-3, scaled down in proportion if the mean
    weight, or for "poisson" the mean of weight times y, is under 1.
min_split_gain : float, default=0.0
    The minimum gain of a split, in LightGBM's units.
max_delta_step : float or "auto", default="auto"
    The bound on a leaf's Newton step, before `learning_rate`; 0 for none. "auto" is 30 for the
    log loss, or 10 with over 30 classes and for "poisson" and "gamma", and at most
    3 / `learning_rate`. Other losses cannot diverge, and get none.
subsample : float, default=1.0
    The probability that a row is used in a round.
colsample_bytree, max_features : float, default=1.0
    The fraction of the columns that a tree may use, and the fraction of those that a node may use.
max_bins : int, default=255
    The number of bins per column, besides one for missing values. Rare categories share the last.
categorical_features : array-like of bool, int or str, "from_dtype" or None
    The categorical columns. The default, "from_dtype", takes a frame's or Table's categorical and
    text columns.
monotonic_cst : array-like, dict or None, default=None
    For each column, by position or name: 1 if the prediction must not fall as the column rises,
    -1 if it must not rise, and 0 for no constraint.
interaction_cst : "pairwise", "no_interactions", sequence of sets or None, default=None
    The sets of columns that may appear together on a path. Unlisted columns form one more set.
warm_start : bool, default=False
    Add to the trees of the last fit, up to `max_iter`.
early_stopping : "auto" or bool, default="auto"
    "auto" turns it on with over 10,000 rows, or with `X_val`.
scoring : str, callable or None, default="loss"
    The score that decides early stopping. None uses the estimator's `score`.
validation_fraction : float, int or None, default=0.1
    The fraction or number of rows held out for early stopping. None scores the training rows.
n_iter_no_change, tol : int and float, default=10 and 1e-7
    Stop when this many rounds in a row have not raised the score by `tol`.
verbose : int, default=0
    1 prints a summary, and 2 also prints each round.
random_state : int, RandomState or None, default=None
    Seeds the sample for the bins, the held-out rows, and the sampling of rows and columns.
device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    "auto" runs each call on the device that is expected to finish first.
"""
_ATTRIBUTES = """
n_iter_, n_trees_per_iteration_, n_features_in_ : int
do_early_stopping_ : bool
train_score_, validation_score_ : ndarray
    With early stopping, the scores before the first round and after each. Otherwise empty.
best_iteration_ : int
    The round, counted from 1, that scored best, or `n_iter_` without early stopping. Predictions
    use all rounds regardless.
feature_importances_ : ndarray of shape (n_features_in_,)
is_categorical_ : ndarray of shape (n_features_in_,), or None if no column is
feature_names_in_ : ndarray, if X had string column names
report_ : Report
    Where the last fit ran, why, and where its time went.
"""

with_shared_sections = with_sections(parameters=_PARAMETERS, attributes=_ATTRIBUTES)
