"""SHAP values of tree models. `tree_shap` states the two methods, and runs them on any device."""
