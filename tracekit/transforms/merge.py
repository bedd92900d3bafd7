"""Joining pieces or recordings by time."""

from collections.abc import Sequence

from tracekit.containers import Recording, trace_dat
from tracekit.io.pool import Pool
from tracekit.tracedat import merge as tracedat
from tracekit.transforms.trim import require_events


def merge(recordings: Sequence[Recording], pool: Pool) -> Recording:
    """The result has the first one's version and compression."""
    for recording in recordings:
        require_events(recording, "merged")
    return tracedat.merge([trace_dat(each, "merged") for each in recordings], pool)
