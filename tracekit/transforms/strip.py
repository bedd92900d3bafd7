"""Dropping metadata."""

from collections.abc import Iterable

from tracekit.containers import Recording, trace_dat
from tracekit.io.pool import Pool
from tracekit.model.drops import Drops
from tracekit.tracedat import strip as tracedat


def strip(recording: Recording, pool: Pool) -> Recording:
    """Without the metadata that no event uses. Every event is read to find out."""
    return tracedat.strip(trace_dat(recording, "stripped"), pool)


def drop(recording: Recording, parts: str | Iterable[str]) -> Recording:
    return tracedat.drop(
        trace_dat(recording, "stripped"), Drops.of(parts, tracedat.PARTS, "a trace.dat")
    )
