"""Putting the inputs' stretches of one stream in order, and checking where they meet."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise, takewhile
from typing import NamedTuple

from tracekit.errors import ClashError
from tracekit.io.pool import Pool
from tracekit.model.batch import LOST, Batch
from tracekit.model.blocks import Block, Memory, joined
from tracekit.model.times import Timescale
from tracekit.tracedat.model import Stream
from tracekit.tracedat.span import Probe

Row = tuple[int, bool, bytes]  # time, whether it is a mark, payload


class Stretch(NamedTuple):
    """One input's part of a stream."""

    file: str
    stream: Stream
    probe: Probe
    span: tuple[int, int] | None  # its first and last event's time; None if it has only marks

    @classmethod
    def of(cls, file: str, stream: Stream, probe: Probe, pool: Pool) -> "Stretch":
        first, last = probe.first(stream.blocks(pool)), probe.last(stream.blocks(pool))
        return cls(file, stream, probe, None if first is None or last is None else (first, last))

    def rows(self, pool: Pool, step: int) -> Iterator[Row]:
        """From its start, or with a `step` of -1 from its end."""
        pages = self.probe.pages(self.stream.blocks(pool), step)
        return chain.from_iterable(_rows(page)[::step] for page in pages)


def _rows(page: Batch) -> list[Row]:
    return [(page.time[i], page.kind[i] == LOST, page.payload(i)) for i in range(page.rows)]


def check_apart(stretches: Sequence[Stretch], what: str, scale: Timescale, pool: Pool) -> None:
    """Neighbours may share a time, as pieces do, but not its events, as two trims that meet do."""

    def events_at(time: int, rows: Iterable[Row]) -> list[bytes]:
        events = (row for row in rows if not row[1])
        return [payload for _, _, payload in takewhile(lambda row: row[0] == time, events)]

    for before, after in pairwise(stretch for stretch in stretches if stretch.span):
        assert before.span and after.span
        end, start = before.span[1], after.span[0]
        if start < end:
            cause = f"one runs to {scale.show(end)}, and the other from {scale.show(start)}"
        elif start == end and (
            events_at(end, before.rows(pool, -1))[::-1] == events_at(end, after.rows(pool, 1))
        ):
            cause = f"both hold the events at {scale.show(end)}"
        else:
            continue
        raise ClashError(before.file, after.file, f"they overlap on {what}: {cause}")


def end_to_end(stretches: Sequence[Stretch], pool: Pool) -> Stream:
    """A gap that two trims both touch is marked in both, and here only once."""
    streams = [stretch.stream for stretch in stretches]
    for index, (before, after) in enumerate(pairwise(stretches)):
        last = next(before.rows(pool, -1), None)
        if last and last[1] and last == next(after.rows(pool, 1), None):
            streams[index] = _without_last_page(before.stream, before.probe.form.size)

    def blocks(pool: Pool) -> Iterable[Block]:
        runs = [stream.blocks(pool) for stream in streams]
        sequences = [run for run in runs if isinstance(run, Sequence)]
        return joined(*sequences) if len(sequences) == len(runs) else chain(*runs)

    return Stream(streams[0].cpu, blocks, sum(stream.weight for stream in streams))


def _without_last_page(stream: Stream, page_size: int) -> Stream:
    def blocks(pool: Pool) -> Iterator[Block]:
        for block, following in pairwise(chain(stream.blocks(pool), [None])):
            assert block
            if following:
                yield block
            elif block.size > page_size:
                yield Memory(block.load()[:-page_size], block)

    return stream._replace(blocks=blocks)
