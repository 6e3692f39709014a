"""The CPU kernels of SHAP values."""
