from breakeven.data.fragments import InMemoryFragment as MemoryShard  # noqa: F401  # MOVED
from breakeven.data.fragments import FragmentedSource as ShardedSource  # noqa: F401  # MOVED
from breakeven.data.fragments import Fragment as Shard  # noqa: F401  # MOVED
from breakeven.data.fragments import split_table as cut  # noqa: F401  # MOVED
