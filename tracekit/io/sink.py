"""A file being written front to back, with slots that are patched once their value is known."""

import errno
import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOBase
from typing import Any

from tracekit.errors import UsageError
from tracekit.io.source import Source, write_all
from tracekit.io.structs import Layout

_GATHER = 1 << 16  # smaller writes are gathered
_COPY_STEP = 1 << 20
_FICLONERANGE = 0x4020940D


class Slot:
    """Room for one structure. `start` and `end` are its offsets in the file."""

    def __init__(self, start: int, end: int) -> None:
        self.start = start
        self.end = end
        self.value: Any = None


class Sink:
    def __init__(self, fd: int, name: str) -> None:
        self.fd = fd
        self.name = name
        self._written = 0
        self._held = bytearray()
        self._kernel_copies = hasattr(os, "copy_file_range")

    def tell(self) -> int:
        return self._written + len(self._held)

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if len(self._held) + len(data) > _GATHER:
            self.flush()
        if len(data) > _GATHER:
            write_all(self.fd, data, self._written, self.name)
            self._written += len(data)
        else:
            self._held += data

    def flush(self) -> None:
        write_all(self.fd, self._held, self._written, self.name)
        self._written += len(self._held)
        self._held = bytearray()

    def align(self, unit: int) -> None:
        self.write(bytes(-self.tell() % unit))

    def shares_blocks(self, source: Source) -> bool:
        """Whether `copy` from this file can be next to free, as on Btrfs and XFS."""
        try:
            # An unaligned range is never cloned, and the error tells whether another would be.
            fcntl.ioctl(self.fd, _FICLONERANGE, struct.pack("qQQQ", source.fileno(), 1, 1, 1))
        except OSError as error:
            return error.errno == errno.EINVAL
        return True

    def copy(self, source: Source, offset: int, size: int) -> None:
        """Append a stretch of `source`, inside the kernel where the file systems allow."""
        self.flush()
        end = offset + size
        while offset < end and self._kernel_copies:
            try:
                done = os.copy_file_range(
                    source.fileno(), self.fd, end - offset, offset, self._written
                )
            except OSError:
                done = 0
            # On any trouble the plain path takes over, and names the side that is at fault.
            self._kernel_copies = done > 0
            offset += done
            self._written += done
        for at in range(offset, end, _COPY_STEP):
            self.write(source.read(at, min(_COPY_STEP, end - at)))

    @contextmanager
    def reserve(self, layout: Layout, placeholder: Any) -> Iterator[Slot]:
        """Write `placeholder` now, and the slot's `value` over it when the block ends."""
        start = self.tell()
        self.write(layout.build(placeholder))
        slot = Slot(start, self.tell())
        yield slot
        if slot.value is None:
            raise AssertionError(f"the slot at {start} was never patched")
        data = layout.build(slot.value)
        if len(data) != slot.end - start:
            raise AssertionError(f"the value for the slot at {start} changed its size")
        self.flush()
        write_all(self.fd, data, start, self.name)


def require_binary(file: object) -> None:
    if isinstance(file, TextIOBase) or not hasattr(file, "write"):
        kind = type(file).__name__
        raise UsageError(f"a file opened with 'wb', or sys.stdout.buffer, is needed, not {kind}")
