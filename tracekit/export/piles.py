"""Dealing rows onto one pile for each table.

Columns are cheap only when made of many rows at once, and a rare event has few in any batch. So
rows wait on piles, as they are. A pile is handed on when it is full, and the largest one whenever
all of them together are: memory does not depend on the number of tables.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import call
from typing import NamedTuple

import cython

from tracekit.events.fields import kinds_in
from tracekit.export.tables import Table
from tracekit.io.pool import Pool
from tracekit.model.batch import Batch, blank_batch, column

if cython.compiled:
    from cython.cimports.tracekit.io.raw import copy, i32s, i64s, u8s, u32s, u64s
else:
    from tracekit.io.raw import copy, i32s, i64s, u8s, u32s, u64s

PILE_BYTES = 5 << 20
ALL_PILES_BYTES = 48 << 20

# A row is its time; its size, name, buffer, pid and CPU in 4 bytes each; and its payload, padded
# so that the next time is aligned.
HEAD = cython.declare(cython.Py_ssize_t, 28)
U32 = cython.declare(cython.uint, (1 << 32) - 1)


class Pile(NamedTuple):
    table: Table
    parts: list[bytes]  # joined only by the thread that uses them
    size: int = 0
    rows: int = 0

    def topped(self, part: bytes, rows: int) -> Pile:
        """The pile with more rows. This one is used up."""
        self.parts.append(part)
        return Pile(self.table, self.parts, self.size + len(part), self.rows + rows)


def deal(
    batches: Iterable[Batch],
    table_of: Callable[[int], Table | None],
    pile_bytes: int,
    all_bytes: int,
    pool: Pool,
) -> Iterator[Pile]:
    """The rows of named batches, in order within each table. Kinds with no table are dropped."""
    piles: list[Pile] = []
    held = 0
    for shares in pool.map(call, _sorts(batches, table_of, piles)):
        for slot, part, rows in shares:
            piles[slot] = pile = piles[slot].topped(part, rows)
            held += len(part)
            if pile.size >= pile_bytes:
                held -= pile.size
                yield _taken(piles, slot)
        while held > all_bytes:
            sizes = [pile.size for pile in piles]
            held -= max(sizes)
            yield _taken(piles, sizes.index(max(sizes)))
    for slot in range(len(piles)):
        if piles[slot].rows:
            yield _taken(piles, slot)


def _sorts(
    batches: Iterable[Batch], table_of: Callable[[int], Table | None], piles: list[Pile]
) -> Iterator[Callable[[], list[tuple[int, bytes, int]]]]:
    """A task for each batch. `piles` gains one for each table as it is met."""
    slots = array("i")  # by kind, after the two that are no id: its pile, or -1
    known: set[int] = set()
    by_name: dict[str, int] = {}
    for batch in batches:
        for kind in sorted(kinds_in(batch) - known):
            known.add(kind)
            at = (kind + 2) & U32
            slots = slots + column("i", at + 1 - len(slots), -1)  # a copy: tasks read the old one
            if table := table_of(kind):
                slots[at] = by_name.setdefault(table.name, len(piles))
                if slots[at] == len(piles):
                    piles.append(Pile(table, []))
        yield partial(_sorted, batch, slots, len(piles))


def _taken(piles: list[Pile], slot: int) -> Pile:
    pile = piles[slot]
    piles[slot] = Pile(pile.table, [])
    return pile


def _sorted(batch: Batch, slots: array[int], piles: int) -> list[tuple[int, bytes, int]]:
    """Each pile's share of a batch, and how many rows that is: a counting sort."""
    rows: cython.Py_ssize_t = batch.rows
    data: cython.p_uchar = u8s(batch.data)
    time: cython.p_ulonglong = u64s(batch.time)
    offset: cython.p_uint = u32s(batch.offset)
    size: cython.p_uint = u32s(batch.size)
    kind: cython.p_uint = u32s(batch.kind)
    pid: cython.p_int = i32s(batch.pid)
    cpu: cython.p_int = i32s(batch.cpu)
    buffer: cython.p_uint = u32s(batch.buffer)
    comm: cython.p_uint = u32s(batch.comm)
    slot_of: cython.p_int = i32s(slots)
    places, counts = column("q", piles), column("q", piles)
    place: cython.p_longlong = i64s(places)
    count: cython.p_longlong = i64s(counts)
    i: cython.Py_ssize_t
    slot: cython.Py_ssize_t
    at: cython.Py_ssize_t = 0
    with cython.nogil:
        for i in range(rows):
            slot = slot_of[(kind[i] + 2) & U32]
            if slot >= 0:
                place[slot] += (HEAD + size[i] + 7) & -8
                count[slot] += 1
    bounds = []
    for slot in range(len(places)):
        if count[slot]:
            bounds.append((slot, at, at + place[slot]))
            place[slot], at = at, at + place[slot]

    whole = memoryview(bytearray(at))
    out: cython.p_uchar = u8s(whole)
    longs: cython.p_ulonglong = u64s(whole.cast("Q"))
    words: cython.p_int = i32s(whole.cast("i"))
    with cython.nogil:
        for i in range(rows):
            slot = slot_of[(kind[i] + 2) & U32]
            if slot >= 0:
                at = place[slot]
                place[slot] += (HEAD + size[i] + 7) & -8
                copy(out, at + HEAD, data, offset[i], size[i])
                longs[at >> 3] = time[i]
                at >>= 2
                words[at + 2] = size[i]
                words[at + 3] = comm[i]
                words[at + 4] = buffer[i]
                words[at + 5] = pid[i]
                words[at + 6] = cpu[i]
    return [(each, bytes(whole[start:end]), counts[each]) for each, start, end in bounds]


def as_batch(pile: Pile) -> Batch:
    """Its rows, with `comm` but without `names`, kinds or raw times."""
    rows: cython.Py_ssize_t = pile.rows
    batch = blank_batch(b"".join(pile.parts), rows)._replace(comm=column("I", rows))
    whole = memoryview(batch.data)
    longs: cython.p_ulonglong = u64s(whole.cast("Q"))
    words: cython.p_int = i32s(whole.cast("i"))
    time: cython.p_ulonglong = u64s(batch.time)
    offset: cython.p_uint = u32s(batch.offset)
    size: cython.p_uint = u32s(batch.size)
    pid: cython.p_int = i32s(batch.pid)
    cpu: cython.p_int = i32s(batch.cpu)
    buffer: cython.p_uint = u32s(batch.buffer)
    comm: cython.p_uint = u32s(batch.comm)
    i: cython.Py_ssize_t
    word: cython.Py_ssize_t
    at: cython.Py_ssize_t = 0
    with cython.nogil:
        for i in range(rows):
            word = at >> 2
            time[i] = longs[at >> 3]
            offset[i] = at + HEAD
            size[i] = words[word + 2]
            comm[i] = words[word + 3]
            buffer[i] = words[word + 4]
            pid[i] = words[word + 5]
            cpu[i] = words[word + 6]
            at += (HEAD + size[i] + 7) & -8
    return batch
