"""scikit-learn's own decompositions, to which a model is exported."""

# breakeven's patch replaces the public names in `sklearn.decomposition`, and not these.
from sklearn.decomposition._pca import PCA as UnpatchedPCA
from sklearn.decomposition._truncated_svd import TruncatedSVD as UnpatchedTruncatedSVD
