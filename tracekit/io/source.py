"""An input file, read at offsets that are checked against its size.

One descriptor serves every stream and thread. What cannot be read in place (a pipe, a wrapped
file) is copied to a spool first.
"""

import io
import os
import stat
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from tracekit import limits
from tracekit.errors import (
    FormatError,
    InputError,
    LimitError,
    NotATraceError,
    OutputError,
    TruncatedError,
    UsageError,
)
from tracekit.io.spool import open_spool
from tracekit.io.wrappers import BrokenWrapperError, unwrap, wrapper_of

Path = str | os.PathLike[str]
HEAD_BYTES = 16  # enough to tell what a file is


def path_text(path: Path) -> str:
    try:
        return os.fsdecode(path)
    except TypeError:
        raise UsageError(f"a path is needed, or '-', not {type(path).__name__}") from None


class Access(NamedTuple):
    """Who may read a file. Output made from it allows no more."""

    mode: int = 0o666
    group: int | None = None
    owner: int | None = None

    @classmethod
    def of(cls, status: os.stat_result) -> "Access":
        return cls(status.st_mode & 0o666 | 0o600, status.st_gid, status.st_uid)

    def common(self, other: "Access") -> "Access":
        """What both allow."""
        mode = self.mode_in(other.group) & other.mode
        group = self.group if other.group is None else other.group
        return Access(mode, group, self.owner if self.owner == other.owner else None)

    def mode_in(self, group: int | None) -> int:
        """The mode for a file of `group`, whose members may be strangers to this one."""
        if None in (group, self.group) or group == self.group:
            return self.mode
        return self.mode & (0o707 | (self.mode & 0o007) << 3)


class Source:
    def __init__(
        self, file: BinaryIO, name: str, access: Access | None = None, wrapper: str | None = None
    ) -> None:
        self._file = file
        self.name = name
        self.access = access or Access()
        self.wrapper = wrapper
        self.size = file.seek(0, os.SEEK_END)
        self.flaw: FormatError | None = None  # why a salvaged wrapper ended early

    def fileno(self) -> int:
        if self._file.closed:
            raise InputError(f"{self.name}: the trace is closed")
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()

    def error(self, offset: int, cause: str) -> FormatError:
        return FormatError(self.name, offset, cause)

    def require(self, offset: int, size: int, what: str) -> None:
        """Fail unless the file holds `size` bytes at `offset`."""
        if offset + size > self.size:
            missing = min(size, offset + size - self.size)
            cause = f"truncated: the file ends at {self.size}, so {missing} bytes of {what}"
            raise TruncatedError(self.name, offset, f"{cause} are missing")

    def read(self, offset: int, size: int, what: str = "the data") -> bytes:
        self.require(offset, size, what)
        try:
            data = os.pread(self.fileno(), size, offset)
        except OSError as error:
            raise InputError(f"{self.name}: offset {offset}: {error.strerror}") from None
        if len(data) < size:
            raise TruncatedError(self.name, offset + len(data), "the file shrank while being read")
        return data


def open_source(
    path: Path,
    recognise: Callable[[bytes], bool] | None,
    spool_dir: str | None = None,
    salvage: bool = False,
) -> Source:
    """Open `path`, or standard input for "-", taking off any wrapper.

    `recognise` sees the first plain bytes, so that what is no trace is refused before it is
    spooled. None takes the bytes as they are: bare data can look like a wrapper by chance. With
    `salvage`, a broken wrapper gives what it can and sets `Source.flaw`.
    """
    name = "standard input" if path == "-" else os.fspath(path)
    try:
        with open(0 if path == "-" else path, "rb", buffering=0, closefd=path != "-") as file:
            if file.isatty():
                raise InputError(f"{name}: is a terminal, not a trace")
            status = os.fstat(file.fileno())
            access = Access.of(status)
            in_place = stat.S_ISREG(status.st_mode) and file.tell() == 0
            stream = _Replay(file)
            wrapper = wrapper_of(stream.head) if recognise else None
            recognise = recognise or (lambda _: True)
            if not wrapper:
                _check_kind(name, stream.head, recognise)
                if in_place:
                    return Source(io.FileIO(os.dup(file.fileno())), name, access)
            spool = open_spool(spool_dir)
            try:
                flaw = _fill(spool, stream, name, wrapper, recognise)
                if flaw and not salvage:
                    raise flaw
            except BaseException:
                spool.close()
                raise
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    source = Source(spool, name, access, wrapper)
    source.flaw = flaw
    return source


def _check_kind(name: str, head: bytes, recognise: Callable[[bytes], bool]) -> None:
    if not recognise(head):
        found = f"it starts with {head!r}" if head else "it is empty"
        raise NotATraceError(name, 0, f"not a trace.dat or perf.data file: {found}")


def _fill(
    spool: BinaryIO,
    stream: "_Replay",
    name: str,
    wrapper: str | None,
    recognise: Callable[[bytes], bool],
) -> FormatError | None:
    head = b""
    size = 0
    try:
        for piece in unwrap(io.BufferedReader(stream), wrapper):
            if len(head) < HEAD_BYTES:
                head += piece[: HEAD_BYTES - len(head)]
                if len(head) == HEAD_BYTES:
                    _check_kind(name, head, recognise)
            if size + len(piece) > limits.EXPANSION_GRACE_BYTES + limits.EXPANSION * stream.taken:
                cause = f"the {wrapper} wrapper expands over the limit of {limits.EXPANSION} to 1"
                raise LimitError(name, size, f"{cause}; if that is right, unpack it first")
            write_all(spool.fileno(), piece, size, f"the scratch copy of {name}")
            size += len(piece)
    except BrokenWrapperError as error:
        return FormatError(name, size, str(error))
    _check_kind(name, head, recognise)
    return None


def write_all(fd: int, data: bytes | bytearray | memoryview, offset: int, name: str) -> None:
    view = memoryview(data)
    try:
        while view:
            done = os.pwrite(fd, view, offset)
            view, offset = view[done:], offset + done
    except OSError as error:
        raise OutputError(f"{name}: cannot write: {error.strerror}") from None


class _Replay(io.RawIOBase):
    """A stream whose first bytes can be seen before it is read, even if it is a slow pipe."""

    def __init__(self, file: io.FileIO) -> None:
        self._file = file
        self.head = b""
        while len(self.head) < HEAD_BYTES and (more := file.read(HEAD_BYTES - len(self.head))):
            self.head += more
        self._unread = io.BytesIO(self.head)
        self.taken = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        size = self._unread.readinto(buffer) or self._file.readinto(buffer) or 0
        self.taken += size
        return size
