"""Outputs that appear whole or not at all.

A file is written without a name where the file system allows, so that even SIGKILL leaves
nothing. When every file of its set is whole it gets a hidden name, and then its real one. Until
then it needs a descriptor, so a set of hundreds gets its hidden names earlier.
A pipe or device cannot be patched or taken back, so it is fed from a spool at the end. A directory
is filled under a hidden name, and replaces an older one only if that holds nothing but our files.
"""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple, Self

from tracekit.errors import OutputError
from tracekit.io.sink import Sink
from tracekit.io.source import Access, Path
from tracekit.io.spool import open_spool

_MOST_UNNAMED = 4096


class _Staged(NamedTuple):
    name: str
    hidden: str
    path: str
    ours: Callable[[str], bool] | None = None  # set for a directory


class Folder:
    """A directory of `Outputs`, while it is being filled."""

    def __init__(self, outputs: "Outputs", staged: _Staged, access: Access) -> None:
        self._outputs = outputs
        self._staged = staged
        self._access = access

    @contextmanager
    def create(self, member: str, access: Access | None = None) -> Iterator[Sink]:
        """A sink for the new file at the relative path `member`. Many can be open at once."""
        if {"", ".", ".."} & set(member.split("/")):
            raise AssertionError("a member must lie inside its directory")
        name = os.path.join(self._staged.name, member)
        path = os.path.join(self._staged.hidden, member)
        access = self._access.common(access or Access())
        filling = self._outputs._new_file(name, path, self._staged.path, access)
        with _as_output_error(name), filling as sink:
            yield sink
        self._outputs.size += sink.tell()


class Outputs:
    """A set of outputs, put in place when the `with` block ends without an error."""

    def __init__(self, access: Access, force: bool = False) -> None:
        self._access = access
        self._force = force
        self._staged: list[_Staged] = []
        self._unmade: list[_Staged] = []  # directories
        self._unnamed: list[tuple[int, str, str]] = []  # descriptor, name, and hidden name to come
        self.size = 0  # bytes written so far

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self._publish()
        finally:
            for fd, _name, _hidden in self._unnamed:
                os.close(fd)
            for staged in self._staged:
                _remove(staged.hidden)

    @contextmanager
    def create(self, target: Path) -> Iterator[Sink]:
        """A sink for `target`, which is a path or "-" for standard output."""
        name = os.fspath(target)
        check_target(name, self._force)
        opener = _through_spool if _is_stream(name) else self._staged_file
        with _as_output_error(name), opener(name) as sink:
            yield sink
        self.size += sink.tell()

    def directory(self, target: Path, ours: Callable[[str], bool]) -> Folder:
        """A new directory at `target`.

        `ours` tells by its relative path whether a file is of the kind that this job writes. An
        older directory that holds any other file is never replaced.
        """
        name = os.fspath(target)
        check_directory(name, self._force, ours)
        path = os.path.realpath(name)
        staged = _Staged(name, _hidden_beside(path), path, ours)
        self._staged.append(staged)
        self._unmade.append(staged)
        return Folder(self, staged, self._access)

    def _staged_file(self, name: str) -> AbstractContextManager[Sink]:
        path = os.path.realpath(name)
        hidden = _hidden_beside(path)
        self._staged.append(_Staged(name, hidden, path))
        access, owners = self._access, None
        if os.path.exists(path):
            old = os.stat(path)
            # Root can replace a user's file. It stays theirs, unless the input was closed to them.
            is_open = access.owner == old.st_uid or access.mode & stat.S_IROTH
            owners = old.st_uid if is_open else -1, old.st_gid
            access = access.common(Access.of(old))
        return self._new_file(name, hidden, path, access, owners)

    @contextmanager
    def _new_file(
        self,
        name: str,
        hidden: str,
        target: str,
        access: Access,
        owners: tuple[int, int] | None = None,
    ) -> Iterator[Sink]:
        """`target` is the path of the file, or of the directory that it is part of."""
        unnamed = _open_unnamed(os.path.dirname(target), access.mode)
        if (fd := unnamed) is None:
            self._give_hidden_names()
            os.makedirs(os.path.dirname(hidden), exist_ok=True)
            fd = os.open(hidden, os.O_CREAT | os.O_EXCL | os.O_RDWR, access.mode)
        try:
            if owners:
                with suppress(OSError):  # few users may give a file away
                    os.fchown(fd, *owners)
            with _filling(fd, name, access, os.path.exists(target)) as sink:
                yield sink
            if unnamed is not None:
                self._unnamed.append((os.dup(fd), name, hidden))
        finally:
            os.close(fd)
        if len(self._unnamed) >= min(os.sysconf("SC_OPEN_MAX") // 2, _MOST_UNNAMED):
            self._give_hidden_names()

    def _give_hidden_names(self) -> None:
        while self._unmade:
            name, hidden, path, _ = self._unmade.pop()
            with _as_output_error(name):
                os.mkdir(hidden, os.stat(path).st_mode | 0o700 if os.path.isdir(path) else 0o777)
        while self._unnamed:
            fd, name, hidden = self._unnamed.pop()
            try:
                with _as_output_error(name):
                    os.makedirs(os.path.dirname(hidden), exist_ok=True)
                    # The descriptor argument makes Python use linkat, which follows the link.
                    os.link(f"/proc/self/fd/{fd}", hidden, src_dir_fd=fd)
            finally:
                os.close(fd)

    def _publish(self) -> None:
        for staged in self._staged:
            # One may have appeared since.
            if staged.ours:
                check_directory(staged.name, self._force, staged.ours)
            else:
                check_target(staged.name, self._force)
        self._give_hidden_names()
        with _signals_held():
            for staged in self._staged:
                with _as_output_error(staged.name):
                    if staged.ours and os.path.exists(staged.path):
                        _replace_with_directory(staged)
                    else:
                        os.rename(staged.hidden, staged.path)


@contextmanager
def _filling(fd: int, name: str, access: Access, replaces: bool) -> Iterator[Sink]:
    status = os.fstat(fd)
    if (mode := status.st_mode & access.mode_in(status.st_gid)) != status.st_mode & 0o666:
        with suppress(PermissionError):  # FAT has no modes
            os.fchmod(fd, mode)
    sink = Sink(fd, name)
    yield sink
    sink.flush()
    if replaces:
        os.fsync(fd)  # a crash must not cost both the old file and the new


def _hidden_beside(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".tracekit-{os.urandom(8).hex()}")


def _replace_with_directory(staged: _Staged) -> None:
    old = _hidden_beside(staged.path)
    os.rename(staged.path, old)
    try:
        os.rename(staged.hidden, staged.path)
    except OSError:
        os.rename(old, staged.path)
        raise
    _remove(old)


def _remove(path: str) -> None:
    if os.path.isdir(path):
        import shutil

        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(FileNotFoundError):
            os.unlink(path)


def check_directory(name: str, force: bool, ours: Callable[[str], bool]) -> None:
    """Fail now if a directory could not be put at `name` later."""
    if _is_stream(name):
        raise OutputError(f"{_shown(name)}: this output is a directory, so it needs a path")
    path = os.path.realpath(name)
    if not os.path.isdir(path):
        check_target(name.rstrip("/"), force)
        return
    if not force:
        raise OutputError(f"{name}: already exists; --force replaces it")
    if os.path.samefile(path, os.curdir):
        raise OutputError(f"{name}: is the working directory, which cannot be replaced")

    def unreadable(error: OSError) -> None:
        raise OutputError(f"{error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(path, onerror=unreadable):
        links = [each for each in folders if os.path.islink(os.path.join(parent, each))]
        for file in sorted(files + links):
            member = os.path.relpath(os.path.join(parent, file), path)
            if not ours(member):
                raise OutputError(
                    f"{name}: holds {member!r}, which this job does not write, "
                    "so even --force does not replace the directory"
                )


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


def _descriptor(name: str) -> int | None:
    """The open descriptor that `name` stands for. To open it anew would empty a file behind it."""
    folder, last = os.path.split(name)
    if folder in ("/dev/fd", "/proc/self/fd") and last.isdecimal() and len(last) < 8:
        return int(last)
    return {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}.get(name)


def _is_stream(name: str) -> bool:
    if _descriptor(name) is not None:
        return True
    try:
        mode = os.stat(name).st_mode
    except OSError:
        return False
    return not stat.S_ISREG(mode) and not stat.S_ISDIR(mode)


def _open_unnamed(directory: str, mode: int) -> int | None:
    """A new file, if this system can make one with no name."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(directory, os.O_TMPFILE | os.O_RDWR, mode)
    return None


@contextmanager
def _through_spool(name: str) -> Iterator[Sink]:
    import shutil

    with open_spool(None) as spool:
        sink = Sink(spool.fileno(), f"the scratch copy of {_shown(name)}")
        yield sink
        sink.flush()
        fd = _descriptor(name)
        with open(name if fd is None else fd, "wb", closefd=fd is None) as stream:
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
