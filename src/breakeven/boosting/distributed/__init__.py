"""Boosting on several workers, each with some of the rows. Start with lockstep.py."""
