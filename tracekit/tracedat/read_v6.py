"""Version 6, from the CPU count on. The mirror of `write_v6`."""

from typing import Any

from tracekit import limits
from tracekit.ftrace.tracing import TracingData
from tracekit.io.source import Source
from tracekit.io.structs import Cursor
from tracekit.tracedat.contents import Claim, Contents, cpu_name
from tracekit.tracedat.layout import FLYRECORD_TAG, LATENCY_TAG, OPTIONS_TAG, Id
from tracekit.tracedat.model import Buffer, Option, TraceDat
from tracekit.tracedat.options import active_clock


def read_v6(source: Source, cursor: Cursor, tracing: TracingData) -> TraceDat:
    contents = Contents(source, tracing)
    cpus = cursor.parse(contents.layout.cpu_count, "the CPU count")
    instances = _read_options(contents, cursor) if _skip(cursor, OPTIONS_TAG) else []
    contents.within(cpus * len(instances), limits.STREAMS, "buffers times CPUs", cursor.at)
    contents.claim([Claim(0, cursor.at, "the metadata")])
    if _skip(cursor, LATENCY_TAG):
        clocks = [active_clock(o.data) for o in contents.options if o.id == Id.TRACECLOCK]
        text = contents.text_stream(cursor.at, source.size - cursor.at)
        contents.buffers.append(Buffer("", "".join(clocks[-1:]), tracing.page_size, (text,), True))
        return contents.finish(cpus, 6)
    _read_buffer(contents, cursor, "", cpus, None)
    for instance, position in instances:
        cursor.seek(instance.offset)
        _read_buffer(contents, cursor, instance.name, cpus, position)
    return contents.finish(cpus, 6)


def _skip(cursor: Cursor, tag: bytes) -> bool:
    found = cursor.peek(len(tag)) == tag
    cursor.at += len(tag) * found
    return found


def _read_options(contents: Contents, cursor: Cursor) -> list[tuple[Any, int]]:
    """Gather the options. Returns each instance, with its position among them."""
    layout = contents.layout
    instances = []
    while not _skip(cursor, b"\0\0"):
        offset = cursor.at
        option = cursor.parse(layout.option, "an option")
        contents.within(len(contents.options), limits.OPTIONS, "options", offset)
        if option.id == Id.BUFFER:
            body = Cursor.in_bytes(option.data, cursor.name, offset)
            instances.append((body.parse(layout.v6_instance, "an instance"), len(contents.options)))
            contents.within(len(instances), limits.BUFFERS, "instances", offset)
        else:
            contents.add_option(Option(option.id, option.data), offset)
    return instances


def _read_buffer(
    contents: Contents, cursor: Cursor, name: str, cpus: int, position: int | None
) -> None:
    start = cursor.at
    what = f"the table of instance {name}" if name else "the table of CPUs"
    found = cursor.peek(len(FLYRECORD_TAG))
    if len(found) == len(FLYRECORD_TAG) and found != FLYRECORD_TAG:
        raise contents.source.error(start, f"{what} should start here, but {found!r} does")
    table = cursor.parse(contents.layout.v6_table(cpus), what).cpus
    claims = [Claim(row.offset, row.size, cpu_name(name, cpu)) for cpu, row in enumerate(table)]
    contents.claim([Claim(start, cursor.at - start, what), *claims])
    page_size = contents.tracing.page_size
    streams = (
        contents.plain_stream(cpu, claim, page_size)
        for cpu, claim in enumerate(claims)
        if claim.size
    )
    clock = _clock(contents, cursor)
    contents.buffers.append(Buffer(name, clock, page_size, tuple(streams), position=position))


def _clock(contents: Contents, cursor: Cursor) -> str:
    """The clock string after a table. Old files have padding there instead."""
    size = int.from_bytes(cursor.peek(8), contents.tracing.byte_order)
    if not 0 < size <= limits.NAME_BYTES:
        return ""
    return active_clock(cursor.parse(contents.layout.v6_clock, "the clock's name"))
