from breakeven.trees.rng import Purpose  # noqa: F401  # MOVED
from breakeven.trees.rng import key_for  # noqa: F401  # MOVED
from breakeven.trees.rng import mix  # noqa: F401  # MOVED
from breakeven.trees.rng import uniform  # noqa: F401  # MOVED
from breakeven.trees.rng import stratified_mask  # noqa: F401  # MOVED
from breakeven.trees.rng import fill_random_masks as choose_each  # noqa: F401  # MOVED
