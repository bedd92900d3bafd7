"""`construct` on untrusted bytes: no size or count is believed before it is checked."""

from collections.abc import Callable
from typing import Any

import construct as c

from tracekit import limits
from tracekit.errors import FormatError, LimitError, TruncatedError
from tracekit.io.source import Source

Layout = Any  # a construct declaration; the library has no types
_READ_AHEAD = 1 << 16


def decode(text: bytes | bytearray) -> str:
    """Text from a trace. Bytes that are not UTF-8 come back from `encode` unchanged."""
    return text.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


class _RefusedError(Exception):
    def __init__(self, kind: type[FormatError], cause: str) -> None:
        self.kind = kind
        self.cause = cause


class Cursor:
    """A position in a file, or in bytes that came from one, from which layouts are parsed."""

    def __init__(self, name: str, fetch: Callable[[int, int], bytes], at: int, end: int) -> None:
        self.name = name
        self.at = at
        self.end = end
        self._fetch = fetch
        self._origin: int | None = None
        self._ends_file = False
        self._base = 0
        self._held = b""
        self._failure: Exception | None = None

    @classmethod
    def in_file(cls, source: Source, at: int, end: int | None = None) -> "Cursor":
        cursor = cls(source.name, source.read, at, source.size if end is None else end)
        cursor._ends_file = end is None
        return cursor

    @classmethod
    def in_bytes(cls, data: bytes | bytearray, name: str, origin: int) -> "Cursor":
        """Errors are placed at `origin`, where the bytes lie in the file in some stored form."""
        cursor = cls(name, lambda at, size: bytes(data[at : at + size]), 0, len(data))
        cursor._origin = origin
        return cursor

    @property
    def origin(self) -> int:
        """The offset in the file to report for the current position."""
        return self.at if self._origin is None else self._origin

    def parse(self, layout: Layout, what: str, **params: Any) -> Any:
        place = self.origin
        self._failure = None
        try:
            return layout.parse_stream(self, **params)
        except (c.ConstructError, _RefusedError) as error:
            failure = self._failure or error  # construct hides what a stream raises
        if isinstance(failure, _RefusedError):
            raise failure.kind(self.name, place, f"{what}: {failure.cause}")
        if isinstance(failure, c.ConstructError):
            raise FormatError(self.name, place, f"{what}: {str(failure).splitlines()[-1]}")
        raise failure

    def peek(self, size: int) -> bytes:
        """Up to `size` bytes, without moving."""
        size = min(size, self.end - self.at)
        if size <= 0:
            return b""
        skip = self.at - self._base
        if skip < 0 or skip + size > len(self._held):
            self._held = self._fetch(self.at, min(max(size, _READ_AHEAD), self.end - self.at))
            self._base, skip = self.at, 0
        return self._held[skip : skip + size]

    def require(self, size: int) -> None:
        missing = self.at + size - self.end
        if missing <= 0:
            return
        if self._ends_file:
            cause = f"truncated: the file ends at {self.end}, at least {missing} bytes too soon"
            raise _RefusedError(TruncatedError, cause)
        raise _RefusedError(FormatError, f"runs {missing} bytes past the end of its section")

    # What construct needs of a stream.

    def read(self, size: int | None = None) -> bytes:
        size = self.end - self.at if size is None else size
        try:
            self.require(size)
            data = self.peek(size)
        except Exception as error:
            self._failure = error
            raise
        self.at += size
        return data

    def tell(self) -> int:
        return self.at

    def seek(self, at: int, whence: int = 0) -> int:
        self.at = at + (0, self.at, self.end)[whence]
        return self.at


def _within(value: int, limit: int, what: str) -> int:
    if value > limit:
        raise _RefusedError(LimitError, f"{value} {what} is over the limit of {limit}")
    return value


class _Text(c.Construct):  # type: ignore[misc]
    """A short NUL-terminated string."""

    def _parse(self, cursor: Cursor, context: Any, path: str) -> str:
        text, ended, _ = cursor.peek(limits.NAME_BYTES + 1).partition(b"\0")
        if not ended:
            _within(len(text), limits.NAME_BYTES, "bytes of name")
        return decode(cursor.read(len(text) + 1)[:-1])

    def _build(self, text: str, stream: Any, context: Any, path: str) -> str:
        stream.write(encode(text) + b"\0")
        return text


Text: Layout = _Text()


class Blob(c.Construct):  # type: ignore[misc]
    """A length, then that many bytes. With `skip`, parsing only steps over them."""

    def __init__(self, length: Layout, skip: bool = False) -> None:
        super().__init__()
        self._length = length
        self._skip = skip

    def _parse(self, cursor: Cursor, context: Any, path: str) -> bytes:
        size = self._length._parse(cursor, context, path)
        cursor.require(size)
        _within(size, limits.SECTION_BYTES, "bytes")
        if not self._skip:
            return cursor.read(size)
        cursor.at += size
        return b""

    def _build(self, data: bytes, stream: Any, context: Any, path: str) -> bytes:
        self._length._build(len(data), stream, context, path)
        stream.write(data)
        return data


def limited(number: Layout, limit: int, what: str) -> Layout:
    return c.ExprAdapter(number, lambda value, _: _within(value, limit, what), c.obj_)


def limited_in_all(number: Layout, limit: int, what: str) -> Layout:
    """A count that is limited by its sum over one parse, wherever in the layout it recurs."""

    def add(value: int, context: Any) -> int:
        totals = context._params
        totals[what] = _within(totals.get(what, 0) + value, limit, what)
        return value

    return c.ExprAdapter(number, add, c.obj_)


def counted(count: Layout, item: Layout, limit: int, what: str) -> Layout:
    """A count, then that many items."""
    return c.PrefixedArray(limited(count, limit, what), item)


def integers(byte_order: str) -> tuple[Layout, Layout, Layout]:
    """u16, u32 and u64 in "little" or "big" byte order."""
    if byte_order == "big":
        return c.Int16ub, c.Int32ub, c.Int64ub
    return c.Int16ul, c.Int32ul, c.Int64ul
