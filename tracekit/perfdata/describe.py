"""Changing what a recording says of its events: attrs, names, groups and formats."""

from collections.abc import Iterable, Sequence
from functools import cache

import construct as c

from tracekit import limits
from tracekit.ftrace.layout import Part
from tracekit.ftrace.tracing import ByteOrder, TracingData
from tracekit.io.structs import Layout, counted, integers
from tracekit.perfdata.layout import Feature, Sample, layouts
from tracekit.perfdata.model import Attr, PerfData
from tracekit.perfdata.pipe import pack_ids
from tracekit.perfdata.walk import sample_offsets, trailer_offsets

Group = tuple[str, int, int]  # its name, the index of its leader, and the number of its members


def changed(attr: Attr, byte_order: ByteOrder, **fields: int) -> Attr:
    """The attr with other values in some fields of its layout. Every other byte stays."""
    data = bytearray(attr.data)
    at = 0
    for field in layouts(byte_order).attr.subcons:
        if field.name in fields and at < len(data):
            data[at : at + field.sizeof()] = field.build(fields[field.name])
        at += field.sizeof()
    return Attr.parse(bytes(data), attr.ids, byte_order)


def id_places(attr: Attr) -> tuple[int, ...]:
    """Where a sample has its id, and how far before its end another record has; 0 for nowhere."""
    sides = sample_offsets(attr), trailer_offsets(attr)
    return tuple(side.get(Sample.IDENTIFIER) or side.get(Sample.ID, 0) for side in sides)


def with_attrs(perf: PerfData, attrs: Sequence[Attr], names: Sequence[str]) -> PerfData:
    """The recording with other attrs, described under `names` if they all have one."""
    order, size = perf.byte_order, max(len(attr.data) for attr in attrs)
    perf = perf._replace(attrs=tuple(attrs))
    if not all(names):
        return perf.without_features(Feature.EVENT_DESC)
    events = [
        {
            "attr": attr.resized(size, order).data,
            "id_count": len(attr.ids),
            "name": name,
            "ids": pack_ids(attr.ids, order),
        }
        for attr, name in zip(attrs, names, strict=True)
    ]
    body = {"count": len(events), "attr_size": size, "events": events}
    return perf.with_feature(Feature.EVENT_DESC, body)


def with_tracing(perf: PerfData, tracing: TracingData) -> PerfData:
    parts = b"".join(tracing.exact(part) for part in Part)
    return perf.with_feature(Feature.TRACING_DATA, tracing.preamble("0.6") + parts)


@cache
def _group_layout(byte_order: ByteOrder) -> Layout:
    u32, text = integers(byte_order)[1], layouts(byte_order).features[Feature.HOSTNAME]
    return counted(u32, c.Sequence(text, u32, u32), limits.FORMATS, "groups")


def groups(perf: PerfData) -> list[Group]:
    block = perf.features.get(Feature.GROUP_DESC)
    if block is None or not block.size:
        return []
    listed = block.cursor().parse(_group_layout(perf.byte_order), "feature GROUP_DESC")
    return [(name, leader, members) for name, leader, members in listed]


def with_groups(perf: PerfData, listed: Iterable[Group]) -> PerfData:
    rows = [list(group) for group in listed]
    if not rows:
        return perf.without_features(Feature.GROUP_DESC)
    return perf.with_feature(Feature.GROUP_DESC, _group_layout(perf.byte_order).build(rows))
