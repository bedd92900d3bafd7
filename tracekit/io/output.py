"""Outputs that appear whole or not at all.

A file is written without a name where the file system allows, so that even SIGKILL leaves
nothing. It gets a hidden name when it is whole, and its real one when every file of its set is.
A pipe or device cannot be patched or taken back, so it is fed from a spool at the end.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, Self

from tracekit.errors import OutputError
from tracekit.io.sink import Sink
from tracekit.io.source import Access, Path
from tracekit.io.spool import open_spool

_DESCRIPTOR_PATHS = ("/dev/stdout", "/dev/fd/", "/proc/self/fd/")


class _Staged(NamedTuple):
    name: str
    hidden: str
    path: str


class Outputs:
    """A set of outputs, put in place when the `with` block ends without an error."""

    def __init__(self, access: Access, force: bool = False) -> None:
        self._access = access
        self._force = force
        self._staged: list[_Staged] = []
        self.size = 0  # bytes written so far

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self._publish()
        finally:
            for staged in self._staged:
                with suppress(FileNotFoundError):
                    os.unlink(staged.hidden)

    @contextmanager
    def create(self, target: Path) -> Iterator[Sink]:
        """A sink for `target`, which is a path or "-" for standard output."""
        name = os.fspath(target)
        check_target(name, self._force)
        opener = _through_spool if _is_stream(name) else self._staged_file
        with _as_output_error(name), opener(name) as sink:
            yield sink
        self.size += sink.tell()

    @contextmanager
    def _staged_file(self, name: str) -> Iterator[Sink]:
        path = os.path.realpath(name)
        directory = os.path.dirname(path)
        hidden = os.path.join(directory, f".tracekit-{os.urandom(8).hex()}")
        self._staged.append(_Staged(name, hidden, path))
        replaces = os.path.exists(path)
        access = self._access
        if replaces:
            old = os.stat(path)
            access = access.common(Access(old.st_mode & 0o666 | 0o600, old.st_gid))
        fd, named = _open_unnamed(directory, hidden, access.mode)
        try:
            status = os.fstat(fd)
            if (mode := status.st_mode & access.mode_in(status.st_gid)) != status.st_mode & 0o666:
                with suppress(PermissionError):  # FAT has no modes
                    os.fchmod(fd, mode)
            sink = Sink(fd, name)
            yield sink
            sink.flush()
            if replaces:
                os.fsync(fd)  # a crash must not cost both the old file and the new
            if not named:
                # The descriptor argument makes Python use linkat, which follows the link.
                os.link(f"/proc/self/fd/{fd}", hidden, src_dir_fd=fd)
        finally:
            os.close(fd)

    def _publish(self) -> None:
        for staged in self._staged:
            check_target(staged.name, self._force)  # one may have appeared since
        with _signals_held():
            for staged in self._staged:
                with _as_output_error(staged.name):
                    os.rename(staged.hidden, staged.path)


def check_target(name: str, force: bool) -> None:
    """Fail now if `name` could not be written later."""
    if name == "-":
        if os.isatty(1):
            raise OutputError("standard output is a terminal: redirect it, or name a file")
    elif os.path.isdir(name) or not os.path.basename(name):
        raise OutputError(f"{name or repr(name)}: names a directory, not a file")
    elif not _is_stream(name):
        if os.path.lexists(os.path.realpath(name)) and not force:
            raise OutputError(f"{name}: already exists; --force replaces it")
        if not os.path.isdir(os.path.dirname(os.path.realpath(name))):
            raise OutputError(f"{name}: its directory does not exist")


def spool_directory(target: Path) -> str | None:
    """Where to spool for a job that writes `target`: beside it, unless it is a stream."""
    name = os.fspath(target)
    return None if _is_stream(name) else os.path.dirname(os.path.realpath(name))


def _is_stream(name: str) -> bool:
    if name == "-" or name.startswith(_DESCRIPTOR_PATHS):
        return True
    try:
        mode = os.stat(name).st_mode
    except OSError:
        return False
    return not stat.S_ISREG(mode) and not stat.S_ISDIR(mode)


def _open_unnamed(directory: str, hidden: str, mode: int) -> tuple[int, bool]:
    """A new file, and whether it had to be given the name `hidden` at once."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(directory, os.O_TMPFILE | os.O_RDWR, mode), False
    return os.open(hidden, os.O_CREAT | os.O_EXCL | os.O_RDWR, mode), True


@contextmanager
def _through_spool(name: str) -> Iterator[Sink]:
    import shutil

    with open_spool(None) as spool:
        sink = Sink(spool.fileno(), f"the scratch copy of {_shown(name)}")
        yield sink
        sink.flush()
        with open(1 if name == "-" else name, "wb", closefd=name != "-") as stream:
            shutil.copyfileobj(spool, stream, 1 << 20)


def _shown(name: str) -> str:
    return "standard output" if name == "-" else name


@contextmanager
def _as_output_error(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{_shown(name)}: cannot write: {error.strerror}") from None


@contextmanager
def _signals_held() -> Iterator[None]:
    """Keep Ctrl-C from landing between the renames of one set."""
    import signal

    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
