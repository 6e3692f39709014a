"""Settings and small helpers that know nothing of models or devices."""
