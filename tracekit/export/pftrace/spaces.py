"""Which file a sample's address lies in, at the sample's time.

A perf.data is only roughly in time order, so its maps are read some way ahead of the samples, and
applied as their times come.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import count
from operator import itemgetter
from typing import NamedTuple

from tracekit.perfdata.records import KERNEL, Comm, Fork, Map

_AHEAD = 1 << 16  # records


class _Space(NamedTuple):
    version: int  # two with the same version hold the same
    pieces: list[tuple[int, int, Map]]  # start, end and map; sorted, and apart


_EMPTY = _Space(0, [])


class Spaces:
    def __init__(self, history: Iterable[Map | Comm | Fork]) -> None:
        self._records = _by_time(history)
        self._next = next(self._records, None)
        self._spaces: dict[int, _Space] = {}
        self._shared: set[int] = set()  # processes whose list another may hold too
        self._versions = count(1)

    def advance(self, time: int, pid: int) -> tuple[int, int]:
        """Go on to `time`, and give the versions of the process's maps and of the kernel's."""
        while self._next and self._next.time <= time:
            record, self._next = self._next, next(self._records, None)
            if isinstance(record, Map):
                self._map(record)
            elif isinstance(record, Fork) and record.pid != record.parent_pid:
                self._spaces[record.pid] = self._spaces.get(record.parent_pid, _EMPTY)
                self._shared |= {record.pid, record.parent_pid}
        return self._spaces.get(pid, _EMPTY).version, self._spaces.get(KERNEL, _EMPTY).version

    def find(self, pid: int, address: int) -> Map | None:
        pieces = self._spaces.get(pid, _EMPTY).pieces
        after = bisect_right(pieces, address, key=itemgetter(0))
        return pieces[after - 1][2] if after and address < pieces[after - 1][1] else None

    def _map(self, new: Map) -> None:
        pieces = self._spaces.get(new.pid, _EMPTY).pieces
        if not pieces or new.pid in self._shared:
            pieces = list(pieces)
            self._shared.discard(new.pid)
        start, end = new.start, new.start + new.length
        first = bisect_right(pieces, start, key=itemgetter(1))
        last = bisect_left(pieces, end, key=itemgetter(0))
        covered = pieces[first:last]
        before = [(low, start, old) for low, _, old in covered[:1] if low < start]
        after = [(end, high, old) for _, high, old in covered[-1:] if high > end]
        pieces[first:last] = [*before, (start, end, new), *after]
        self._spaces[new.pid] = _Space(next(self._versions), pieces)


def _by_time(history: Iterable[Map | Comm | Fork]) -> Iterator[Map | Comm | Fork]:
    waiting: list[tuple[int, int, Map | Comm | Fork]] = []
    for index, record in enumerate(history):
        heappush(waiting, (record.time, index, record))
        if len(waiting) > _AHEAD:
            yield heappop(waiting)[2]
    while waiting:
        yield heappop(waiting)[2]
