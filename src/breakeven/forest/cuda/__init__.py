"""The CUDA back end. Start with `backend.py`; `builder.py` launches the kernels."""
