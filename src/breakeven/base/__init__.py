"""The estimators' base class, with the fit template and the stored state."""
