"""Our classes in place of scikit-learn's, for scripts that are not to be changed."""
