"""The CPU back end, in Numba. Start with `backend.py`."""
