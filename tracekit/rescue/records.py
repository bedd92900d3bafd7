"""Which records of a perf.data can be trusted.

Only a record's size leads to the next, so after a bad one the file is searched for a chain of
possible headers. The record before a bad header goes too: the damage most likely began in it.

perf compresses all records as one stream, which cannot be entered in the middle. So a fault there
costs every compressed record up to one that starts a frame, as each of ours does.
"""

import re
import struct
from array import array
from collections.abc import Iterator
from itertools import chain

from tracekit.errors import FormatError, TruncatedError
from tracekit.io.codecs import Zstd
from tracekit.io.pool import Pool
from tracekit.io.source import Source
from tracekit.model.batch import column
from tracekit.model.blocks import Extent
from tracekit.perfdata.compression import Unpacker
from tracekit.perfdata.framing import PACKED, measure, stored_runs
from tracekit.perfdata.layout import FEATURE_BITS, SIMPLEPERF_RECORDS, Record, Sample, label, record
from tracekit.perfdata.model import PerfData, Run
from tracekit.perfdata.samples import Samples
from tracekit.perfdata.walk import Walker, header, rows_of, trailer_offsets
from tracekit.rescue.features import foreign
from tracekit.rescue.findings import Findings, Problem, problem
from tracekit.rescue.scrutiny import Tally, tally
from tracekit.rescue.stored import Hole
from tracekit.rescue.strays import TYPES, Strays

_TYPES = (*TYPES, *SIMPLEPERF_RECORDS)
_BODIES = {  # the least that each type holds
    Record.MMAP: 33,
    Record.MMAP2: 65,
    Record.COMM: 9,
    Record.FORK: 24,
    Record.EXIT: 24,
    Record.LOST: 16,
    Record.LOST_SAMPLES: 8,
    Record.THROTTLE: 24,
    Record.UNTHROTTLE: 24,
    Record.READ: 16,
    Record.AUX: 24,
    Record.ITRACE_START: 8,
    Record.SWITCH_CPU_WIDE: 8,
    Record.NAMESPACES: 16,
    Record.KSYMBOL: 17,
    Record.BPF_EVENT: 16,
    Record.CGROUP: 9,
    Record.TEXT_POKE: 12,
    Record.BUILD_ID: 29,
    Record.AUXTRACE_INFO: 8,
    Record.AUXTRACE: 40,
    Record.AUXTRACE_ERROR: 32,
    Record.STAT: 40,
    Record.STAT_ROUND: 16,
    Record.TIME_CONV: 24,
    Record.FEATURE: 8,
    Record.ATTR: 64,
}
_NEVER = 0xFFFF_FFFF
_CHAIN = 4  # possible headers in a row that are no accident
_FIRST_READ = _WINDOW = 1 << 12  # small, so that dense damage costs no more than its bytes

Tested = tuple[Run, Tally]


class Records:
    def __init__(self, perf: PerfData, findings: Findings) -> None:
        self._perf = perf
        self._big = big = perf.big_endian
        self._findings = findings
        self._walker = Walker(perf.attrs, big)
        self._samples = Samples(perf.attrs, big)
        self._strays = Strays(perf, findings)
        self._least = column("I", _TYPES[-1] + 1, _NEVER)
        for kind in _TYPES:
            self._least[kind] = 8 + _BODIES.get(kind, 0)
        unknown_fields = any(attr.sample_type & ~sum(Sample) for attr in perf.attrs)
        self._slack = _NEVER if unknown_fields or foreign(perf) else 7
        low = rb"[\x01-\x1f\x40-\x5f]"
        self._start = re.compile(rb"(?=\0\0\0%s)" % low if big else rb"(?=%s\0\0\0)" % low)

    def runs(self, stretch: Extent, pool: Pool) -> Iterator[Run]:
        """The trusted records of one file, with a LOST record for each gap."""
        findings = self._findings
        gap: Problem | None = None
        last = 0
        for item in self._unpacked(stretch, pool):
            if isinstance(item, Hole):
                if not gap:
                    gap = problem(item.error)._replace(loses_events=True, start=last or None)
                    yield self._mark(last)
                gap = gap._replace(size=gap.size + item.size)
                continue
            run, found = item
            if gap and found.samples:
                findings.problems.append(gap._replace(end=found.first or None))
                gap = None
            findings.events += found.samples
            findings.marks += found.marks
            last = found.last or last
            yield self._strays.without(run, found.strays)
        if gap:
            findings.problems.append(gap)

    def _mark(self, time: int) -> Run:
        """The count is 0, since it is unknown, and so are the task and the CPU."""
        attr, order = self._perf.attrs[0], ">" if self._big else "<"
        key = struct.pack(f"{order}Q", attr.ids[0] if attr.ids else 0)
        words = {
            Sample.TIME: struct.pack(f"{order}Q", time),
            Sample.TID: struct.pack(f"{order}ii", -1, -1),
            Sample.CPU: struct.pack(f"{order}ii", -1, 0),
        }
        fields = [field for field in reversed(trailer_offsets(attr)) if field]
        trailer = b"".join(words.get(Sample(field), key) for field in fields)
        return Run(record(self._perf.byte_order, Record.LOST, key + bytes(8) + trailer))

    def _unpacked(self, stretch: Extent, pool: Pool) -> Iterator[Tested | Hole]:
        """Plain records, and those from compressed ones. Unpacking starts anew after each fault."""
        stored = self._stored(stretch)
        waiting: list[Tested | Hole] = []  # read ahead by an unpacker that then failed
        broken = False
        while item := waiting.pop(0) if waiting else next(stored, None):
            if isinstance(item, Hole) or not self._frame(item[0]):
                broken = broken or isinstance(item, Hole)
                yield item
            elif broken and not self._frame(item[0]).startswith(Zstd.magic):
                error = item[0].error(0, "a compressed record depends on one that is lost")
                yield Hole(error, item[0].size)
            else:
                if not Zstd().has_checksum(self._frame(item[0])):
                    self._findings.unchecked["the records"] = None
                waiting.insert(0, item)
                yield from self._inflated(waiting, stored, pool)
                broken = True

    def _inflated(
        self, waiting: list[Tested | Hole], stored: Iterator[Tested | Hole], pool: Pool
    ) -> Iterator[Tested | Hole]:
        """Unpack up to the next hole or fault. What is not dealt with stays in `waiting`."""

        def feed() -> Iterator[Run]:
            for item in chain(list(waiting), map(noted, stored)):
                if isinstance(item, Hole):
                    return
                yield item[0]

        def noted(item: Tested | Hole) -> Tested | Hole:
            waiting.append(item)
            return item

        def done_with(offset: int) -> int:
            """Forget the records up to `offset`; returns their size."""
            size = 0
            while waiting and not isinstance(item := waiting[0], Hole) and item[0].offset <= offset:
                size += item[0].size
                del waiting[0]
            return size

        held: Tested | None = None
        fault = None
        try:
            for run in Unpacker(self._big, eager=True).runs(feed(), pool):
                found = self._test(run)
                if held:
                    yield held
                    done_with(held[0].offset)
                held = run, found
        except FormatError as error:
            fault = error
        garbled = None if isinstance(fault, TruncatedError) else fault
        # With no checksum, all that came from the same compressed record is in doubt.
        if held and not (garbled and held[0].offset >= garbled.offset):
            yield held
            done_with(held[0].offset)
        size = done_with(garbled.offset if garbled else 1 << 64)
        if fault and (garbled or not waiting):  # else the hole that follows has cut a record
            yield Hole(fault, size)

    def _frame(self, run: Run) -> bytes:
        """How the zstd bytes of a compressed record start; empty for any other record."""
        kind = header(run.data, 0, self._big)[0]
        start = 8 if kind == Record.COMPRESSED else 16
        return run.data[start : start + 5].ljust(5) if kind in PACKED else b""

    def _stored(self, stretch: Extent) -> Iterator[Tested | Hole]:
        source = stretch.source
        at, end = stretch.offset, stretch.offset + stretch.size
        while at < end:
            held: Tested | None = None
            run = None
            try:
                for run in stored_runs(source, at, end, self._big, _FIRST_READ):
                    found = self._test(run)
                    if held:
                        yield held
                    held, run = (run, found), None
                yield from filter(None, [held])
                return
            except FormatError as error:
                runs = list(filter(None, [held and held[0], run]))
                kept, fault = self._before(error, runs, source)
            yield from ((each, self._test(each)) for each in kept)
            lost = kept[-1].offset + kept[-1].weight if kept else held[0].offset if held else at
            at = self._next_record(stretch, lost + 8)
            yield Hole(fault, at - lost)

    def _before(
        self, error: FormatError, runs: list[Run], source: Source
    ) -> tuple[list[Run], FormatError]:
        """What can be kept of the last runs, and the first fault in them."""
        while runs and error.offset < runs[-1].offset + runs[-1].size:
            last = _up_to(runs.pop(), error.offset)
            runs += [last] * bool(last.size)
            try:
                self._test(last)
            except FormatError as earlier:
                error = earlier
        head = source.read(error.offset, max(min(source.size - error.offset, 8), 0))
        kind = header(head, 0, self._big)[0] if len(head) == 8 else Record.SAMPLE
        if kind not in _TYPES:
            error = source.error(error.offset, f"a record has the impossible type {kind}")
        if runs and not isinstance(error, TruncatedError):
            table = self._walker.table(runs[-1])
            # Only a sample shows that its own size, which led here, was right.
            if kind not in _TYPES or table.type[-1] != Record.SAMPLE:
                last = _up_to(runs.pop(), table.run.offset + table.at[-2])
                runs += [last] * bool(last.size)
        return runs, error

    def _test(self, run: Run) -> Tally:
        table = self._walker.table(run)
        found = tally(table, self._samples.locate(table), self._least, self._slack)
        if found.misfit >= 0:
            kind, size = table.type[found.misfit], len(table.record(found.misfit))
            cause = f"a record of type {label(Record, kind)} cannot have {size} bytes"
            if kind not in _TYPES:
                cause = f"a record has the impossible type {kind}"
            elif kind == Record.SAMPLE and table.attr[found.misfit] < 0:
                cause = "a sample has an id that belongs to none of the file's events"
            raise run.error(table.at[found.misfit], cause)
        for row in rows_of(table, [Record.FEATURE]) if self._perf.form == "pipe" else ():
            if int.from_bytes(table.record(row)[8:16], self._perf.byte_order) >= FEATURE_BITS:
                raise run.error(table.at[row], "a feature record names no feature")
        if table.type[:1] == array("I", (Record.COMPRESSED2,)):
            size = int.from_bytes(run.data[8:16], self._perf.byte_order)
            if 16 + size > run.size:
                raise run.error(0, f"a compressed record of {run.size} bytes claims to hold {size}")
        return found._replace(strays=self._strays.find(table))

    def _next_record(self, stretch: Extent, start: int) -> int:
        source, end = stretch.source, stretch.offset + stretch.size
        first = end
        for base in range(start, end, _WINDOW):
            if base >= first:
                break
            for match in self._start.finditer(source.read(base, min(_WINDOW + 3, end - base))):
                if (at := base + match.start()) >= first:
                    break
                # A false header can lead far ahead, so the search goes on up to where it leads.
                first = min(first, self._chain(stretch, at) or end)
        return first

    def _chain(self, stretch: Extent, start: int) -> int | None:
        """Where to go on, if records seem to start at `start`."""
        source, end = stretch.source, stretch.offset + stretch.size
        links: list[tuple[int, int]] = []
        at = start
        while len(links) < _CHAIN and at != end:
            if at + 8 > end:
                return None
            head = source.read(at, 8)
            kind, size = header(head, 0, self._big)
            if kind not in _TYPES or size < self._least[kind] or at + size > end:
                return None
            if kind == Record.AUXTRACE and size >= 16:
                size = sum(measure(Run(source.read(at, size)), 0, self._big))
            links.append((kind, at))
            at += size
        # Stray bytes can look like a header whose size leads to a true one. A sample has more to
        # be tested by, and so has a compressed record.
        kind = links[0][0]
        if kind == Record.SAMPLE or (kind in PACKED and self._perf.compression != "none"):
            return start
        return links[1][1] if links[1:] else None


def _up_to(run: Run, offset: int) -> Run:
    data = run.data[: offset - run.offset]
    return Run(data, run.file, run.offset, len(data), verbatim=True)
