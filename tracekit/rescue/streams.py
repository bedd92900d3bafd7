"""A trace.dat whose streams test their pages as they are read."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from tracekit.errors import UnsupportedError
from tracekit.io.pool import Pool
from tracekit.model.batch import SHORT
from tracekit.model.blocks import Block
from tracekit.rescue.findings import Findings, Salvage, problem
from tracekit.rescue.mend import Mender
from tracekit.rescue.metadata import with_stand_ins
from tracekit.rescue.pages import Tester, count_kinds, trusted
from tracekit.rescue.stored import Hole, has_checksum, loaded
from tracekit.tracedat.batches import catalog
from tracekit.tracedat.clocks import correction
from tracekit.tracedat.model import Buffer, Stream, TraceDat
from tracekit.tracedat.options import top_clock

Stored = Callable[[], Iterable[Block | Hole]]  # one CPU's data, afresh at each call
Feeds = Mapping[int, tuple[Stored, int]]  # by CPU, with its bytes of input


class Streams:
    """`feeds` has an entry for each buffer of `trace`, which has no streams yet."""

    def __init__(
        self, trace: TraceDat, feeds: Sequence[Feeds], findings: Findings, pool: Pool
    ) -> None:
        self._trace = trace
        self._feeds = list(zip(trace.buffers, feeds, strict=True))
        self._findings = findings
        self._pool = pool
        self._form = trace.tracing.page_format()
        self._correction = correction(trace)
        self._tester = Tester(None)
        self._time = 0  # of some event, for the mark of a CPU that has none left

    def salvage(self, formats_lost: bool, lender: str | None) -> Salvage:
        """`lender` is the file that has made lost formats good."""
        if formats_lost and not lender:
            known = {kind for kind, _, _ in catalog(self._trace).names()}
            if kinds := [kind for kind in self._census() if kind not in known and 0 < kind < SHORT]:
                names = dict.fromkeys(kinds, "")
                tracing = with_stand_ins(self._trace.tracing, names, self._findings)
                self._trace = self._trace._replace(tracing=tracing)
        if (formats := catalog(self._trace)).names():
            self._tester = Tester(formats, self._census)
        buffers = [
            buffer._replace(streams=tuple(self._stream(buffer, *feed) for feed in feeds.items()))
            for buffer, feeds in self._feeds
        ]
        return Salvage(self._trace._replace(buffers=tuple(buffers)), partial(self._finish, lender))

    def _stream(self, buffer: Buffer, cpu: int, feed: tuple[Stored, int]) -> Stream:
        stored, weight = feed

        def blocks(pool: Pool) -> Iterator[Block]:
            items = self._noting_checksums(buffer, stored())
            return self._text(items) if buffer.latency else self._pages(buffer, cpu, items, pool)

        return Stream(cpu, blocks, weight)

    def _pages(
        self, buffer: Buffer, cpu: int, items: Iterable[Block | Hole], pool: Pool
    ) -> Iterator[Block]:
        def displayed(time: int) -> int:
            return self._correction.apply(array("Q", (time,)), not buffer.name, cpu)[0]

        form = self._form._replace(size=buffer.page_size)
        ordered = "tai" not in (buffer.clock, top_clock(self._trace))
        # The writer pads the top buffer up to the largest page of an instance.
        largest = max(each.page_size for each in self._trace.buffers)
        padding = 0 if buffer.name else largest // form.size - 1
        mender = Mender(self._findings, form, buffer.name, cpu, displayed)
        items_kept = trusted(items, self._tester, form, pool, ordered)
        yield from mender.blocks(items_kept, padding, self._time)
        self._time = mender.last or self._time

    def _text(self, items: Iterable[Block | Hole]) -> Iterator[Block]:
        for item in items:
            for part in (item,) if isinstance(item, Hole) else map(loaded, item.parts(1)):
                if isinstance(part, Hole):
                    self._findings.problems.append(problem(part.error)._replace(size=part.size))
                else:
                    yield part

    def _noting_checksums(
        self, buffer: Buffer, items: Iterable[Block | Hole]
    ) -> Iterator[Block | Hole]:
        name = f"the events of instance {buffer.name}" if buffer.name else "the events"
        unchecked = self._findings.unchecked
        for item in items:
            if name not in unchecked and isinstance(item, Block) and not has_checksum(item):
                unchecked[name] = None
            yield item

    def _census(self) -> Counter[int]:
        """The events of each id in the whole trace. Only an id with no format calls for it."""
        counts: Counter[int] = Counter()
        for buffer, feeds in self._feeds:
            count = partial(count_kinds, form=self._form._replace(size=buffer.page_size))
            for stored, _ in () if buffer.latency else feeds.values():
                blocks = (item for item in stored() if isinstance(item, Block))
                for found in self._pool.map(count, blocks):
                    counts.update(found)
        return counts

    def _finish(self, lender: str | None) -> None:
        tester, findings = self._tester, self._findings
        formatless = sum(tester.formatless.values())
        if lender and formatless + tester.misfits > findings.events - formatless:
            raise UnsupportedError(
                f"{lender}: its formats do not fit most events of {self._trace.name}; borrow them "
                "from a recording of the same events under the same kernel"
            )
        for kind, count in tester.formatless.items():
            findings.facts.append(f"{count} events have the id {kind}, whose format is missing")
