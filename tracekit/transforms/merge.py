"""Joining pieces or recordings by time."""

from collections.abc import Sequence

from tracekit import containers
from tracekit.containers import Recording, is_perf
from tracekit.errors import ClashError
from tracekit.io.pool import Pool
from tracekit.tracedat.model import TraceDat


def merge(recordings: Sequence[Recording], pool: Pool) -> Recording:
    """The result has the first one's version and compression."""
    for recording in recordings:
        containers.require_events(recording, "merged")
    perfs = [each for each in recordings if is_perf(each)]
    traces = [each for each in recordings if isinstance(each, TraceDat)]
    if perfs and traces:
        cause = "the first is a perf.data; `tracekit convert` makes a trace.dat of its tracepoints"
        raise ClashError(perfs[0].name, traces[0].name, cause)
    if perfs:
        from tracekit.perfdata import merge as perfdata

        return perfdata.merge(perfs, pool)
    from tracekit.tracedat import merge as tracedat

    return tracedat.merge(traces, pool)
