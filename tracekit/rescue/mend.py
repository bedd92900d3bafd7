"""The trusted pages of a CPU to a stream again, with a lost-event mark for each gap."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice

from tracekit.ftrace.pack import pack
from tracekit.ftrace.pages import PageFormat
from tracekit.ftrace.walk import walk
from tracekit.model.batch import LOST, Batch, blank_batch
from tracekit.model.blocks import BLOCK_BYTES, Block, Memory
from tracekit.rescue.findings import Findings, Problem, problem
from tracekit.rescue.pages import BLANK, Loss, Piece
from tracekit.tracedat.span import pages_of


class Mender:
    def __init__(
        self,
        findings: Findings,
        form: PageFormat,
        instance: str,
        cpu: int,
        displayed: Callable[[int], int],
    ) -> None:
        self._findings = findings
        self._form = form
        self._instance = instance
        self._cpu = cpu
        self._displayed = displayed
        self._open: Problem | None = None  # the gap that no event has followed yet
        self._blanks = 0  # pages in that gap; negative if it has anything else
        self.last: int | None = None  # the raw time of the last event

    def blocks(self, items: Iterable[Piece | Loss], padding: int, time: int) -> Iterator[Block]:
        """Up to `padding` blank pages at the end are no gap. `time` is for a lone mark."""
        yield from _gathered(self._marked(items), self._form.size)
        if self._open and not 0 < self._blanks <= padding:
            self._close(self._open, None)
            yield from pack([_mark(time if self.last is None else self.last)], self._form)

    def _marked(self, items: Iterable[Piece | Loss]) -> Iterator[Block]:
        for item in items:
            if isinstance(item, Loss):
                self._note(item)
                continue
            found = item.found
            self._findings.events += found.events
            self._findings.marks += found.marks
            if found.events and self._open:
                self._close(self._open, found.first)
                yield from self._with_mark(item.block)
            else:
                yield item.block
            self.last = found.last if found.events else self.last

    def _note(self, loss: Loss) -> None:
        error, size = loss.hole
        # The CPU has a field of its own.
        cause = error.cause.partition(": ")[2] if error.cause.startswith("CPU ") else error.cause
        self._blanks = self._blanks + 1 if cause == BLANK and self._blanks >= 0 else -1
        gap = self._open or problem(error)._replace(cause=cause)
        self._open = gap._replace(size=gap.size + size)

    def _close(self, gap: Problem, first: int | None) -> None:
        start, end = (None if t is None else self._displayed(t) for t in (self.last, first))
        gap = gap._replace(loses_events=True, instance=self._instance, cpu=self._cpu)
        self._findings.problems.append(gap._replace(start=start, end=end))
        self._open, self._blanks = None, 0

    def _with_mark(self, block: Block) -> Iterator[Block]:
        """A mark shows only if an event opens its page, so that page is packed anew."""
        pages = iter(pages_of(block, self._form.size))
        for page in pages:
            batch = walk(page, self._form)
            if batch.rows > batch.kind.count(LOST):
                yield from pack([_mark(batch.raw_time[0]), batch], self._form)
                break
            yield page
        yield from pages


def _mark(time: int) -> Batch:
    return blank_batch(b"", 1)._replace(raw_time=array("Q", (time,)), kind=array("I", (LOST,)))


def _gathered(blocks: Iterable[Block], page_size: int) -> Iterator[Block]:
    """Single pages joined, or each would be compressed alone."""
    for loose, group in groupby(blocks, key=lambda block: isinstance(block, Memory)):
        if not loose:
            yield from group
        while data := b"".join(b.load() for b in islice(group, BLOCK_BYTES // page_size or 1)):
            yield Memory(data)
