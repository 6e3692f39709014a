"""Other libraries' tree models, read through Treelite and run by our engine."""
