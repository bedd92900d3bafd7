"""Piles in the order that Parquet needs: large ones, of few tables at a time.

An open Parquet file costs megabytes, and each row group costs memory until the file is closed. So
small piles wait in a spool until they add up to a full one. Only the first few tables to get that
far are handed on during the pass; the others follow it, one table after another.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tracekit.export import piles
from tracekit.export.piles import Pile
from tracekit.export.tables import Table
from tracekit.io.scratch import Scratch

OPEN_TABLES = 8


class _Shelved(NamedTuple):
    table: Table
    offset: int
    size: int
    rows: int


class Shelf:
    def __init__(self, spool: Scratch) -> None:
        self.rows: Counter[str] = Counter()  # by table
        self.complete = False  # whether `rows` is final
        self._spool = spool
        self._shelved: defaultdict[str, list[_Shelved]] = defaultdict(list)
        self._sizes: Counter[str] = Counter()  # of what is shelved

    def arrange(self, dealt: Iterable[Pile]) -> Iterator[Pile]:
        opened: set[str] = set()
        for pile in dealt:
            name = pile.table.name
            self.rows[name] += pile.rows
            is_full = self._sizes[name] + pile.size >= piles.PILE_BYTES
            if is_full and len(opened) < OPEN_TABLES:
                opened.add(name)
            if is_full and name in opened and name not in self._shelved:
                yield pile
                continue
            self._shelved[name].append(
                _Shelved(pile.table, self._spool.sink.tell(), pile.size, pile.rows)
            )
            self._sizes[name] += pile.size
            self._spool.sink.write(b"".join(pile.parts))
            if is_full and name in opened:
                yield from self._take(name)
        self.complete = True
        for name in list(self._shelved):
            yield from self._take(name)

    def _take(self, name: str) -> Iterator[Pile]:
        self._spool.flush()
        del self._sizes[name]
        shelved = self._shelved.pop(name)
        pile = Pile(shelved[0].table, [])
        for each in shelved:
            pile = pile.topped(self._spool.read(each.offset, each.size), each.rows)
            if pile.size >= piles.PILE_BYTES or each is shelved[-1]:
                yield pile
                pile = Pile(each.table, [])
