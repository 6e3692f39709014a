from breakeven.data.files.csv.converter import ColumnType as Kind  # noqa: F401  # MOVED
from breakeven.data.files.csv.converter import ColumnSpec as Wanted  # noqa: F401  # MOVED
