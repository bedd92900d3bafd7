"""A file to a `TraceDat`. The mirror of `writer`.

Only headers and tables are read. Every stream is checked to lie whole inside the file, and apart
from every other, before anything is returned.
"""

from tracekit.errors import UnsupportedError
from tracekit.ftrace.layout import MAGIC
from tracekit.ftrace.tracing import read_preamble
from tracekit.io.source import Source
from tracekit.io.structs import Cursor
from tracekit.tracedat.contents import OnFault, refuse
from tracekit.tracedat.model import TraceDat
from tracekit.tracedat.read_v6 import V6Reader
from tracekit.tracedat.read_v7 import V7Reader


def recognise(head: bytes) -> bool:
    """Also true of a file that was cut inside its magic, so that it is named as truncated."""
    return len(head) >= 3 and MAGIC.startswith(head[: len(MAGIC)])


def read(source: Source) -> TraceDat:
    reader = reader_of(source)
    reader.read()
    buffers = [reader.buffer(table) for table in reader.tables]
    reader.check_overlaps()
    return reader.finish(buffers)


def reader_of(source: Source, on_fault: OnFault = refuse) -> V6Reader | V7Reader:
    """The reader of the file's version. A fault in the file's first bytes is always raised."""
    cursor = Cursor.in_file(source, 0)
    version, tracing = read_preamble(cursor)
    if version == "7":
        return V7Reader(source, cursor, tracing, on_fault)
    if version not in ("6", "0.6", "0.5"):
        raise UnsupportedError(
            f"{source.name}: offset {len(MAGIC)}: trace.dat version {version!r} is not 6 or 7"
        )
    return V6Reader(source, cursor, tracing, on_fault, version)
