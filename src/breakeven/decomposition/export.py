"""Conversion of a fitted decomposition to scikit-learn's classes."""

from typing import Any

from breakeven.base.export import as_sklearn_estimator
from breakeven.compat.sklearn import OUTPUT_CONFIG


def svd_to_sklearn(model: Any) -> Any:
    from breakeven.compat.sklearn_pca import UnpatchedTruncatedSVD

    algorithm = "arpack" if model.algorithm == "auto" else model.algorithm
    exported = as_sklearn_estimator(model, UnpatchedTruncatedSVD, algorithm=algorithm)
    return exported.set_output(**getattr(model, OUTPUT_CONFIG, {}))


def pca_to_sklearn(model: Any) -> Any:
    """Return scikit-learn's `PCA`, in a pipeline after an imputer and a scaler if it needs them."""
    # These imports are slow, so they wait until the first export.
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from breakeven.compat.sklearn_pca import UnpatchedPCA

    pca, steps = as_sklearn_estimator(model, UnpatchedPCA), []
    del pca.scale_
    if model._fills_missing:
        steps.append(SimpleImputer().fit(model.mean_[None]))
    if model.scale_ is not None:
        # Centring is left to the PCA step, so that sparse input stays sparse.
        scaler = StandardScaler(with_mean=False).fit(model.mean_[None])
        scaler.scale_, scaler.var_ = model.scale_.copy(), model.scale_**2
        scaler.n_samples_seen_, pca.mean_ = model.n_samples_, model.mean_ / model.scale_
        steps.append(scaler)
    if steps and hasattr(pca, "feature_names_in_"):
        steps[0].feature_names_in_ = vars(pca).pop("feature_names_in_")
    exported = make_pipeline(*steps, pca) if steps else pca
    return exported.set_output(**getattr(model, OUTPUT_CONFIG, {}))
