"""Who the tasks of a recording are: their names over time, their parents, and what they map."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from tracekit.events.roster import Roster, Span, T, Timeline
from tracekit.io.pool import Pool
from tracekit.model.times import LAST_TIME
from tracekit.perfdata.layout import Record
from tracekit.perfdata.model import PerfData
from tracekit.perfdata.records import Comm, Fork, Map, history
from tracekit.perfdata.rounds import IDLE


class _Changes(Timeline[T]):
    """A timeline that is told of every change, in order, and so has nothing to infer."""

    def __init__(self) -> None:
        self._changes: dict[int, list[tuple[int, T]]] = {}

    def add(self, tid: int, fact: T, time: int, until: int = 0) -> None:
        if self.now(tid) != fact:
            self._changes.setdefault(tid, []).append((time, fact))

    def now(self, tid: int) -> T | None:
        return self._changes[tid][-1][1] if tid in self._changes else None

    def spans(self) -> Iterator[tuple[T, Span]]:
        for tid, changes in self._changes.items():
            ends = [time - 1 for time, _ in changes[1:]] + [LAST_TIME]
            for (time, fact), end in zip(changes, ends, strict=True):
                if time <= end:
                    yield fact, (tid, time, end)


class Tasks:
    def __init__(self) -> None:
        self._events: list[Comm | Fork] = []
        self._paths: dict[bytes, set[int]] = {}  # the processes that map each file

    def learn(self, records: Iterable[Map | Comm | Fork]) -> None:
        for said in records:
            if isinstance(said, Map):
                self._paths.setdefault(said.path, set()).add(said.pid)
            else:
                self._events.append(said)

    def roster(self) -> Roster:
        """With the names that `perf script` shows."""
        roster = Roster()
        roster.listed = {0: IDLE}
        roster.names = names = _Changes[bytes]()
        roster.processes = _Changes[int]()
        for said in sorted(self._events, key=attrgetter("time")):
            name = said.name if isinstance(said, Comm) else names.now(said.parent_tid)
            names.add(said.tid, b":%d" % said.tid if name is None else name, said.time)
            roster.processes.add(said.tid, said.pid, said.time)
        return roster

    def last_names(self) -> dict[int, bytes]:
        spans = self.roster().names.spans()
        return {tid: name for name, (tid, _, end) in spans if end == LAST_TIME}

    def with_ancestors(self, ids: Iterable[int]) -> set[int]:
        """Threads and processes, with all that they got a name or a map from."""
        parents: dict[int, set[int]] = {}
        for said in self._events:
            if isinstance(said, Fork):
                parents.setdefault(said.tid, set()).update((said.parent_pid, said.parent_tid))
        found = list(ids)
        for each in found:  # grows
            found += parents.pop(each, ())
        return set(found)

    def paths(self, pids: set[int]) -> set[bytes]:
        return {path for path, users in self._paths.items() if not users.isdisjoint(pids)}


def named_tasks(perf: PerfData, pool: Pool) -> Tasks:
    """One pass for the names and forks, without the maps."""
    tasks = Tasks()
    tasks.learn(history(perf, pool, Record.COMM, Record.FORK))
    return tasks
