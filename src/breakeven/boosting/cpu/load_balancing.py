"""Dividing a step's tasks evenly among threads, however much the tasks differ in size."""

from breakeven.cpu.jit import compiled_inline
from breakeven.cpu.team import Member

_MIN_DIVIDED_ROWS = 2048  # Dividing a shorter task costs more than it saves.


@compiled_inline
def task_range(member: Member, before: int, n_rows: int, total: int, cost: int) -> tuple[int, int]:
    """The range, possibly empty, of a task's rows that falls to this thread.

    The tasks are laid end to end, and each thread takes an equal part of their `total` cost. This
    task starts at `before`, and each of its rows adds `cost`. A short task goes whole to the thread
    that has its middle row.
    """
    start = (total * member.rank // member.size - before) // cost
    stop = (total * (member.rank + 1) // member.size - before) // cost
    if n_rows < _MIN_DIVIDED_ROWS:
        return 0, n_rows * (start <= n_rows // 2 < stop)
    return min(max(start, 0), n_rows), min(max(stop, 0), n_rows)
