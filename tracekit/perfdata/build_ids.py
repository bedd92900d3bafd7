"""The entries of the build-id feature. Each is shaped like a BUILD_ID record.

    record header | pid | 20 bytes of id | its length, and 3 of padding | path

A recording can have thousands, so they are sliced, not parsed.
"""

from collections.abc import Iterator

from tracekit.model.blocks import Memory
from tracekit.perfdata.layout import Feature, Misc
from tracekit.perfdata.model import PerfData

ID_BYTES = 20
_ID_AT, _LENGTH_AT, _PATH_AT = 12, 32, 36


def entries(perf: PerfData) -> Iterator[bytes]:
    block = perf.features.get(Feature.BUILD_ID, Memory(b""))
    data = block.load()
    at = 0
    while at < len(data):
        size = int.from_bytes(data[at + 6 : at + 8], perf.byte_order)
        if not _PATH_AT <= size <= len(data) - at:
            raise block.error(at, f"a build id has the impossible size {size}")
        yield data[at : at + size]
        at += size


def path_of(entry: bytes) -> bytes:
    return entry[_PATH_AT:].partition(b"\0")[0]


def padded_id(entry: bytes) -> bytes:
    """The same whether or not the perf that wrote it gave lengths."""
    return entry[_ID_AT:_LENGTH_AT]


def by_path(perf: PerfData) -> dict[bytes, bytes]:
    """Each file's build id, at its own length where that is given."""
    found = {}
    for entry in entries(perf):
        sized = int.from_bytes(entry[4:6], perf.byte_order) & Misc.BUILD_ID_SIZE
        found[path_of(entry)] = padded_id(entry)[: entry[_LENGTH_AT] if sized else ID_BYTES]
    return found
