"""Bytes to runs of whole records, as they are stored.

Only a record's size says where the next one starts, so this one step is serial.
"""

from collections.abc import Generator, Iterator

from tracekit import limits
from tracekit.errors import FormatError, LimitError, TruncatedError
from tracekit.io.source import Source
from tracekit.model.blocks import BLOCK_BYTES, Extent, Memory
from tracekit.perfdata.layout import RECORD_HEADER_BYTES, Record, label
from tracekit.perfdata.model import Run
from tracekit.perfdata.walk import frame, header, type_set

PACKED = (Record.COMPRESSED, Record.COMPRESSED2)
_PAYLOAD_SIZE: dict[int, int] = {Record.TRACING_DATA: 4, Record.AUXTRACE: 8}  # its field's bytes
_ALONE = type_set((*PACKED, *_PAYLOAD_SIZE, Record.ATTR))


def measure(bytes_at_hand: Run, at: int, big: bool) -> tuple[int, int]:
    """The size of the record at `at`, and of the payload after it.

    Where the bytes end too soon to tell, the size is how many it takes to learn more.
    """
    data = bytes_at_hand.data
    if at + RECORD_HEADER_BYTES > len(data):
        return RECORD_HEADER_BYTES, 0
    kind, size = header(data, at, big)
    field = _PAYLOAD_SIZE.get(kind, 0)
    if size < RECORD_HEADER_BYTES + field:
        cause = f"a record of type {label(Record, kind)} has the impossible size {size}"
        raise bytes_at_hand.error(at, cause)
    if size > limits.CHUNK_BYTES:
        cause = f"a record of {size} bytes is over the limit of {limits.CHUNK_BYTES}"
        raise LimitError(*bytes_at_hand.place(at), cause)
    if at + size > len(data):
        return size, 0
    at += RECORD_HEADER_BYTES
    return size, int.from_bytes(data[at : at + field], "big" if big else "little")


def split(bytes_at_hand: Run, big: bool) -> Generator[Run, None, int]:
    """The whole records at the start of some bytes; returns where they end.

    A compressed record, an attr, and one with a payload, is a run of its own.
    """
    data, verbatim = bytes_at_hand.data, bytes_at_hand.verbatim
    at = 0
    while True:
        end = after = frame(data, at, len(data), big, _ALONE)
        if end == at:
            size, extra = measure(bytes_at_hand, at, big)
            end, after = at + size, at + size + extra
            if after > len(data):
                return at
        file, offset = bytes_at_hand.place(at)
        payload = None
        if header(data, at, big)[0] in _PAYLOAD_SIZE:
            payload = Memory(data[end:after], Run(b"", file, offset, verbatim=verbatim), end - at)
        yield Run(data[at:end], file, offset, after - at if verbatim else 0, payload, verbatim)
        at = after


def stored_runs(
    source: Source, at: int, end: int, big: bool, want: int = BLOCK_BYTES
) -> Iterator[Run]:
    """The records from `at` to `end` of a file. Those before a fault come before its error.

    Reads start at `want` bytes, and double.
    """
    while at < end:
        held = Run(source.read(at, min(want, end - at)), source.name, at, verbatim=True)
        done = yield from split(held, big)
        want = min(2 * want, BLOCK_BYTES)
        if not done:
            size, extra = measure(held, 0, big)
            if at + size + extra > end:
                raise _overrun(source, at, at + size + extra - end, end)
            if extra:
                done = size + extra
                payload = Extent(source, at + size, extra)
                yield Run(held.data[:size], source.name, at, done, payload, verbatim=True)
            else:
                want = size
        at += done


def _overrun(source: Source, at: int, missing: int, end: int) -> FormatError:
    if end < source.size:
        return source.error(at, f"a record runs {missing} bytes past the end of the data")
    cause = f"truncated: the file ends at {end}, so {missing} bytes of a record are missing"
    return TruncatedError(source.name, at, cause)
