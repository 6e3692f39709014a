"""The parameters that only a stepwise fit reads."""

from typing import NamedTuple

from breakeven.boosting.stepwise.dart import Dart
from breakeven.boosting.stepwise.sampling import Goss
from breakeven.utils.arrays import HostArray


class StepOptions(NamedTuple):
    """What to do between trees. It holds no data, and so can go to workers."""

    n_parallel: int  # trees for each output in a round, which share its gradients
    averages_rounds: bool  # as a random forest does, whose trees all start from the baseline
    dart: Dart | None
    goss: Goss | None
    class_fractions: HostArray | None  # [class]: each of its rows' chance of being sampled
    min_category_rows: int
    category_key: int

    @property
    def needs_steps(self) -> bool:
        has_fractions = self.class_fractions is not None
        return bool(
            self.n_parallel > 1 or self.averages_rounds or self.dart or self.goss or has_fractions
        )
