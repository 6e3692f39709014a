"""Eigensolvers for the Gram matrix of the standardized data. `dispatch.py` chooses among them."""
