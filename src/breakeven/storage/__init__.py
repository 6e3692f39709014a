"""Stored models: the file format of `save` and `load`, and the names that pickles use.

docs/model-format.md specifies both.
"""
