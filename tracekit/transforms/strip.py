"""Dropping metadata."""

from collections.abc import Iterable

from tracekit.containers import Recording
from tracekit.io.pool import Pool
from tracekit.model.drops import Drops
from tracekit.tracedat import strip as tracedat


def strip(recording: Recording, pool: Pool) -> Recording:
    """Without the metadata that no event uses. Every event is read to find out."""
    return tracedat.strip(recording, pool)


def drop(recording: Recording, parts: str | Iterable[str]) -> Recording:
    return tracedat.drop(recording, Drops.of(parts, tracedat.PARTS, "a trace.dat"))
