"""The records that open a pipe and stand for a file's header, both ways."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from tracekit import limits
from tracekit.errors import FormatError, LimitError, UnsupportedError
from tracekit.ftrace.tracing import ByteOrder
from tracekit.io.source import Source
from tracekit.model.blocks import Block, Extent, Memory
from tracekit.perfdata import build_ids
from tracekit.perfdata.framing import stored_runs
from tracekit.perfdata.layout import (
    EVENT_TYPE_BYTES,
    FEATURE_BITS,
    LARGEST_RECORD,
    PIPE_HEADER_BYTES,
    RECORD_HEADER_BYTES,
    SMALLEST_ATTR,
    Feature,
    Record,
    label,
    layouts,
    record,
)
from tracekit.perfdata.model import Attr, PerfData, Run
from tracekit.perfdata.walk import header

_OPENING = (Record.ATTR, Record.EVENT_TYPE, Record.TRACING_DATA, Record.BUILD_ID, Record.FEATURE)
_LOOKED_AHEAD = 4 << 20  # bytes past the opening records
_EMPTY_FEATURES = (Feature.BRANCH_STACK, Feature.STAT)


def unpack_ids(data: bytes, byte_order: ByteOrder) -> tuple[int, ...]:
    return struct.unpack_from(f"{'>' if byte_order == 'big' else '<'}{len(data) // 8}Q", data)


def pack_ids(ids: tuple[int, ...], byte_order: ByteOrder) -> bytes:
    return struct.pack(f"{'>' if byte_order == 'big' else '<'}{len(ids)}Q", *ids)


def late_records(source: Source, start: int, end: int, big: bool) -> list[Run]:
    """The attrs and formats that follow other records, as those of `perf inject --itrace` do."""
    found = []
    with suppress(FormatError):  # it is for the job that reads those records to report
        for run in stored_runs(source, start, min(end, start + _LOOKED_AHEAD), big):
            if header(run.data, 0, big)[0] in (Record.ATTR, Record.TRACING_DATA):
                found.append(run)
    return found


def without_late(stored: Iterable[Run], late: Sequence[Run], big: bool) -> Iterator[Run]:
    """A pipe's runs without the `late_records`, which are among its attrs and features."""
    offsets = {run.offset for run in late}
    for run in stored:
        if run.offset in offsets:
            continue
        if header(run.data, 0, big)[0] == Record.ATTR:
            cause = f"an event is described past the limit of {_LOOKED_AHEAD} bytes of records"
            raise LimitError(*run.place(0), cause)
        yield run


def read_opening(
    source: Source, end: int, byte_order: ByteOrder, late: Sequence[Run] = ()
) -> tuple[dict[str, Any], int]:
    """The fields of a `PerfData` that the first records give, and where the others start."""
    attrs: list[Attr] = []
    features: dict[int, Block] = {}
    event_types, build_ids = bytearray(), bytearray()
    start = PIPE_HEADER_BYTES
    last = None
    big = byte_order == "big"
    later = ((header(run.data, 0, big)[0], run.offset, run.data, run.payload) for run in late)
    for kind, at, data, payload in chain(_opening_records(source, end, big), later):
        body = data[RECORD_HEADER_BYTES:]
        if at == start:
            start += len(data) + (payload.size if payload else 0)
        if kind == Record.ATTR:
            size = int.from_bytes(body[4:8], byte_order) or SMALLEST_ATTR
            if not SMALLEST_ATTR <= size <= len(body):
                raise source.error(at, f"a record of {len(data)} bytes holds an attr of {size}")
            if len(attrs) == limits.FORMATS:
                raise LimitError(source.name, at, f"over the limit of {limits.FORMATS} events")
            attrs.append(Attr.parse(body[:size], unpack_ids(body[size:], byte_order), byte_order))
        elif kind == Record.FEATURE:
            last = int.from_bytes(body[:8], byte_order)
            if len(body) < 8 or last >= FEATURE_BITS:
                raise source.error(at, "a feature record names no feature")
            features[last] = Extent(source, at + RECORD_HEADER_BYTES + 8, len(body) - 8)
        elif kind == Record.EVENT_TYPE:
            event_types += body[:EVENT_TYPE_BYTES].ljust(EVENT_TYPE_BYTES, b"\0")
        elif kind == Record.BUILD_ID:
            build_ids += bytes(4) + data[4:]  # the feature's entries have no type
        elif payload:
            features[Feature.TRACING_DATA] = Extent(source, at + len(data), payload.size)
    end_mark = None
    # perf ends the list with an empty feature, numbered one past the last that it knows.
    if last == max(features, default=0) and not features[last].size and last not in _EMPTY_FEATURES:
        end_mark = last
        del features[last]
    if build_ids:
        features[Feature.BUILD_ID] = Memory(bytes(build_ids), Extent(source, 0, 0))
    fields = {"attrs": tuple(attrs), "features": features, "event_types": bytes(event_types)}
    return fields | {"end_mark": end_mark}, start


def _opening_records(
    source: Source, end: int, big: bool
) -> Iterator[tuple[int, int, bytes, Block | None]]:
    for run in stored_runs(source, PIPE_HEADER_BYTES, end, big):
        at = 0
        while at < run.size:
            kind, size = header(run.data, at, big)
            if kind not in _OPENING:
                return
            yield kind, run.offset + at, run.data[at : at + size], run.payload
            at += size


def opening_runs(perf: PerfData) -> Iterator[Run]:
    order = perf.byte_order
    bodies = layouts(order).bodies

    def fitted(kind: int, body: bytes, what: str) -> Run:
        if RECORD_HEADER_BYTES + len(body) > LARGEST_RECORD:
            raise UnsupportedError(
                f"{perf.name}: a pipe's records hold {LARGEST_RECORD} bytes, too few for {what}"
            )
        return Run(record(order, kind, body))

    for attr in perf.attrs:
        body = attr.resized(len(attr.data), order).data + pack_ids(attr.ids, order)
        yield fitted(Record.ATTR, body, f"an event with {len(attr.ids)} ids")
    for at in range(0, len(perf.event_types), EVENT_TYPE_BYTES):
        yield Run(record(order, Record.EVENT_TYPE, perf.event_types[at : at + EVENT_TYPE_BYTES]))
    listed = perf.without_features(Feature.TRACING_DATA, Feature.BUILD_ID, Feature.AUXTRACE)
    if perf.end_mark is not None:
        listed = listed.with_feature(max([perf.end_mark - 1, *listed.features]) + 1, b"")
    for bit, block in sorted(listed.features.items()):
        body = bodies[Record.FEATURE].build({"bit": bit, "body": block.load()})
        what = f"feature {label(Feature, bit)}; --drop feature:{bit} leaves it out"
        yield fitted(Record.FEATURE, body, what)
    if tracing := perf.features.get(Feature.TRACING_DATA):
        padded = Memory(tracing.load() + bytes(-tracing.size % 8))
        body = bodies[Record.TRACING_DATA].build({"size": padded.size})
        yield Run(record(order, Record.TRACING_DATA, body), payload=padded)
    for entry in build_ids.entries(perf):
        yield Run(Record.BUILD_ID.to_bytes(4, order) + entry[4:])
