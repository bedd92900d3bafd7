"""Who the tasks of a recording are: their names over time, their parents, and what they map."""

from array import array
from collections.abc import Iterable, Iterator

from tracekit.events.roster import Roster, Span, T, Timeline
from tracekit.io.pool import Pool
from tracekit.model.batch import column
from tracekit.model.times import LAST_TIME
from tracekit.perfdata.layout import Record
from tracekit.perfdata.model import PerfData
from tracekit.perfdata.records import Comm, Fork, Map, history
from tracekit.perfdata.rounds import IDLE

_OPEN = 2**64 - 1  # no record has this time


class _Changes(Timeline[T]):
    """A timeline that is told of every change, in order, and so has nothing to infer."""

    def __init__(self) -> None:
        self._facts: list[T] = []
        self._tids, self._starts, self._untils = array("i"), array("Q"), array("Q")
        self._latest: dict[int, int] = {}  # each thread's row

    def add(self, tid: int, fact: T, time: int, until: int = 0) -> None:
        if self.now(tid) == fact:
            return
        if tid in self._latest:
            self._untils[self._latest[tid]] = time
        self._latest[tid] = len(self._facts)
        self._facts.append(fact)
        self._tids.append(tid)
        self._starts.append(time)
        self._untils.append(_OPEN)

    def now(self, tid: int) -> T | None:
        return self._facts[self._latest[tid]] if tid in self._latest else None

    def spans(self) -> Iterator[tuple[T, Span]]:
        rows = zip(self._facts, self._tids, self._starts, self._untils, strict=True)
        for fact, tid, start, until in rows:
            if start < until:
                yield fact, (tid, start, LAST_TIME if until == _OPEN else until - 1)


class Tasks:
    """A build makes hundreds of thousands of tasks, so the records are held as columns."""

    def __init__(self) -> None:
        self._times = array("Q")
        self._ids = array("i")  # four a row: pid, tid, and the parent's pid and tid
        self._names: list[bytes | None] = []  # None for a fork
        self._shared: dict[bytes, bytes] = {}
        self._paths: dict[bytes, array[int]] = {}  # the processes that map each file

    def learn(self, records: Iterable[Map | Comm | Fork]) -> None:
        for said in records:
            if isinstance(said, Map):
                users = self._paths.setdefault(said.path, array("i"))
                if not users or users[-1] != said.pid:
                    users.append(said.pid)
                continue
            self._times.append(said.time)
            if isinstance(said, Comm):
                self._ids.extend((said.pid, said.tid, 0, 0))
                self._names.append(self._shared.setdefault(said.name, said.name))
            else:
                self._ids.extend((said.pid, said.tid, said.parent_pid, said.parent_tid))
                self._names.append(None)

    def roster(self, named: bool = True) -> Roster:
        """If `named`, with the names that `perf script` shows."""
        roster = Roster()
        roster.listed = {0: IDLE}
        roster.names = names = _Changes[bytes]()
        roster.processes = processes = _Changes[int]()
        for row in array("I", sorted(range(len(self._times)), key=self._times.__getitem__)):
            time, name = self._times[row], self._names[row]
            pid, tid, _, parent = self._ids[4 * row : 4 * row + 4]
            if named:
                name = names.now(parent) if name is None else name
                names.add(tid, b":%d" % tid if name is None else name, time)
            if tid != pid or processes.now(tid) is not None:  # a main thread needs no entry
                processes.add(tid, pid, time)
        return roster

    def last_names(self) -> dict[int, bytes]:
        spans = self.roster().names.spans()
        return {tid: name for name, (tid, _, end) in spans if end == LAST_TIME}

    def with_ancestors(self, ids: Iterable[int]) -> set[int]:
        """Threads and processes, with all that they got a name or a map from."""
        # An id can be used again, so each fork links to the one before that made the same.
        latest: dict[int, int] = {}
        earlier = column("i", len(self._names), -1)
        for row, name in enumerate(self._names):
            if name is None:
                tid = self._ids[4 * row + 1]
                earlier[row], latest[tid] = latest.get(tid, -1), row
        found = array("i", ids)
        for each in found:  # grows
            row = latest.pop(each, -1)
            while row >= 0:
                found.extend(self._ids[4 * row + 2 : 4 * row + 4])
                row = earlier[row]
        return set(found)

    def all_paths(self) -> set[bytes]:
        return set(self._paths)

    def paths(self, pids: set[int]) -> set[bytes]:
        return {path for path, users in self._paths.items() if not pids.isdisjoint(users)}


def named_tasks(perf: PerfData, pool: Pool) -> Tasks:
    """One pass for the names and forks, without the maps."""
    tasks = Tasks()
    tasks.learn(history(perf, pool, Record.COMM, Record.FORK))
    return tasks
