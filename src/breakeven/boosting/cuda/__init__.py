"""Boosting on a GPU. Start with backend.py, and with fit.cuh for the kernels.

A file in ../cpu that has the same stem takes the same steps, and explains the method.
"""
