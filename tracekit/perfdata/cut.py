"""Keeping a window of time.

What happens at a moment is kept inside the window. What lasts, such as a map or a name, is kept
up to its end, since the samples need it. Records are not sorted, so all of them are looked at.
"""

from tracekit.model.window import Window
from tracekit.perfdata.layout import Record
from tracekit.perfdata.masks import in_window
from tracekit.perfdata.model import PerfData
from tracekit.perfdata.span import require_times
from tracekit.perfdata.thin import Choice, settle_aux, thinned
from tracekit.perfdata.walk import type_set

# Besides samples and losses. A type that is not known may be one that lasts.
MOMENTS = (
    Record.THROTTLE,
    Record.UNTHROTTLE,
    Record.READ,
    Record.SWITCH,
    Record.SWITCH_CPU_WIDE,
    Record.CALLCHAIN_DEFERRED,
)
_PASSING = type_set((Record.SAMPLE, Record.LOST, Record.LOST_SAMPLES, *MOMENTS))
_LASTING = type_set(range(Record.ATTR)) & ~_PASSING


def cut(perf: PerfData, window: Window, aux: str | None = None) -> PerfData:
    if window != Window():
        require_times(perf)
    perf, decoded = settle_aux(perf, aux)
    types = (type_set([Record.SAMPLE]), 0) if decoded else (_PASSING, _LASTING)
    return thinned(perf, lambda table, _: Choice(in_window(table, *window, *types)))
