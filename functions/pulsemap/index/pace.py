"""How often a sweep rebuilds the index, and looks for workloads to end. Both read every spec."""

import math

from pulsemap.context import Context

PER_MINUTE = 5000  # Workloads. A fleet of ten times as many is read every ten minutes.


def minutes_between_rebuilds(workloads: int) -> int:
    return max(math.ceil(workloads / PER_MINUTE), 1)


def begin_rebuild(context: Context) -> bool:
    """Returns whether this sweep is to rebuild, and records that. Other rebuilds do not count."""
    summary, now = context.table.read_summary(), context.clock()
    if (minutes := minutes_between_rebuilds(summary.workloads)) == 1:
        return True
    if 0 <= now - (summary.swept_at or 0) < 60 * minutes - 30 and context.table.index_is_current():
        return False
    context.table.summaries.update(summary.key, lambda old: old and old.revised(swept_at=now))
    return True
