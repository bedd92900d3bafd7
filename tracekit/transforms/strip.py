"""Dropping metadata."""

from collections.abc import Iterable

from tracekit.containers import Recording, is_perf
from tracekit.io.pool import Pool
from tracekit.model.drops import Drops
from tracekit.tracedat import strip as tracedat


def strip(recording: Recording, pool: Pool) -> Recording:
    """Without the metadata that no event uses. Every event is read to find out."""
    if is_perf(recording):
        from tracekit.perfdata import strip as perfdata

        return perfdata.strip(recording, pool)
    return tracedat.strip(recording, pool)


def drop(recording: Recording, parts: str | Iterable[str]) -> Recording:
    if is_perf(recording):
        from tracekit.perfdata import strip as perfdata

        return perfdata.drop(recording, Drops.of(parts, perfdata.PARTS, "a perf.data"))
    return tracedat.drop(recording, Drops.of(parts, tracedat.PARTS, "a trace.dat"))
