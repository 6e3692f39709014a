from breakeven.data.prepared import PreparedSource as Dataset  # noqa: F401  # MOVED
from breakeven.data.prepared import MAX_RESIDENT_FRACTION as RESIDENT_SHARE  # noqa: F401  # MOVED
from breakeven.data.prepared import materialize as gather  # noqa: F401  # MOVED
