"""A trace.dat's pages as batches, with their times corrected."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar, cast

from tracekit.ftrace.pages import PageFormat
from tracekit.ftrace.walk import walk
from tracekit.io.pool import Pool
from tracekit.model.batch import Batch
from tracekit.model.blocks import Block
from tracekit.tracedat.clocks import correction, timescale
from tracekit.tracedat.model import TraceDat

if TYPE_CHECKING:
    from tracekit.ftrace.catalog import FtraceCatalog

T = TypeVar("T")


class Walker:
    """Turns blocks of one trace into batches. Safe to call from any thread."""

    def __init__(self, trace: TraceDat) -> None:
        form = trace.tracing.page_format()
        self.forms: list[PageFormat] = [form._replace(size=b.page_size) for b in trace.buffers]
        self._is_top = [not buffer.name for buffer in trace.buffers]
        self._correction = correction(trace)

    def __call__(self, block: Block, buffer: int, cpu: int) -> Batch:
        batch = walk(block, self.forms[buffer], cpu, buffer)
        times = self._correction.apply(batch.raw_time, self._is_top[buffer], cpu)
        return batch._replace(time=times)


def catalog(trace: TraceDat) -> "FtraceCatalog":
    from tracekit.ftrace.catalog import FtraceCatalog

    names = [buffer.name for buffer in trace.buffers]
    return FtraceCatalog(trace.tracing, trace.name, timescale(trace), names)


def scan(trace: TraceDat, pool: Pool, task: Callable[[Batch], T]) -> Iterator[T]:
    """`task`, run on the pool, of every batch: one stream after another, each in its order."""
    walk_block = Walker(trace)
    blocks = (
        (block, index, stream.cpu)
        for index, _, stream in trace.streams()
        for block in stream.blocks(pool)
    )
    pool.begin(trace.weight())
    for weight, result in pool.map(lambda at: (at[0].weight, task(walk_block(*at))), blocks):
        pool.advance(weight)
        yield result


def pids_in(
    trace: TraceDat, pool: Pool, also: Callable[[Batch], None] = lambda _: None
) -> set[int]:
    """The tasks that have events. `also` sees every batch on the way."""
    from threading import get_ident

    from tracekit.events.tally import Tally

    tallies: defaultdict[int, Tally] = defaultdict(Tally)  # by thread

    def note(batch: Batch) -> None:
        tallies[get_ident()].by_column(batch, batch.pid)
        also(batch)

    for _ in scan(trace, pool, note):
        pass
    return {cast("int", entry[0]) for tally in tallies.values() for entry in tally.entries()}
