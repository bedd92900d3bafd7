"""The samples of a perf.data as batches: in file order, or in the order of `perf script`."""

from array import array
from collections.abc import Callable, Iterator
from functools import partial
from operator import call
from typing import TypeVar

from tracekit.io.pool import Pool
from tracekit.model.batch import Batch
from tracekit.perfdata.backlog import in_turn
from tracekit.perfdata.counters import counters_of
from tracekit.perfdata.layout import Flag
from tracekit.perfdata.model import PerfData
from tracekit.perfdata.rounds import Namer, Rounds, sort
from tracekit.perfdata.samples import Readings, Samples
from tracekit.perfdata.walk import Table, Walker

T = TypeVar("T")


def tables(perf: PerfData, pool: Pool) -> Iterator[Table]:
    """Every record, in file order, counted as one pass of progress."""
    walker = Walker(perf.attrs, perf.big_endian)
    pool.begin(perf.weight())
    for run in perf.runs(pool):
        pool.advance(run.weight)
        yield walker.table(run)  # here, while the run is in this core's cache


def with_readings(
    perf: PerfData, pool: Pool, samples: Samples
) -> Iterator[tuple[Table, Readings | None]]:
    """`tables`, each with the counter values in its samples if the recording has any."""
    counters = counters_of(perf)
    for table in tables(perf, pool):
        yield table, counters.read(table, samples.locate(table)) if counters else None


def scan(perf: PerfData, pool: Pool, task: Callable[[Batch], T]) -> Iterator[T]:
    """`task` of each batch, run on the pool. The batches are in file order, and not named."""
    samples = Samples(perf.attrs, perf.big_endian)

    def run(item: tuple[Table, Readings | None]) -> T:
        table, readings = item
        return task(samples.rows(table, samples.locate(table), readings, False).batch)

    return pool.map(run, with_readings(perf, pool, samples))


def ordered(perf: PerfData, pool: Pool) -> Iterator[Batch]:
    """Named batches in the order of `perf script`.

    That is the order of time, but for the odd sample that reached the file too late for its
    round, and for a file with no times, which keeps its own.
    """
    namer = Namer(perf.big_endian)
    for batch in by_due_time(perf, pool):
        named = namer.name(batch._replace(time=batch.raw_time))
        if named.rows:
            yield named


def by_due_time(perf: PerfData, pool: Pool) -> Iterator[Batch]:
    """As `ordered`, but with the rows that name tasks, and with when each is due as its `time`."""
    samples = Samples(perf.attrs, perf.big_endian)
    rounds = Rounds(bool(perf.attrs[0].flags & Flag.SAMPLE_ID_ALL))

    def stamped() -> Iterator[Callable[[], tuple[Batch, int]]]:
        for table, readings in with_readings(perf, pool, samples):
            yield partial(sorted_rows, table, readings, rounds.due(table), rounds.shown)

    def sorted_rows(
        table: Table, readings: Readings | None, due: "array[int]", shown: int
    ) -> tuple[Batch, int]:
        rows = samples.rows(table, samples.locate(table), readings, True)
        return sort(rows.batch, rows.record, due), shown

    return in_turn(pool.map(call, stamped()), pool.spool_dir)
