"""A batch: many events as columns over one buffer.

Each container walks its bytes into batches, and everything that looks at events reads batches.
So matching, decoding, replaying and exporting are written once, and no loop makes a Python
object for an event.
"""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import NamedTuple

# Values of `Batch.kind` that are no format id.
LOST = 0xFFFF_FFFF  # events were lost here; the payload is their count, or empty if unknown
SHORT = 0xFFFF_FFFE  # an event too short to hold an id

COLUMN_TYPES = {
    "time": "Q",
    "raw_time": "Q",
    "offset": "I",
    "size": "I",
    "kind": "I",
    "pid": "i",
    "cpu": "i",
    "buffer": "I",
}


class Batch(NamedTuple):
    """Row `i` has the payload `data[offset[i]:][:size[i]]`, which always lies inside `data`."""

    data: bytes | bytearray
    time: array[int]  # as the real tools display it
    raw_time: array[int]  # as stored
    offset: array[int]
    size: array[int]
    kind: array[int]  # the id of the event's format
    pid: array[int]  # the thread; -1 if unknown
    cpu: array[int]  # -1 if unknown
    buffer: array[int]  # index into `Catalog.instances`
    # Only batches in time order name their tasks: row i's is `names[comm[i]]`. The list is
    # shared by the batches of one pass, and only ever grows.
    comm: array[int] | None = None
    names: Sequence[bytes] = ()

    @property
    def rows(self) -> int:
        return len(self.time)

    def payload(self, row: int) -> bytes:
        start = self.offset[row]
        return bytes(self.data[start : start + self.size[row]])


def column(code: str, rows: int, value: int = 0) -> array[int]:
    return array(code, (value,)) * rows


def blank_batch(data: bytes | bytearray, rows: int, cpu: int = 0, buffer: int = 0) -> Batch:
    """A batch for a loop to fill in."""
    start = {"cpu": cpu, "buffer": buffer}
    columns = (column(code, rows, start.get(name, 0)) for name, code in COLUMN_TYPES.items())
    return Batch(data, *columns)  # type: ignore[arg-type]
