"""The CPU kernels of SHAP values. Each vector lane takes one row."""
