"""Two trace.dat files: their metadata by name, and their events CPU by CPU.

Pages that are equal byte for byte are passed unwalked. From the first that is not, a CPU is
compared row by row, so the packing of pages and the numbering of formats do not count.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from tracekit.events.gaps import gap_at
from tracekit.ftrace.layout import Part
from tracekit.inspect.diff_facts import (
    Difference,
    compare_facts,
    numbered,
    tracing_facts,
)
from tracekit.inspect.diff_rows import (
    KINDS,
    Judge,
    Pair,
    Rows,
    decoded,
    earlier,
    show_fields,
    time_of,
    told_apart,
)
from tracekit.io.pool import Pool
from tracekit.io.structs import encode
from tracekit.model.batch import LOST, Batch
from tracekit.model.blocks import Block, Memory, map_blocks
from tracekit.model.formats import Catalog
from tracekit.tracedat.batches import Walker, catalog
from tracekit.tracedat.clocks import correction
from tracekit.tracedat.layout import Id
from tracekit.tracedat.model import TraceDat
from tracekit.tracedat.options import option_name, top_clock

_OPTION_NAMES = {known.value: f" ({known.name})" for known in Id}


def facts(trace: TraceDat) -> dict[str, bytes]:
    found = tracing_facts(trace.tracing)
    found |= {"CPUs": b"%d" % trace.cpu_count, "clock": encode(top_clock(trace))}
    for buffer in trace.buffers:
        if buffer.name:
            found[f"instance {buffer.name}"] = encode(f"clock {buffer.clock or top_clock(trace)}")
    options = defaultdict(list)
    for option in trace.options:
        # Converters add and drop the count of CPUs as they need it; "CPUs" has its meaning.
        if option.id != Id.CPUCOUNT or len(option.data) != 4:
            options[option_name(option) + _OPTION_NAMES.get(option.id, "")].append(option.data)
    for name, values in options.items():
        found |= numbered(name, values)
    return found


def events(a: TraceDat, b: TraceDat, pool: Pool, limit: int) -> list[Difference]:
    """The earliest differences."""
    judge = _EventJudge(catalog(a), catalog(b))
    sides = _Side(a, pool), _Side(b, pool)
    formats = (Part.HEADERS, Part.FTRACE_FORMATS, Part.EVENT_FORMATS)
    alike = correction(a) == correction(b) and all(
        a.tracing.stored(part).load() == b.tracing.stored(part).load() for part in formats
    )
    pool.begin(a.weight() + b.weight())
    found: list[Pair] = []
    for key in {**sides[0].streams, **sides[1].streams}:
        left, right = (side.blocks(key) for side in sides)
        sizes = {side.page_size(key) for side in sides}
        if alike and len(sizes) == 1:
            left, right = _after_common_pages(left, right, pool)
        pairs = judge.mismatches(sides[0].batches(key, left), sides[1].batches(key, right))
        found = sorted([*found, *islice(pairs, limit)], key=time_of)[:limit]
    return [*compare_facts(_latency(a, pool), _latency(b, pool)), *map(judge.describe, found)]


def _latency(trace: TraceDat, pool: Pool) -> dict[str, bytes]:
    return {
        f"latency text {buffer.name}".strip(): b"".join(
            block.load() for stream in buffer.streams for block in stream.blocks(pool)
        )
        for buffer in trace.buffers
        if buffer.latency
    }


class _Side:
    """The streams of one trace, by the buffer's name and the CPU."""

    def __init__(self, trace: TraceDat, pool: Pool) -> None:
        self.streams = {(b.name, s.cpu): (index, s) for index, b, s in trace.streams()}
        self._walker = Walker(trace)
        self._pool = pool

    def page_size(self, key: tuple[str, int]) -> int:
        return self._walker.forms[self.streams[key][0]].size if key in self.streams else 0

    def blocks(self, key: tuple[str, int]) -> Iterable[Block]:
        return self.streams[key][1].blocks(self._pool) if key in self.streams else ()

    def batches(self, key: tuple[str, int], blocks: Iterable[Block]) -> Iterator[Batch]:
        def walk(block: Block) -> Batch:
            return self._walker(block, self.streams[key][0], key[1])

        return map_blocks(self._pool, walk, blocks)


def _after_common_pages(
    a: Iterable[Block], b: Iterable[Block], pool: Pool
) -> tuple[Iterable[Block], Iterable[Block]]:
    """What is left of two streams, from at or before the first page in which they differ."""
    loaded = [map_blocks(pool, lambda block: Memory(block.load(), block), side) for side in (a, b)]
    held = [Memory(b""), Memory(b"")]
    at = [0, 0]
    while True:
        for side in (0, 1):
            if at[side] == held[side].size:
                held[side], at[side] = next(loaded[side], Memory(b"")), 0
        size = min(held[0].size - at[0], held[1].size - at[1])
        if not size or not held[0].data.startswith(memoryview(held[1].data)[at[1] :][:size], at[0]):
            break
        at = [at[0] + size, at[1] + size]
    left, right = (
        chain([Memory(held[side].data[at[side] :], held[side], at[side])], loaded[side])
        for side in (0, 1)
    )
    return left, right


class _EventJudge(Judge):
    skip = 2

    def __init__(self, a: Catalog, b: Catalog) -> None:
        super().__init__()
        self._catalogs = a, b

    def settle(self, a: Rows, b: Rows) -> Pair | None:
        marks = [_marks(side, c) for side, c in zip((a, b), self._catalogs, strict=True)]
        if any(marks):
            counts = [mark and gap_at(c, mark, 0).events for mark, c in self._each(marks)]
            return None if all(marks) and counts[0] == counts[1] else (marks[0], marks[1])
        pair = left, right = earlier(a, b)
        return None if left and right and self._same(left, right) else pair

    def _each(self, rows: Iterable[Batch | None]) -> Iterator[tuple[Batch | None, Catalog]]:
        return zip(rows, self._catalogs, strict=True)

    def _same(self, a: Batch, b: Batch) -> bool:
        left, right = self._catalogs
        one, other = left.format(a.kind[0]), right.format(b.kind[0])
        twins = one[1:4] == other[1:4] if one and other else a.kind == b.kind
        if twins and left.big_endian == right.big_endian:
            if a.kind[0] < KINDS:
                self.twins[a.kind[0]] = b.kind[0]
            return a.data[self.skip :] == b.data[self.skip :]
        return a.pid == b.pid and decoded(left, a) == decoded(right, b)

    def describe(self, pair: Pair) -> Difference:
        row, known = next((row, c) for row, c in self._each(pair) if row)
        instance = known.instances[row.buffer[0]]
        where = f"CPU {row.cpu[0]}" + (f" of instance {instance}" if instance else "")
        time = time_of(pair)
        left, right = told_apart([r and _show(r, c) for r, c in self._each(pair)], pair, self.skip)
        return Difference(f"{where} at {known.timescale.show(time)}", left, right, time)


def _marks(rows: Rows, known: Catalog) -> Batch | None:
    """The marks that come next, as one: a packer may join those with no event between them."""
    found = []
    while rows.batch and rows.batch.kind[rows.row] == LOST:
        found.append(rows.pop())
    counts = [gap_at(known, mark, 0).events for mark in found if mark]
    if not (last := found[-1] if found else None):
        return None
    total = sum(filter(None, counts)) % (1 << 64)
    data = b"" if None in counts else total.to_bytes(8, "big" if known.big_endian else "little")
    last.size[0] = len(data)
    return last._replace(data=data)


def _show(row: Batch, known: Catalog) -> str:
    if row.kind[0] == LOST:
        count = gap_at(known, row, 0).events
        return "events lost" if count is None else f"{count} events lost"
    name, fields = decoded(known, row)
    return f"{name} (pid {row.pid[0]}) {show_fields(fields)}".rstrip()
