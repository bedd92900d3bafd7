"""Two streams of batches, side by side.

The compiled loop runs over the rows that plainly agree. A row that stops it is taken out as a
batch of its own, for its container to judge and to put into words.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tracekit.errors import FieldError
from tracekit.inspect.diff_loop import agreeing
from tracekit.io.structs import decode
from tracekit.model.batch import COLUMN_TYPES, Batch, column
from tracekit.model.formats import Catalog
from tracekit.model.text import printable

KINDS = 1 << 16
_SHOWN = 240  # characters of one value

Pair = tuple[Batch | None, Batch | None]  # one row of each side, or of only one


class Difference(NamedTuple):
    """One thing that two traces disagree on. A side that lacks it is None."""

    what: str
    a: str | None
    b: str | None
    time: int | None = None  # None for metadata

    def __str__(self) -> str:
        sides = [f"{sign} {text}" for sign, text in (("<", self.a), (">", self.b)) if text]
        return "\n".join(map(printable, [f"{self.what}:", *sides]))


class Rows:
    """A position in a stream of batches."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._batches = (batch for batch in batches if batch.rows)
        self.batch = next(self._batches, None)
        self.row = 0

    def advance(self, rows: int) -> None:
        self.row += rows
        if self.batch and self.row == self.batch.rows:
            self.batch, self.row = next(self._batches, None), 0

    def peek(self) -> Batch | None:
        """The next row as a batch that holds on to nothing else."""
        batch, row = self.batch, self.row
        if not batch:
            return None
        columns = (getattr(batch, name)[row : row + 1] for name in COLUMN_TYPES)
        return Batch(batch.payload(row), *columns)._replace(offset=column("I", 1))

    def pop(self) -> Batch | None:
        row = self.peek()
        self.advance(1)
        return row


class Judge:
    """What a container knows of its rows."""

    skip = 0  # see `agreeing`

    def __init__(self) -> None:
        self.twins = column("i", KINDS, -1)

    def settle(self, a: Rows, b: Rows) -> Pair | None:
        """Step past at least one row; return the difference, if it was one."""
        raise NotImplementedError

    def mismatches(self, left: Iterable[Batch], right: Iterable[Batch]) -> Iterator[Pair]:
        a, b = Rows(left), Rows(right)
        while a.batch or b.batch:
            if a.batch and b.batch:
                rows = agreeing(a.batch, a.row, b.batch, b.row, self.twins, self.skip)
                if rows:
                    a.advance(rows)
                    b.advance(rows)
                    continue
            if pair := self.settle(a, b):
                yield pair


def earlier(a: Rows, b: Rows) -> Pair:
    """Take the row that comes first, or both if their times are equal."""
    times = [side.batch.time[side.row] if side.batch else 1 << 64 for side in (a, b)]
    return a.pop() if times[0] <= times[1] else None, b.pop() if times[1] <= times[0] else None


def time_of(pair: Pair) -> int:
    return min(row.time[0] for row in pair if row)


def decoded(catalog: Catalog, row: Batch) -> tuple[str, dict[str, Any]]:
    """The name of a row's event, and its fields."""
    from tracekit.events.event import events

    (event,) = events(catalog, [row._replace(comm=array("I", (0,)), names=[b""])])
    try:
        fields = event.fields
    except FieldError:
        fields = {"raw": event.payload.hex()}
    return f"{event.system}:{event.name}", fields


def show_fields(fields: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={_clipped(str(value))}" for name, value in fields.items())


def told_apart(texts: list[str | None], pair: Pair, skip: int = 0) -> list[str | None]:
    """The two texts; where they read the same, each with the bytes that differ."""
    a, b = pair
    if texts[0] != texts[1] or not a or not b:
        return texts
    excerpts = _binary(bytes(a.data), bytes(b.data), skip)
    return [f"{text} ({excerpt})" for text, excerpt in zip(texts, excerpts, strict=True)]


def compare_facts(a: Mapping[str, bytes], b: Mapping[str, bytes]) -> Iterator[Difference]:
    """The named pieces of metadata that differ, each at its first line or byte that does."""
    for name in {**a, **b}:
        left, right = a.get(name), b.get(name)
        if left is None or right is None:
            yield Difference(name, *map(_summary, (left, right)))  # type: ignore[arg-type]
        elif left != right and (_is_text(left) and _is_text(right)):
            yield _lines(name, left, right)
        elif left != right:
            yield Difference(name, *_binary(left, right))


def first_mismatch(a: bytes, b: bytes) -> int:
    """The length of what both start with."""
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if a[low:middle] == b[low:middle] else (low, middle - 1)
    return low


def _is_text(data: bytes) -> bool:
    return b"\0" not in data[:-1]


def _summary(data: bytes | None) -> str | None:
    if data is None:
        return None
    one_line = data and _is_text(data) and b"\n" not in data
    return _clipped(decode(data.rstrip(b"\0"))) if one_line else f"{len(data)} bytes"


def _lines(name: str, a: bytes, b: bytes) -> Difference:
    start = a.rfind(b"\n", 0, first_mismatch(a, b)) + 1
    lines = [side[start : start + 4 * _SHOWN].partition(b"\n")[0].rstrip(b"\0") for side in (a, b)]
    left, right = (_clipped(decode(line)) for line in lines)
    if left == right:
        return Difference(name, *_binary(a, b))
    if b"\n" in a or b"\n" in b:
        name += ", line " + str(a.count(b"\n", 0, start) + 1)
    return Difference(name, left.expandtabs(1) or None, right.expandtabs(1) or None)


def _binary(a: bytes, b: bytes, skip: int = 0) -> tuple[str, str]:
    at = skip + first_mismatch(a[skip:], b[skip:])

    def excerpt(data: bytes) -> str:
        return f"{len(data)} bytes; from byte {at}: {data[at : at + 16].hex(' ') or 'none'}"

    return excerpt(a), excerpt(b)


def _clipped(text: str) -> str:
    return text if len(text) <= _SHOWN else text[:_SHOWN] + "..."


def numbered(name: str, values: list[bytes]) -> dict[str, bytes]:
    """Facts of one name, told apart by their order."""
    return {f"{name} #{i + 1}" if i else name: value for i, value in enumerate(values)}
