"""`TreeExplainer`: the interface of the shap package, for every kind of tree model."""
