"""A perf.data file, pipe or directory to a `PerfData`. The mirror of `writer`.

Opening reads the header, the attrs and the feature table, and checks that every section lies in
the file. Records and feature bodies are read when something asks for them.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import reduce
from typing import Any, NamedTuple

from tracekit import limits
from tracekit.errors import InputError, LimitError, TruncatedError, UnsupportedError
from tracekit.ftrace.tracing import ByteOrder
from tracekit.io.pool import Pool
from tracekit.io.source import Access, Path, Source, open_source
from tracekit.io.structs import Cursor
from tracekit.model.blocks import Block, Extent
from tracekit.perfdata.compression import unpack
from tracekit.perfdata.dialects import unshelved
from tracekit.perfdata.framing import PACKED, stored_runs
from tracekit.perfdata.layout import (
    FEATURE_BITS,
    HEADER_BYTES,
    MAGICS,
    OLD_HEADER_BYTES,
    OLD_MAGIC,
    PIPE_HEADER_BYTES,
    SECTION_BYTES,
    SMALLEST_ATTR,
    ZSTD,
    Feature,
    label,
    layouts,
    swap_words,
)
from tracekit.perfdata.model import Attr, Original, PerfData, Run
from tracekit.perfdata.pipe import late_records, read_opening, unpack_ids, without_late

_LARGEST_ATTR = 4096  # the kernel's own bound is a page
_CHATTER = rb"(?:\[ perf record: [ -~]*\n)+\Z"  # standard error, sent to the same file


class KilledError(TruncatedError):
    """`perf record` never finished the header: the records have no size, and no features follow."""


class Head(NamedTuple):
    """What lies before the records. It can be read even where the rest is damaged."""

    recording: PerfData  # with no records, and in the file form with no features
    start: int  # of the records
    end: int  # as the header claims; `start` if the recording was killed
    bits: tuple[int, ...] = ()  # of the features in the table at `end`
    late: Sequence[Run] | None = None  # of a pipe, if they were looked for: see `late_records`


def recognise(head: bytes) -> bool:
    """Also true of a file that was cut inside its magic, so that it is named as truncated."""
    magics = (*MAGICS.values(), OLD_MAGIC)
    return len(head) >= 4 and any(magic.startswith(head[:8]) for magic in magics)


def read(source: Source) -> PerfData:
    """A file or pipe. The caller closes `source`."""
    perf = _read(source)
    if perf.feature(Feature.DIR_FORMAT):
        raise UnsupportedError(
            f"{source.name}: its samples lie in the data.N files beside it: name their directory"
        )
    return perf._replace(original=Original(source, perf))


def read_directory(path: Path, spool_dir: str | None = None) -> tuple[PerfData, list[Source]]:
    """What `--threads` or `--kcore` wrote, and its open files, which the caller closes."""
    name = os.fspath(path)
    parts, companions = directory_members(name)
    sources: dict[str, Source] = {}
    with ExitStack() as on_failure:
        for member in ("data", *parts, *companions):
            known = recognise if member == "data" else lambda head: True
            source = open_source(os.path.join(name, member), known, spool_dir)
            sources[member] = on_failure.enter_context(closing(source))
        perf = _read(sources["data"], [sources[part] for part in parts])
        if perf.feature(Feature.DIR_FORMAT) and not parts:
            raise InputError(f"{name}: the data.N files that hold its samples are missing")
        on_failure.pop_all()
    access = reduce(Access.common, (sources[part].access for part in parts), perf.access)
    others = tuple((member, sources[member]) for member in companions)
    return perf._replace(name=name, access=access, companions=others), list(sources.values())


def directory_members(name: str) -> tuple[list[str], list[str]]:
    """The `data.N` files of a directory in order, and the files of its `kcore_dir`s."""
    try:
        entries = sorted(os.listdir(name))
        companions = [
            f"{entry}/{file}"
            for entry in entries
            if entry.startswith("kcore_dir")
            for file in sorted(os.listdir(os.path.join(name, entry)))
        ]
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    if "data" not in entries:
        raise InputError(f"{name}: is a directory, and not one of perf's: it has no file 'data'")
    count = sum(bool(re.fullmatch(r"data\.[0-9]+", entry)) for entry in entries)
    # perf numbers them without gaps, so opening these names a missing one.
    return [f"data.{number}" for number in range(count)], companions


def _read(source: Source, parts: Sequence[Source] = ()) -> PerfData:
    head = read_head(source, look_ahead=True)
    perf = head.recording
    if perf.form == "file":
        if head.end == head.start:
            raise KilledError(
                source.name,
                head.start,
                "the recording was killed, or is still running: its header gives the data no size",
            )
        source.require(head.start, head.end - head.start, "the records")
        perf = perf._replace(features=read_features(source, head))
    stretches = [Extent(source, head.start, head.end - head.start)]
    stretches += [Extent(part, 0, part.size) for part in parts]
    return unshelved(with_records(perf, stretches, head.late))._replace(parts=len(parts))


def with_records(
    perf: PerfData, stretches: Sequence[Extent], late: Sequence[Run] | None = None
) -> PerfData:
    """`perf` with the records stored in `stretches`, each of which has its own zstd stream."""
    big = perf.big_endian

    def runs(pool: Pool) -> Iterator[Run]:
        for each in stretches:
            stored = stored_runs(each.source, each.offset, each.offset + each.size, big)
            yield from unpack(
                stored if late is None else without_late(stored, late, big), big, pool
            )

    first = stretches[0]
    first_type = first.source.read(first.offset, min(first.size, 4))
    stated = perf.feature(Feature.COMPRESSED)
    # simpleperf compresses every record, and sets no feature.
    packed = int.from_bytes(first_type, perf.byte_order) in PACKED
    return perf._replace(
        runs=runs,
        stored_bytes=sum(each.size for each in stretches),
        compression="zstd" if packed or (stated and stated.type == ZSTD) else "none",
    )


def read_head(source: Source, look_ahead: bool = False) -> Head:
    start = source.read(0, PIPE_HEADER_BYTES, "the file header")
    old = start.startswith(OLD_MAGIC)
    big = not start[8] if old else start.startswith(MAGICS["big"])
    order: ByteOrder = "big" if big else "little"
    perf = PerfData(
        source.name, order, (), {}, lambda _: iter(()), access=source.access, old_magic=old
    )
    size = layouts(order).pipe_header.parse(start).size
    if size == PIPE_HEADER_BYTES:
        tail = source.read(max(source.size - 4096, 0), min(source.size, 4096))
        chatter = re.search(_CHATTER, tail)
        end = source.size - (len(chatter[0]) if chatter else 0)
        fields, at = read_opening(source, end, order)
        late = late_records(source, at, end, big) if look_ahead else None
        if late:
            fields, at = read_opening(source, end, order, late)
        if not fields["attrs"]:
            raise source.error(at, "the pipe describes no event before its first record")
        return Head(perf._replace(form="pipe", **fields), at, end, late=late)
    if size not in (OLD_HEADER_BYTES, HEADER_BYTES):
        raise source.error(8, f"the header has the impossible size {size}")
    header = Cursor.in_file(source, 0).parse(layouts(order).header, "the file header")
    bits, word = _feature_bits(header.bitmap or b"", big)
    perf = perf._replace(
        attrs=_read_attrs(source, header, order),
        event_types=_section(source, header.event_types, "the event types").load(),
        bitmap_word=word,
    )
    if header.data.offset < size:
        raise source.error(40, f"the data starts at {header.data.offset}, inside the header")
    return Head(perf, header.data.offset, header.data.offset + header.data.size, bits)


def read_features(source: Source, head: Head) -> dict[int, Block]:
    cursor = Cursor.in_file(source, head.end)
    layout = layouts(head.recording.byte_order).section
    table = {bit: cursor.parse(layout, "the feature table") for bit in head.bits}
    return {bit: _section(source, table[bit], f"feature {label(Feature, bit)}") for bit in table}


def _feature_bits(bitmap: bytes, big: bool) -> tuple[tuple[int, ...], int]:
    readings = {
        word: int.from_bytes(swap_words(bitmap, word) if big else bitmap, "little")
        for word in (8, 4)
    }
    # The size of the recorder's long is not stored, but most features are among the first 32.
    word = max(readings, key=lambda word: (readings[word] & 0xFFFF_FFFF).bit_count())
    return tuple(bit for bit in range(FEATURE_BITS) if readings[word] >> bit & 1), word


def _section(source: Source, section: Any, what: str) -> Block:
    if not section.size:
        return Extent(source, 0, 0)
    source.require(section.offset, section.size, what)
    if section.size > limits.SECTION_BYTES:
        cause = f"{what}: {section.size} bytes is over the limit of {limits.SECTION_BYTES}"
        raise LimitError(source.name, section.offset, cause)
    return Extent(source, section.offset, section.size)


def _read_attrs(source: Source, header: Any, order: ByteOrder) -> tuple[Attr, ...]:
    step, size = header.attr_size, header.attr_size - SECTION_BYTES
    if not SMALLEST_ATTR <= size <= _LARGEST_ATTR:
        raise source.error(16, f"an attr has the impossible size {size}")
    count, rest = divmod(header.attrs.size, step)
    if rest or not count:
        raise source.error(32, f"{header.attrs.size} bytes cannot hold attrs of {step} each")
    table = _section(source, header.attrs, "the attrs")
    if count > limits.FORMATS:
        raise LimitError(source.name, 32, f"{count} events is over the limit of {limits.FORMATS}")
    data = table.load()
    attrs = []
    id_bytes = 0
    for at in range(0, len(data), step):
        section = layouts(order).section.parse(data[at + size : at + step])
        ids = _section(source, section, "an event's ids")
        id_bytes += ids.size
        if id_bytes > 8 * limits.SAMPLE_IDS:
            raise LimitError(*table.place(at), f"over the limit of {limits.SAMPLE_IDS} ids")
        attrs.append(Attr.parse(data[at : at + size], unpack_ids(ids.load(), order), order))
    return tuple(attrs)
