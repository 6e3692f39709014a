"""The CPU kernels for binning and prediction. Each has a twin of the same name in ../cuda."""
