"""What tree models share: categories, targets, binning, node arrays and inference."""
