"""A perf.data as one stream for a replay: its samples, names and forks in the order of perf.

The file is not in time order, so a place is the first run that has a record as late as the
checkpoint. It is named by its offset or, inside a compressed stream, by the runs before it.
"""

import sys
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice

from tracekit.io.pool import Pool
from tracekit.perfdata.batches import by_due_time
from tracekit.perfdata.counters import counters_of
from tracekit.perfdata.framing import stored_runs
from tracekit.perfdata.layout import Feature
from tracekit.perfdata.model import PerfData, Run
from tracekit.perfdata.reader import read_head
from tracekit.perfdata.span import require_times
from tracekit.perfdata.walk import Walker
from tracekit.state.tables import Piece, Place, Position


def machine_of(perf: PerfData) -> tuple[int, str]:
    """The number of CPUs and the kernel's release, as far as they are recorded."""
    cpus = perf.feature(Feature.NRCPUS)
    return cpus.available if cpus else 0, perf.feature(Feature.OSRELEASE) or ""


def streams(
    perf: PerfData, pool: Pool, positions: Sequence[Position] | None
) -> list[Iterator[Piece]]:
    require_times(perf)
    start = positions[0].place if positions else (0, 0, 0)
    if start is None:
        return [iter(())]
    # A resumed replay is short, and threads would only read further ahead.
    return [_pieces(perf, Pool(1, None, pool.spool_dir) if positions else pool, start)]


def _pieces(perf: PerfData, pool: Pool, start: Place) -> Iterator[Piece]:
    walker = Walker(perf.attrs, perf.big_endian)
    first, offset, _ = start
    source = perf.untouched() if perf.compression == "none" and not perf.parts else None
    places: list[Place] = []  # of each run
    latest: list[int] = []  # the greatest time up to its end

    def runs(pool: Pool) -> Iterator[Run]:
        if source and offset:
            rest = stored_runs(source, offset, read_head(source).end, perf.big_endian)
        else:
            rest = islice(perf.runs(pool), min(first, sys.maxsize), None)
        for number, run in enumerate(rest, first):
            places.append((number, run.offset if source and run.verbatim else 0, 0))
            latest.append(max(latest[-1:] + walker.table(run).time.tolist(), default=0))
            yield run

    # A group's counts are read against all that came before.
    resumable = not counters_of(perf)

    def place(_: int, time: int) -> Place:
        return places[min(bisect_left(latest, time), len(places) - 1)] if resumable else start

    return (Piece(batch, place) for batch in by_due_time(perf._replace(runs=runs), pool))
