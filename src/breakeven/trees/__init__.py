"""What tree models share: categories, binning, node arrays and inference."""
