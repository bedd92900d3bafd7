"""A perf.data as one stream for a replay: its samples, names and forks in the order of perf.

The file is not in time order, so a place is the first run that has a record as late as the
checkpoint. The runs before it are passed over without a look at their records.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice

from tracekit.io.pool import Pool
from tracekit.perfdata.batches import by_due_time
from tracekit.perfdata.counters import counters_of
from tracekit.perfdata.layout import Feature
from tracekit.perfdata.model import PerfData, Run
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
    return [_pieces(perf, pool, start[0]) if start else iter(())]


def _pieces(perf: PerfData, pool: Pool, first: int) -> Iterator[Piece]:
    walker = Walker(perf.attrs, perf.big_endian)
    latest = [0]  # the greatest time before each run
    # A group's counts are read against all that came before.
    resumable = not counters_of(perf)

    def runs(pool: Pool) -> Iterator[Run]:
        for run in islice(perf.runs(pool), first, None):
            latest.append(max(latest[-1], max(walker.table(run).time, default=0)))
            yield run

    def place(_: int, time: int) -> Place:
        return first + max(bisect_left(latest, time) - 1, 0) if resumable else 0, 0, 0

    return (Piece(batch, place) for batch in by_due_time(perf._replace(runs=runs), pool))
