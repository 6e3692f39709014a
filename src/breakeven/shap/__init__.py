"""SHAP values of tree models. `path_dependent` has the method, and `cpu/` its kernel."""
