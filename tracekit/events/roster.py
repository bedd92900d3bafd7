"""What a trace tells of its tasks: their names, and their processes, over time.

Threads are renamed and their ids used again, so each fact comes with the first and last time at
which it was seen. It is taken to hold until another one about that thread is seen.
"""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from threading import get_ident
from typing import Generic, TypeVar, cast

from tracekit.events.fields import make_plan
from tracekit.events.tally import Tally
from tracekit.events.tasks import IDLE, NAMING
from tracekit.model.batch import Batch, column
from tracekit.model.formats import Catalog, Field, Shape
from tracekit.model.times import LAST_TIME

T = TypeVar("T", bytes, int)
Span = tuple[int, int, int]  # a thread, from one time to another, both included

CLONE_THREAD = 0x10000
# The fields of a thread and of another in its process, and any flags that must hold CLONE_THREAD.
# None is the event's own thread.
_GROUPING: dict[str, tuple[tuple[str | None, str | None, str | None], ...]] = {
    "task:task_newtask": (("pid", None, "clone_flags"),),
    "ftrace:user_stack": ((None, "tgid", None),),
}


class Timeline(Generic[T]):
    def __init__(self) -> None:
        self._seen: dict[int, dict[T, tuple[int, int]]] = {}

    def add(self, tid: int, fact: T, time: int, until: int = 0) -> None:
        """Record, in any order, that `fact` was true of a thread at `time`."""
        facts = self._seen.setdefault(tid, {})
        first, last = facts.get(fact, (time, time))
        facts[fact] = min(first, time), max(last, time, until)

    def earliest(self) -> dict[int, T]:
        return {tid: min(facts, key=lambda f: (facts[f], f)) for tid, facts in self._seen.items()}

    def spans(self) -> Iterator[tuple[T, Span]]:
        for tid, facts in self._seen.items():
            ordered = sorted((times, fact) for fact, times in facts.items())
            starts = [first for (first, _), _ in ordered[1:]] + [LAST_TIME + 1]
            reached = 0
            for index, ((first, last), fact) in enumerate(ordered):
                # After the last sighting, the next change is to a new fact or back to an old one.
                end = last if reached > last else starts[bisect_right(starts, last)] - 1
                reached = max(reached, last)
                yield fact, (tid, first if index else 0, end)


class Roster:
    """A container fills one in for the matcher, by hand or through a `Census`."""

    def __init__(self) -> None:
        self.listed: dict[int, bytes] = {}  # the name that a report gives a thread throughout
        self.names: Timeline[bytes] = Timeline()
        self.processes: Timeline[int] = Timeline()  # the process, or another thread of it

    def named(self, wanted: Callable[[bytes], bool]) -> list[Span]:
        """When each thread has a name that is `wanted`."""
        always = {tid for tid, name in self.listed.items() if wanted(name)}
        spans = [s for name, s in self.names.spans() if s[0] not in always and wanted(name)]
        return spans + [(tid, 0, LAST_TIME) for tid in always]

    def threads(self, wanted: Callable[[int], bool]) -> list[Span]:
        """When each other thread belongs to a process that is `wanted`."""
        members: dict[int, list[Span]] = {}
        for other, span in self.processes.spans():
            if span[0] != other and not wanted(span[0]):
                members.setdefault(other, []).append(span)
        found = [span for pid in members if wanted(pid) for span in members[pid]]
        for tid, _, _ in found:  # grows: a thread's threads are of the same process
            found += members.pop(tid, ())
        return found


class Census:
    """Learns of tasks from the kernel's events. Any thread may `add` batches, in any order."""

    def __init__(self, catalog: Catalog, names: bool = True, processes: bool = True) -> None:
        self._big = catalog.big_endian
        self._fields: list[Field] = []
        self._tallies: dict[int, Tally] = {}
        by_kind: dict[int, list[int]] = {}
        for kind, system, event in catalog.names():
            naming = NAMING.get(f"{system}:{event}") if names else None
            grouping = _GROUPING.get(f"{system}:{event}", ()) if processes else ()
            if (naming or grouping) and kind <= 0xFFFF and (form := catalog.format(kind)):
                fields = {field.name: field for field in form.fields}
                claims = by_kind[kind] = []
                for tid, name in naming[1] if naming else ():
                    claims += self._claim(fields, (tid, name, None), -1)
                for wanted in grouping:
                    claims += self._claim(fields, wanted, CLONE_THREAD if wanted[2] else 0)
        self._plan = make_plan(self._fields)
        self._claims = array("i")
        self._starts = column("i", 1)
        for kind in range(max(by_kind, default=-1) + 1):
            self._claims.extend(by_kind.get(kind, ()))
            self._starts.append(len(self._claims))

    def __bool__(self) -> bool:
        """Whether the trace has a format to learn from."""
        return bool(self._claims)

    def add(self, batch: Batch) -> None:
        if get_ident() not in self._tallies:
            self._tallies[get_ident()] = Tally()
        tally = self._tallies[get_ident()]
        tally.by_claim(batch, self._starts, self._claims, self._plan, self._big)

    def roster(self, saved: Mapping[int, bytes] | None = None) -> Roster:
        """With the names that trace-cmd `saved`, threads are also listed as it lists them."""
        roster = Roster()
        for tally in self._tallies.values():
            for key, _, _, first, last in tally.entries():
                tid, fact = cast("tuple[int, bytes | int]", key)
                if isinstance(fact, int):
                    roster.processes.add(tid, fact, first, last)
                elif fact:
                    roster.names.add(tid, fact, first, last)
        if saved is not None:
            roster.listed = {**roster.names.earliest(), **saved, 0: IDLE}
        return roster

    def _claim(
        self, fields: Mapping[str, Field], wanted: tuple[str | None, ...], mask: int
    ) -> list[int]:
        """As `Tally.by_claim` takes it; nothing if the format lacks a field."""
        shapes = (Shape.INTEGER, Shape.STRING if mask < 0 else Shape.INTEGER, Shape.INTEGER)
        indexes = []
        for name, shape in zip(wanted, shapes, strict=True):
            if name and (name not in fields or fields[name].shape != shape):
                return []
            indexes.append(len(self._fields) if name else -1)
            self._fields += [fields[name]] if name else []
        return [*indexes, mask]
