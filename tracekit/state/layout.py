"""The index file and the state stored in a cut, declared once for reader and writer.

index:   header | checkpoint ... | strings | directory
A checkpoint, the strings and a stored state are each one lz4 frame with a checksum. All numbers
are little-endian. docs/formats.md has the details.
"""

import sys
from array import array
from typing import Any

import construct as c

from tracekit import limits
from tracekit.errors import FormatError
from tracekit.io.codecs import CodecError, Lz4
from tracekit.io.structs import Blob, Cursor, Layout, counted, limited
from tracekit.state.ahead import SIGNS
from tracekit.state.tables import CPU_WORDS, TASK_WORDS, Snapshot, World

MAGIC = b"tracekit-index\0\0"
VERSION = 1
POSITION_WORDS = 4

_u16, _u32, _u64 = c.Int16ul, c.Int32ul, c.Int64ul


def _swapped(words: "array[int]") -> "array[int]":
    if sys.byteorder == "big":
        words = words[:]
        words.byteswap()
    return words


def _words(row: int) -> Layout:
    """A table of u64, stored one column after another, which packs better than by rows."""

    def by_rows(data: bytes, _: object) -> "array[int]":
        stored = _swapped(array("Q", data))
        table, rows = stored[:], len(stored) // row
        for word in range(row if rows else 0):
            table[word::row] = stored[word * rows : (word + 1) * rows]
        return table

    def by_columns(table: "array[int]", _: object) -> bytes:
        return b"".join(_swapped(table[word::row]) for word in range(row))

    whole = c.ExprValidator(Blob(_u32), lambda data, _: len(data) % (8 * row) == 0)
    return c.ExprAdapter(whole, by_rows, by_columns)


VERSIONS = c.Struct("version" / _u16, "model" / _u16)
FINGERPRINT = c.Struct("size" / _u64, "crc" / _u32, "modified" / _u64)
FRAME = c.Struct("offset" / _u64, "stored" / _u32, "plain" / _u32)
HEADER = c.Struct(
    c.Const(MAGIC),
    *VERSIONS.subcons,
    "trace" / FINGERPRINT,
    "strings" / FRAME,
    "directory" / _u64,
    "checkpoints" / _u32,
    "crc" / _u32,  # of the header before it, and then the directory
)
ENTRY = c.Struct("time" / _u64, "events" / _u64, *FRAME.subcons)

_STATE = c.Struct(
    "time" / _u64,
    "world" / c.ExprValidator(_words(1), lambda words, _: len(words) == len(World)),
    "cpus" / _words(CPU_WORDS),
    "tasks" / _words(TASK_WORDS),
)
CHECKPOINT = c.Struct(*_STATE.subcons, "positions" / _words(POSITION_WORDS))
_GAP = c.Struct("cpu" / limited(_u32, limits.CPUS - 1, "as a CPU"), "start" / _u64, "end" / _u64)
_SIGN = c.Struct("cpu" / _u32, "actor" / _u32, "echo" / _u64, "old_pid" / _u64)
KEPT = c.Struct(
    *_STATE.subcons,
    "strings" / Blob(_u32),
    "until" / _u64,
    "gaps" / counted(_u32, _GAP, limits.STREAMS, "gaps"),
    "signs" / counted(_u32, _SIGN, SIGNS * limits.CPUS, "later events"),
)
OPTION = c.Struct(*VERSIONS.subcons, "plain" / _u32, "frame" / c.GreedyBytes)


def inflate(frame: bytes, size: int, name: str, offset: int) -> bytes:
    if size > limits.CHUNK_BYTES:
        raise FormatError(name, offset, f"a state of {size} bytes is over the limit")
    try:
        return Lz4().decompress(frame, size)
    except CodecError as error:
        raise FormatError(name, offset, f"an lz4 frame is damaged: {error}") from None


def parse_state(
    layout: Layout, plain: bytes, name: str, offset: int, strings: bytes = b""
) -> tuple[Snapshot, Any]:
    """The state in a checkpoint or a cut, and all that was parsed."""
    found = Cursor.in_bytes(plain, name, offset).parse(layout, "a state")
    strings = found.get("strings", strings)
    return Snapshot(found.time, found.world, found.cpus, found.tasks, strings), found
