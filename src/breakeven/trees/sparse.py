from breakeven.trees.sparse_binning import bins_of_zero as codes_of_zero  # noqa: F401  # MOVED
from breakeven.trees.sparse_binning import bin_stored_values as stored_codes  # noqa: F401  # MOVED
from breakeven.trees.sparse_binning import bin_sparse_block as write_dense_codes  # noqa: F401  # MOVED
