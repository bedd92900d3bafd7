"""The data of one CPU as it lies in a damaged file: blocks, and holes where there are none.

Neither a count nor a size is believed here. Chunks are followed from header to header, and after
a bad one the next is found by its codec's magic.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tracekit.errors import FormatError, TruncatedError
from tracekit.ftrace.pages import COUNT_STORED, LENGTH_MASK, PageFormat
from tracekit.ftrace.walk import walk
from tracekit.io.source import Source
from tracekit.model.blocks import BLOCK_BYTES, Block, Extent, Memory
from tracekit.tracedat.chunks import Chunks, Framing, one_chunk
from tracekit.tracedat.contents import Claim, OnFault

COUNT_BYTES = 4
_HEADER = 8


class Hole(NamedTuple):
    error: FormatError
    size: int  # in the file


def find_all(source: Source, needle: bytes, start: int, end: int) -> Iterator[int]:
    """The offset of each `needle` in a stretch of the file."""
    end, step = min(end, source.size), 1 << 16
    for base in range(start, end, step):
        data = source.read(base, min(step + len(needle) - 1, end - base))
        at = -1
        while (at := data.find(needle, at + 1)) >= 0:
            yield base + at


def _cut(source: Source, at: int, claim: Claim) -> Hole:
    cause = "the file ends before " + ("its data" if at <= claim.offset else "the rest of its data")
    return Hole(TruncatedError(source.name, min(at, source.size), cause), max(source.size - at, 0))


def plain_text(source: Source, claim: Claim) -> Iterator[Block | Hole]:
    end = max(min(claim.end, source.size), claim.offset)
    yield from Extent(source, claim.offset, end - claim.offset).cut(BLOCK_BYTES)
    if end < claim.end:
        yield _cut(source, end, claim)


def plain_pages(source: Source, claim: Claim, form: PageFormat) -> Iterator[Block | Hole]:
    held = max(min(claim.end, source.size) - claim.offset, 0)
    whole = held - held % form.size
    yield from Extent(source, claim.offset, whole).cut(max(BLOCK_BYTES, form.size))
    complete = held == claim.size
    if whole < held:
        last = Extent(source, claim.offset + whole, held - whole)
        data = last.load()
        complete = complete and form.used(data) <= len(data)
        if len(data) > form.header_size:
            yield Memory(_whole_records(data, form), last)
    if not complete:
        yield _cut(source, claim.offset + held, claim)


def _whole_records(start: bytes, form: PageFormat) -> bytes:
    """The start of a page, made a page of the records that it holds whole."""
    order: Literal["big", "little"] = "big" if form.big_endian else "little"
    commit = int.from_bytes(start[8 : form.header_size], order)
    used = form.used(start)
    if used > form.size or used + form.long_size <= len(start):
        return start.ljust(form.size, b"\0")

    def up_to(end: int) -> bytes:
        word = commit & ~(LENGTH_MASK | COUNT_STORED) | end - form.header_size
        head = start[:8] + word.to_bytes(form.long_size, order)
        return (head + start[form.header_size : end]).ljust(form.size, b"\0")

    page = up_to(min(used, len(start)))
    try:
        walk(Memory(page), form)
    except FormatError as error:
        return up_to(error.offset)
    return page


def chunked(framing: Framing, claim: Claim, on_fault: OnFault) -> Iterator[Chunks | Hole]:
    """Single chunks and holes. A fault that costs no data goes to `on_fault`."""
    source = framing.source
    start = claim.offset + COUNT_BYTES
    if start > source.size:
        yield _cut(source, claim.offset, claim)
        return
    count = framing.header.unpack(source.read(claim.offset, COUNT_BYTES) * 2)[0]
    found, broken, at = 0, False, start
    # trace-cmd before 3.2 left the count out of the size.
    for item in chunks_between(framing, start, claim.end + COUNT_BYTES):
        if isinstance(item, Hole):
            if at + item.size >= source.size and claim.end > source.size:
                break
            if 0 < found == count and not broken and at + item.size >= claim.end:
                return  # the size was too generous
            broken, at = True, at + item.size
        else:
            found, at = found + 1, item.offset + item.weight
        yield item
    if claim.end > source.size or (found < count and not broken and at + _HEADER >= source.size):
        yield _cut(source, at, claim)
    elif found != count and not broken:
        cause = f"{framing.what}: the count says {count} chunks, but there are {found}"
        on_fault(source.error(claim.offset, cause))


def chunks_between(framing: Framing, at: int, end: int) -> Iterator[Chunks | Hole]:
    """Every chunk that can be found from `at`, and the holes between them."""
    source = framing.source
    end = min(end, source.size)
    chunk = _plausible(framing, at, end)
    while at + _HEADER < end:
        after = at + chunk.weight if isinstance(chunk, Chunks) else end
        following = _plausible(framing, after, end)
        # Either this chunk's size is wrong, or the next one's header. Unpacking tells which.
        if isinstance(chunk, Chunks) and after + _HEADER < end and isinstance(following, Exception):
            chunk = _unpacked(chunk)
        if isinstance(chunk, Chunks):
            yield chunk
        else:
            following, after = _next_chunk(framing, at + 1, end)
            yield Hole(source.error(at, chunk.cause), after - at)
        at, chunk = after, following


def _plausible(framing: Framing, at: int, end: int) -> Chunks | FormatError:
    try:
        chunk = one_chunk(framing, at)
    except TruncatedError:
        return framing.source.error(at, "a chunk runs past the end of the file")
    except FormatError as error:
        return error
    rest = end - at - chunk.weight
    if rest < 0 or not chunk.size or (chunk.padding and rest > _HEADER):
        return framing.source.error(at, "a chunk's header is garbled")
    return chunk


def _unpacked(chunk: Chunks) -> Chunks | FormatError:
    tried = loaded(chunk)
    return tried.error if isinstance(tried, Hole) else chunk


def _next_chunk(framing: Framing, start: int, end: int) -> tuple[Chunks | FormatError, int]:
    for frame in find_all(framing.source, framing.codec.magic, start + _HEADER, end):
        chunk = _plausible(framing, frame - _HEADER, end)
        if isinstance(chunk, Chunks) and _unpacked(chunk) is chunk:
            return chunk, chunk.offset
    return framing.source.error(end, "no chunk follows"), end


def joined(items: Iterator[Chunks | Hole]) -> Iterator[Block | Hole]:
    """Neighbouring chunks as blocks worth a task."""
    held = None
    for item in items:
        if held and isinstance(item, Chunks) and held.size < BLOCK_BYTES and not item.padding:
            sums = held.weight + item.weight, held.size + item.size, held.count + 1
            held = Chunks(held.framing, held.offset, *sums)
            continue
        if held:
            yield held
        held = item if isinstance(item, Chunks) else None
        if not held:
            yield item
    if held:
        yield held


def loaded(block: Block) -> Block | Hole:
    """The block if it can be read."""
    try:
        block.load()
    except FormatError as error:
        return Hole(error, block.weight)
    return block


def has_checksum(block: Block) -> bool:
    """Of a block's first chunk, if it is compressed."""
    if not isinstance(block, Chunks):
        return False
    head = block.framing.source.read(block.offset + _HEADER, min(block.weight - _HEADER, 5))
    return block.framing.codec.has_checksum(head)
