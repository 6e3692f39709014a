"""Data-parallel boosting on several workers, each of which holds some of the rows.

client.py runs on the client, and backend.py on each worker. Start with backend.py.
"""
