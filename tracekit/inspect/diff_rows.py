"""Two streams of batches, side by side.

The compiled loop runs over the rows that plainly agree. A row that stops it is taken out as a
batch of its own, for its container to judge and to put into words.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tracekit.errors import FieldError
from tracekit.inspect.diff_facts import (
    clipped,
    excerpts,
)
from tracekit.inspect.diff_loop import agreeing
from tracekit.model.batch import COLUMN_TYPES, Batch, column
from tracekit.model.formats import Catalog

KINDS = 1 << 16

Pair = tuple[Batch | None, Batch | None]  # one row of each side, or of only one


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
    return " ".join(f"{name}={clipped(str(value))}" for name, value in fields.items())


def told_apart(texts: list[str | None], pair: Pair, skip: int = 0) -> list[str | None]:
    """The two texts; where they read the same, each with the bytes that differ."""
    a, b = pair
    if texts[0] != texts[1] or not a or not b:
        return texts
    shown = excerpts(bytes(a.data), bytes(b.data), skip)
    return [f"{text} ({excerpt})" for text, excerpt in zip(texts, shown, strict=True)]
