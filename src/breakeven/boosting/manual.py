"""The parts of their docstrings that the classifier and the regressor share."""

from breakeven.utils.docstrings import with_sections

_PARAMETERS = """
learning_rate : float, default=0.1
    The factor on each leaf's value.
max_iter : int, default=100
    The most rounds. A round grows one tree, or one a class if there are more than two.
max_leaf_nodes, max_depth : int or None, default=31 and None
    Limits on each tree. The leaf that gains most is split first.
min_samples_leaf : int, default=20
l1_regularization, l2_regularization : float, default=0.0
    Penalties on the leaves' values.
min_child_weight : float or "auto", default="auto"
    The least sum of hessians in a leaf. "auto" is 1e-3, and less in proportion where the mean
    weight, or for "poisson" the mean of weight times y, is under 1.
min_split_gain : float, default=0.0
    What a split must gain, in LightGBM's units.
max_delta_step : float or "auto", default="auto"
    The bound on a leaf's Newton step, before `learning_rate`; 0 for none. "auto" is 30 for the
    log loss, or 10 with over 30 classes and for "poisson" and "gamma", and at most
    3 / `learning_rate`. Other losses cannot diverge, and get none.
subsample : float, default=1.0
    The chance that a row is used in a round.
colsample_bytree, max_features : float, default=1.0
    The share of the columns that a tree may use, and of those the share that a node may.
max_bins : int, default=255
    For each column, besides one for missing values. Rare categories share the last.
categorical_features : array-like of bool, int or str, "from_dtype" or None
    By default "from_dtype": a frame's or Table's categorical and text columns.
monotonic_cst : array-like, dict or None, default=None
    For each column, or by name: 1 for a rising prediction, -1 for a falling one, or 0.
interaction_cst : "pairwise", "no_interactions", sequence of sets or None, default=None
    The columns that may share a path. Those not listed form one more set.
warm_start : bool, default=False
    Add to the trees of the last fit, up to `max_iter`.
early_stopping : "auto" or bool, default="auto"
    "auto" means with over 10,000 rows, or with `X_val`.
scoring : str, callable or None, default="loss"
    What early stopping watches. None is the estimator's `score`.
validation_fraction : float, int or None, default=0.1
    The rows held out for early stopping. None watches the training rows.
n_iter_no_change, tol : int and float, default=10 and 1e-7
    Stop when so many rounds have not raised the score by `tol`.
verbose : int, default=0
    1 prints a summary, and 2 each round too.
random_state : int, RandomState or None, default=None
    Seeds the sample for the bins, the held-out rows, and the sampling of rows and columns.
device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    "auto" runs each call where it should end first.
"""
_ATTRIBUTES = """
n_iter_, n_trees_per_iteration_, n_features_in_ : int
do_early_stopping_ : bool
train_score_, validation_score_ : ndarray
    With early stopping, the scores before the first round and after each. Else empty.
best_iteration_ : int
    The round, from 1, that scored best; `n_iter_` without early stopping. Predictions use all.
feature_importances_ : ndarray of shape (n_features_in_,)
is_categorical_ : ndarray of shape (n_features_in_,), or None if no column is
feature_names_in_ : ndarray, if X had string column names
report_ : Report
    Where the last fit ran, why, and where its time went.
"""

with_shared_sections = with_sections(parameters=_PARAMETERS, attributes=_ATTRIBUTES)
