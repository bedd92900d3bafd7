"""Two perf.data files: their attrs and features by name, and their records in perf's order.

What only says how a file is stored does not count: its rounds, its index of the hardware trace,
its span of time, its compression, and the records in which a pipe names its events.
"""

from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import compress, islice

from tracekit.errors import FormatError
from tracekit.inspect.diff_facts import Difference, tracing_facts
from tracekit.inspect.diff_loop import lengths, wanted_kinds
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
from tracekit.io.structs import decode, encode
from tracekit.model.batch import Batch, column
from tracekit.model.blocks import BLOCK_BYTES
from tracekit.model.rows import rows_of_kind, take
from tracekit.perfdata import build_ids
from tracekit.perfdata.backlog import in_turn
from tracekit.perfdata.catalog import catalog, tracing_data
from tracekit.perfdata.layout import NAME_UPDATE, Feature, Flag, Record, label, layouts
from tracekit.perfdata.model import PerfData, Run
from tracekit.perfdata.pipe import pack_ids
from tracekit.perfdata.rounds import Rounds, sort
from tracekit.perfdata.samples import Samples
from tracekit.perfdata.walk import Table, Walker

_STORAGE = (Feature.AUXTRACE, Feature.SAMPLE_TIME, Feature.DIR_FORMAT, Feature.COMPRESSED)
_USER_EVENTS = (Record.AUXTRACE, Record.STAT, Record.STAT_ROUND)
# The kernel's records that describe tasks and code. They are metadata, which `strip` thins out.
_DESCRIPTIONS = (
    *(Record.MMAP, Record.MMAP2, Record.COMM, Record.FORK, Record.EXIT, Record.NAMESPACES),
    *(Record.KSYMBOL, Record.BPF_EVENT, Record.CGROUP, Record.TEXT_POKE),
)


def facts(perf: PerfData) -> dict[str, bytes]:
    tracing = tracing_data(perf)
    found = tracing_facts(tracing) if tracing else {}
    found["byte order"] = encode(perf.byte_order)
    for index, system, name in catalog(perf).names():
        attr, number = perf.attrs[index], index + 1
        found[f"name of event {number}"] = encode(f"{system}:{name}")
        # Its size, and the zeros that fill it, depend on the version of perf that wrote it.
        found[f"attr of event {number}"] = attr.data[:4] + bytes(4) + attr.data[8:].rstrip(b"\0")
        found[f"ids of event {number}"] = pack_ids(attr.ids, perf.byte_order)
    for bit in sorted(perf.features.keys() - {*_STORAGE, Feature.TRACING_DATA, Feature.BUILD_ID}):
        found[f"feature {label(Feature, bit)}"] = _feature(perf, bit)
    for entry in build_ids.entries(perf):
        name = "build id of " + decode(build_ids.path_of(entry))
        found[name] = found.get(name, b"") + encode(entry[4:6].hex() + entry[8:36].hex())
    for name, source in perf.companions:
        digest = sha256()
        for at in range(0, source.size, BLOCK_BYTES):
            digest.update(source.read(at, min(BLOCK_BYTES, source.size - at)))
        found[name] = encode(f"SHA-256 {digest.hexdigest()}")
    return found


def _feature(perf: PerfData, bit: int) -> bytes:
    """As text, if it is one."""
    if bit in layouts(perf.byte_order).features:
        with suppress(FormatError):  # other recorders have their own forms
            value = perf.feature(bit)
            value = " ".join(value) if bit == Feature.CMDLINE and value else value
            if isinstance(value, str):
                return encode(value)
    return perf.features[bit].load()


def events(a: PerfData, b: PerfData, pool: Pool, events_only: bool, limit: int) -> list[Difference]:
    """The first differences. Files that agree as they lie need no sorting."""

    def mismatches(order: Callable[[PerfData, Pool, bool], Iterator[Batch]]) -> Iterator[Pair]:
        pool.begin(a.weight() + b.weight())
        return _RecordJudge().mismatches(*(order(perf, pool, events_only) for perf in (a, b)))

    if not any(mismatches(_as_stored)):
        return []
    return [_describe(pair, a, b) for pair in islice(mismatches(_as_due), limit)]


def _as_stored(perf: PerfData, pool: Pool, events_only: bool) -> Iterator[Batch]:
    return (take(batch, mask) for _, batch, mask in _records(perf, pool, events_only))


def _as_due(perf: PerfData, pool: Pool, events_only: bool) -> Iterator[Batch]:
    rounds = Rounds(bool(perf.attrs[0].flags & Flag.SAMPLE_ID_ALL))

    def stamped() -> Iterator[tuple[Batch, int]]:
        for table, batch, mask in _records(perf, pool, events_only):
            rows = array("I", compress(range(table.rows), mask))
            yield sort(take(batch, mask), rows, rounds.due(table)), rounds.shown

    return (batch._replace(time=batch.raw_time) for batch in in_turn(stamped(), pool.spool_dir))


def _records(
    perf: PerfData, pool: Pool, events_only: bool
) -> Iterator[tuple[Table, Batch, bytearray]]:
    """Rows that are whole records, and whose kind is their type; and which of them count."""
    walker = Walker(perf.attrs, perf.big_endian)
    metadata = {*_DESCRIPTIONS, *range(Record.ATTR, 128)}.difference(_USER_EVENTS)
    skipped = metadata if events_only else {Record.FINISHED_ROUND}
    wanted = bytes(kind not in skipped for kind in range(128))
    for run in perf.runs(pool):
        pool.advance(run.weight)
        table = walker.table(run)
        data, sizes = run.data, lengths(table.at)
        if run.payload and table.rows:
            digest = sha256()
            for part in run.payload.parts(BLOCK_BYTES):
                digest.update(part.load())
            data += digest.digest()
            sizes[0] = len(data)
        places = table.at[:-1], sizes, table.type, table.tid, table.cpu, column("I", table.rows)
        batch = Batch(data, table.time, table.time, *places)
        mask = wanted_kinds(batch, wanted)
        for row in rows_of_kind(batch, Record.EVENT_UPDATE):
            if int.from_bytes(batch.payload(row)[8:16], perf.byte_order) == NAME_UPDATE:
                mask[row] = 0
        yield table, batch, mask


class _RecordJudge(Judge):
    def __init__(self) -> None:
        super().__init__()
        self.twins = array("i", range(KINDS))

    def settle(self, a: Rows, b: Rows) -> Pair | None:
        """Not all records have a time, so the first sign of an extra one is what follows."""
        left, right = a.peek(), b.peek()
        if left and right and left.data == right.data:
            a.advance(1)
            b.advance(1)
            return None
        if left and _comes_later(left, b):
            return None, b.pop()
        if right and _comes_later(right, a):
            return a.pop(), None
        return earlier(a, b)


def _comes_later(row: Batch, rows: Rows) -> bool:
    batch = rows.batch
    return batch is not None and batch.data.find(row.data, batch.offset[rows.row]) >= 0


def _describe(pair: Pair, a: PerfData, b: PerfData) -> Difference:
    texts = [row and _show(row, perf) for row, perf in zip(pair, (a, b), strict=True)]
    time = time_of(pair)
    what = f"record at {catalog(a).timescale.show(time)}" if time else "record with no time"
    left, right = told_apart(texts, pair)
    return Difference(what, left, right, time)


def _show(row: Batch, perf: PerfData) -> str:
    who = [f"{name} {n}" for name, n in (("pid", row.pid[0]), ("CPU", row.cpu[0])) if n >= 0]
    task = f" ({', '.join(who)})" if who else ""
    if row.kind[0] != Record.SAMPLE:
        return f"{label(Record, row.kind[0])}{task}"
    table = Walker(perf.attrs, perf.big_endian).table(Run(bytes(row.data), perf.name))
    samples = Samples(perf.attrs, perf.big_endian)
    batch = samples.rows(table, samples.locate(table), None, False).batch
    name, fields = decoded(catalog(perf), batch)
    return f"{name}{task} {show_fields(fields)}"
