"""Boosting on the CPU, in Numba. Start with backend.py and rounds.py.

A file in ../cuda that has the same stem takes the same steps on a GPU.

Every thread of a team runs the same function, and gets its rank from the argument `member`. A
function that waits at a barrier returns False if the team was cancelled, and its caller must then
return too. Indices are often cast to an unsigned type, which spares Numba's test for negative ones.
"""
