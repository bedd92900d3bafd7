"""A file to a `TraceDat`. The mirror of `writer`.

Only headers and tables are read. Every stream is checked to lie whole inside the file, and apart
from every other, before anything is returned.
"""

from tracekit.errors import UnsupportedError
from tracekit.ftrace.layout import MAGIC, Part
from tracekit.ftrace.tracing import read_parts, read_preamble
from tracekit.io.source import Source
from tracekit.io.structs import Cursor
from tracekit.tracedat.model import TraceDat
from tracekit.tracedat.read_v6 import read_v6
from tracekit.tracedat.read_v7 import read_v7


def recognise(head: bytes) -> bool:
    """Also true of a file that was cut inside its magic, so that it is named as truncated."""
    return len(head) >= 3 and MAGIC.startswith(head[: len(MAGIC)])


def read(source: Source) -> TraceDat:
    cursor = Cursor.in_file(source, 0)
    version, tracing = read_preamble(cursor)
    if version == "7":
        return read_v7(source, cursor, tracing)
    if version not in ("6", "0.6", "0.5"):
        raise UnsupportedError(
            f"{source.name}: offset {len(MAGIC)}: trace.dat version {version!r} is not 6 or 7"
        )
    parts = [part for part in Part if version != "0.5" or part != Part.CMDLINES]
    tracing = read_parts(source, cursor, tracing, parts)
    if _only_padding_follows(cursor, version):
        return TraceDat(source.name, tracing, 0, (), (), 6, access=source.access)
    return read_v6(source, cursor, tracing)


def _only_padding_follows(cursor: Cursor, version: str) -> bool:
    """Whether this is bare tracing data: perf's, which may be padded, or a v6 header alone."""
    rest = cursor.peek(8)
    return not rest or (version != "6" and not any(rest))
