"""`patch_sklearn`: our classes in place of scikit-learn's, for scripts that stay unchanged."""
