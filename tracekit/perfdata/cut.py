"""Keeping a window of time.

What happens at a moment is kept inside the window. What lasts, such as a map or a name, is kept
up to its end, since the samples need it. Records are not sorted, so all of them are looked at.
"""

from tracekit.model.window import Window
from tracekit.perfdata.lifetimes import LASTING, PASSING, SAMPLES
from tracekit.perfdata.masks import in_window
from tracekit.perfdata.model import PerfData
from tracekit.perfdata.span import require_times
from tracekit.perfdata.thin import Choice, settle_aux, thinned


def cut(perf: PerfData, window: Window, aux: str | None = None) -> PerfData:
    if window != Window():
        require_times(perf)
    perf, decoded = settle_aux(perf, aux)
    types = (SAMPLES, 0) if decoded else (PASSING, LASTING)
    return thinned(perf, lambda table, _: Choice(in_window(table, *window, *types)))
