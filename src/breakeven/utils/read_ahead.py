from breakeven.utils.threads import prefetch as prefetch  # MOVED
from breakeven.utils.threads import read_ahead as read_ahead  # MOVED
