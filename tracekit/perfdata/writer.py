"""A `PerfData` to a file, pipe or directory. The mirror of `reader`.

A recording that nothing has changed is checked and then moved as it is, with whatever lies
between its sections. Any other is laid out anew, so that no stale byte survives. The features that
hold offsets or times follow the records in a file, and are worked out as those go by.
"""

import os
import re
from collections.abc import Iterator

import construct as c

from tracekit.errors import UnsupportedError, UsageError
from tracekit.io.output import Outputs
from tracekit.io.pool import Pool
from tracekit.io.sink import Sink
from tracekit.io.source import Path
from tracekit.io.structs import integers
from tracekit.model.blocks import Block, Extent
from tracekit.perfdata import dialects
from tracekit.perfdata.compression import READER_BUFFER, codec_of, pack
from tracekit.perfdata.layout import (
    FEATURE_BITS,
    HEADER_BYTES,
    MAGICS,
    NO_HOST,
    OLD_MAGIC,
    PIPE_HEADER_BYTES,
    SECTION_BYTES,
    TRACEPOINT,
    ZSTD,
    Feature,
    Record,
    layouts,
    record,
    swap_words,
)
from tracekit.perfdata.model import PerfData, Run
from tracekit.perfdata.pipe import opening_runs, pack_ids
from tracekit.perfdata.walk import Walker, header, sample_span

_NOWHERE = {"offset": 0, "size": 0}


def write(perf: PerfData, outputs: Outputs, target: Path, pool: Pool) -> list[str]:
    """Write `perf` to `target`; returns notes for the summary."""
    pool.begin(perf.weight())
    folder, name = os.path.split(os.path.realpath(target))
    if folder == os.path.realpath(perf.name) and is_member(name):
        raise UsageError(f"{target}: would become a part of the recording {perf.name}")
    if not perf.companions:
        with outputs.create(target) as sink:
            _write_data(perf, sink, pool)
        return [*perf.notes, *dialects.notes(perf), *_cautions(perf)]
    if perf.form == "pipe":
        raise UnsupportedError(
            f"{perf.name}: a pipe has no place for kcore_dir; its file 'data' converts without it"
        )
    directory = outputs.directory(target, is_member)
    with directory.create("data") as sink:
        _write_data(perf, sink, pool)
    for name, source in perf.companions:
        with directory.create(name, source.access) as sink:
            sink.copy(source, 0, source.size)
    return [*perf.notes, "a directory, to keep kcore_dir"]


def _cautions(perf: PerfData) -> Iterator[str]:
    """What may have been asked for, but stops perf."""
    if perf.form == "pipe" and perf.big_endian:
        yield "on a little-endian machine, perf 6.1 reads a big-endian file but no such pipe"
    traces = any(attr.type == TRACEPOINT for attr in perf.attrs)
    if traces and not perf.features.keys() & {Feature.TRACING_DATA, Feature.SIMPLEPERF_META_INFO}:
        yield "perf refuses tracepoints without feature:1, which holds their formats"


def is_member(name: str) -> bool:
    """Whether perf puts a file of this relative path in a recording's directory."""
    return bool(re.fullmatch(r"data(\.[0-9]+)?|kcore_dir[^/]*/(kcore|kallsyms|modules)", name))


def _write_data(perf: PerfData, sink: Sink, pool: Pool) -> None:
    if source := perf.untouched():
        for run in perf.runs(pool):
            pool.advance(run.weight)
        sink.copy(source, 0, source.size)
    elif perf.form == "pipe":
        _write_pipe(_described(perf), sink, pool)
    else:
        _write_file(_described(perf), sink, pool)


def _described(perf: PerfData) -> PerfData:
    """With the features that say how the records are stored."""
    perf = perf.without_features(Feature.DIR_FORMAT)
    if perf.companions:
        perf = perf.with_feature(Feature.DIR_FORMAT, 0)
    if codec := codec_of(perf):
        if perf.big_endian and Feature.HOSTNAME not in perf.features:
            perf = perf.with_feature(Feature.HOSTNAME, NO_HOST)
        level = codec.level
        body = {"version": 0, "type": ZSTD, "level": level, "ratio": 0, "mmap_len": READER_BUFFER}
        return perf.with_feature(Feature.COMPRESSED, body)
    stated = perf.feature(Feature.COMPRESSED)
    return perf.without_features(Feature.COMPRESSED) if stated and stated.type else perf


def _magic(perf: PerfData) -> bytes:
    return OLD_MAGIC if perf.old_magic else MAGICS[perf.byte_order]


def _write_pipe(perf: PerfData, sink: Sink, pool: Pool) -> None:
    if perf.span_stale and Feature.SAMPLE_TIME in perf.features:
        # It comes before the samples here, so perf too leaves it empty.
        perf = perf.with_feature(Feature.SAMPLE_TIME, {"first": 0, "last": 0})
    head = {"magic": _magic(perf), "size": PIPE_HEADER_BYTES}
    sink.write(layouts(perf.byte_order).pipe_header.build(head))
    for run in opening_runs(perf):
        _write_run(run, sink)
    _write_records(perf._replace(span_stale=False), sink, pool)


def _write_file(perf: PerfData, sink: Sink, pool: Pool) -> None:
    order = perf.byte_order
    layout = layouts(order)
    size = max(len(attr.data) for attr in perf.attrs)
    head = {
        "magic": _magic(perf),
        "size": HEADER_BYTES,
        "attr_size": size + SECTION_BYTES,
        **dict.fromkeys(("attrs", "data", "event_types"), _NOWHERE),
        "bitmap": bytes(FEATURE_BITS // 8),
    }
    with sink.reserve(layout.header, head) as slot:
        entries = [
            (attr if len(attr.data) == size else attr.resized(size, order)).data
            + layout.section.build(_write_section(pack_ids(attr.ids, order), sink))
            for attr in perf.attrs
        ]
        head["attrs"] = _write_section(b"".join(entries), sink)
        if perf.event_types:
            head["event_types"] = _write_section(perf.event_types, sink)
        start = sink.tell()
        perf = dialects.shelved(_write_records(perf, sink, pool))
        if sink.tell() == start:
            sink.write(record(order, Record.FINISHED_ROUND))  # no data at all reads as killed
        head["data"] = {"offset": start, "size": sink.tell() - start}
        bits = sorted(perf.features)
        with sink.reserve(c.Array(len(bits), layout.section), [_NOWHERE] * len(bits)) as table:
            table.value = [_write_section(perf.features[bit], sink) for bit in bits]
        bitmap = sum(1 << bit for bit in bits).to_bytes(FEATURE_BITS // 8, "little")
        head["bitmap"] = swap_words(bitmap, perf.bitmap_word) if perf.big_endian else bitmap
        slot.value = head


def _write_section(contents: Block | bytes, sink: Sink) -> dict[str, int]:
    start = sink.tell()
    if isinstance(contents, Extent) and contents.size > 1 << 16:
        sink.copy(contents.source, contents.offset, contents.size)
    else:
        sink.write(contents if isinstance(contents, bytes) else contents.load())
    return {"offset": start, "size": sink.tell() - start}


def _write_run(run: Run, sink: Sink) -> None:
    sink.write(run.data)
    if run.payload:
        _write_section(run.payload, sink)


def _write_records(perf: PerfData, sink: Sink, pool: Pool) -> PerfData:
    """Returns `perf` with the features that depend on the records brought up to date."""
    big = perf.big_endian
    codec = codec_of(perf)
    timed = perf.span_stale and Feature.SAMPLE_TIME in perf.features
    walker = Walker(perf.attrs, big) if timed else None

    def prepare(run: Run) -> tuple[Run, int, tuple[int, int] | None]:
        span = sample_span(walker.table(run)) if walker else None
        return pack(run, codec, big) if codec else run, run.size, span

    runs = perf.runs(pool)
    u64 = integers(perf.byte_order)[2]
    index = bytearray()
    first = last = plain = stored = 0
    for run, size, span in pool.map(prepare, runs) if codec else map(prepare, runs):
        if run.payload and header(run.data, 0, big)[0] == Record.AUXTRACE:
            index += pack_ids((sink.tell(), run.size), perf.byte_order)
        if span:
            first, last = min(first or span[0], span[0]), max(last, span[1])
        _write_run(run, sink)
        plain, stored = plain + size, stored + run.size
        pool.advance(run.weight)
    if codec and stored:
        stated = perf.feature(Feature.COMPRESSED)
        perf = perf.with_feature(Feature.COMPRESSED, {**stated, "ratio": round(plain / stored)})
    if timed:
        perf = perf.with_feature(Feature.SAMPLE_TIME, {"first": first, "last": last})
    if index or Feature.AUXTRACE in perf.features:
        counted = Feature.SIMPLEPERF_META_INFO not in perf.features
        count = u64.build(len(index) // SECTION_BYTES) if counted else b""
        perf = perf.with_feature(Feature.AUXTRACE, count + bytes(index))
    return perf
