"""scikit-learn's own `PCA`, to which a model is exported."""

# breakeven's patch replaces the public `sklearn.decomposition.PCA`, but leaves this module alone.
from sklearn.decomposition._pca import PCA as UnpatchedPCA
