"""The CUDA kernels of SHAP values. Each thread takes one row."""
