"""A PCA as scikit-learn's."""

from typing import Any

from breakeven.base.export import counterpart


def to_sklearn(model: Any) -> Any:
    from sklearn.decomposition._pca import PCA
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    pca, steps = counterpart(model, PCA), []
    del pca.scale_
    if model.missing == "mean":
        steps.append(SimpleImputer().fit(model.mean_[None]))
    if model.scale_ is not None:
        # The PCA centres, so that sparse input stays sparse.
        scaler = StandardScaler(with_mean=False).fit(model.mean_[None])
        scaler.scale_, scaler.var_ = model.scale_.copy(), model.scale_**2
        scaler.n_samples_seen_, pca.mean_ = model.n_samples_, model.mean_ / model.scale_
        steps.append(scaler)
    if steps and hasattr(pca, "feature_names_in_"):
        steps[0].feature_names_in_ = vars(pca).pop("feature_names_in_")
    whole = make_pipeline(*steps, pca) if steps else pca
    return whole.set_output(**getattr(model, "_sklearn_output_config", {}))
