"""A selection meets a catalog, and becomes a keep-mask for any batch.

Each kind of event gets its own small program, so a row pays only for the tests that apply to it.

    matcher = Matcher(catalog, selection)              # misspelt names are errors here
    if matcher.needs_names or matcher.needs_threads:
        matcher = Matcher(catalog, selection, roster)  # from a first pass: see `roster`
    mask = matcher.mask(batch)                         # on any thread
"""

from __future__ import annotations

from typing import NamedTuple

from tracekit.events import conditions, sieve
from tracekit.events.conditions import ALWAYS, DROP, Column, Condition, all_of, among, any_of
from tracekit.events.patterns import comm_test, find_events, find_instances
from tracekit.events.roster import Roster
from tracekit.ftrace.formats import STACKS
from tracekit.model.batch import Batch, column
from tracekit.model.formats import Catalog, Field, Shape
from tracekit.model.selection import Numbers, Selection

# The events that also belong to the tasks that they name.
_NAMED_IN = {
    "sched_switch": ("prev_pid", "next_pid"),
    "sched_waking": ("pid",),
    "sched_wakeup": ("pid",),
    "sched_wakeup_new": ("pid",),
}
_LARGEST_KIND = 1 << 20  # a format's text may claim an id that no record can hold
_OTHER = -1  # stands for every kind that has no format


class Verdict(NamedTuple):
    """A batch's mask, but for stacks at its start whose owners are in the batch before."""

    mask: bytearray
    fates: bytes = sieve.FIRST_FATES
    unsettled: bool = False


class Follower:
    """Settles the verdicts of one stream, which must come in order."""

    def __init__(self, fates: bytes = sieve.FIRST_FATES) -> None:
        self.fates = fates

    def mask(self, verdict: Verdict) -> bytearray:
        mask = sieve.settle(verdict.mask, self.fates) if verdict.unsettled else verdict.mask
        self.fates = sieve.carry(self.fates, verdict.fates)
        return mask


class Matcher:
    """Lost-event marks are kept on every selected CPU and buffer.

    `process_field` names an integer field that holds the event's process, in formats that have it.
    """

    def __init__(
        self,
        catalog: Catalog,
        selection: Selection,
        roster: Roster | None = None,
        process_field: str | None = None,
    ) -> None:
        self._catalog, self._selection, self._process_field = catalog, selection, process_field
        self._big = catalog.big_endian
        roster = roster or Roster()
        self.needs_threads = bool(selection.pids)
        self.needs_names = bool(selection.comms)
        self._threads = roster.threads(selection.pids.__contains__) if selection.pids else []
        self._named = roster.named(comm_test(selection.comms)) if selection.comms else []
        self._task_tests: dict[tuple[Field | Column, ...], Condition] = {}

        names = {k: (system, name) for k, system, name in catalog.names() if k <= _LARGEST_KIND}
        stacks = {k for k, (system, name) in names.items() if system == "ftrace" and name in STACKS}
        asked = [find_events(catalog, pattern, "--event") for pattern in selection.events]
        excluded = [find_events(catalog, p, "--exclude-event") for p in selection.exclude_events]
        kinds = (set().union(*asked) if asked else {*names, _OTHER}).difference(*excluded)
        tests = self._where(sorted(kinds & {*names, _OTHER}), roster)

        self._program = conditions.Program()
        self._lay_out(names, tests)

        # Stacks stand alone where nothing but stacks is asked for.
        alone = set().union(*(found for found in (*asked, set(tests)) if found <= stacks))
        follows, also_alone, never = sieve.ROLES
        roles = {kind: also_alone if kind in alone else follows for kind in stacks}
        roles |= dict.fromkeys(stacks & set().union(*excluded), never)
        self._roles = bytes(roles.get(kind, 0) for kind in range(max(roles, default=-1) + 1))

    def mask(self, batch: Batch) -> bytearray:
        """For a batch by itself. Where stacks are events of their own, use `judge`."""
        return Follower().mask(self.judge(batch))

    def judge(self, batch: Batch) -> Verdict:
        """For one of a stream's batches; a `Follower` makes the mask of it."""
        mask = sieve.sift(batch, self._program, self._entries, self._big)
        return (
            Verdict(mask, *sieve.follow(batch, mask, self._roles)) if self._roles else Verdict(mask)
        )

    def _where(self, kinds: list[int], roster: Roster) -> dict[int, Condition]:
        """The kinds that `--where` applies to, each with its condition."""
        if not self._selection.where or not kinds:
            return dict.fromkeys(kinds, ALWAYS)
        from tracekit.events.binding import Expression

        formats = {kind: None if kind == _OTHER else self._catalog.format(kind) for kind in kinds}
        found: dict[int, list[Condition]] = {}
        for text in self._selection.where:
            expression = Expression(text, self._catalog, formats, roster)
            self.needs_names |= expression.needs_names
            for kind, condition in expression.conditions.items():
                found.setdefault(kind, []).append(condition)
        return {kind: any_of(alternatives) for kind, alternatives in found.items()}

    def _lay_out(self, names: dict[int, tuple[str, str]], tests: dict[int, Condition]) -> None:
        selection, catalog = self._selection, self._catalog
        in_buffer: Condition = ALWAYS
        on_cpu: Condition = ALWAYS
        if selection.instances:
            buffers = find_instances(catalog.name, catalog.instances, selection.instances)
            in_buffer = among(Column.BUFFER, Numbers.each(buffers))
        if selection.cpus:
            on_cpu = among(Column.CPU, selection.cpus)
        starts: dict[Condition, int] = {}

        def start(kind: int) -> int:
            if kind not in tests:
                return DROP
            task = self._task(kind, *names.get(kind, ("", "")))
            condition = all_of([in_buffer, on_cpu, task, tests[kind]])
            if condition not in starts:
                starts[condition] = self._program.add(condition)
            return starts[condition]

        self._entries = column("i", max(names, default=-1) + 3, start(_OTHER))
        for kind in names:
            self._entries[kind] = start(kind)
        any_cpu = among(Column.CPU, [range(-1, 0)])
        self._entries[-1] = self._program.add(all_of([in_buffer, any_of([on_cpu, any_cpu])]))

    def _task(self, kind: int, system: str, name: str) -> Condition:
        """Whether an event of this kind is of a selected task, or switches to or wakes one."""
        if not self._selection.names_tasks:
            return ALWAYS
        named = self._integers(kind, _NAMED_IN.get(name, ()) if system == "sched" else ())
        process = self._integers(kind, (self._process_field,) if self._process_field else ())
        own = self._is_task(Column.PID, *process)
        return any_of([own, *map(self._is_task, named)])

    def _integers(self, kind: int, names: tuple[str, ...]) -> list[Field]:
        form = self._catalog.format(kind) if names and kind != _OTHER else None
        fields = map(form.field, names) if form else ()
        return [field for field in fields if field and field.shape == Shape.INTEGER]

    def _is_task(self, thread: Field | Column, *process: Field) -> Condition:
        key = (thread, *process)
        if key not in self._task_tests:
            selection = self._selection
            terms: list[Condition] = []
            if selection.tids:
                terms.append(among(thread, selection.tids))
            if selection.pids:
                ids = [among(source, selection.pids) for source in key]
                terms.append(any_of([*ids, conditions.during(thread, self._threads)]))
            if selection.comms:
                terms.append(conditions.during(thread, self._named))
            self._task_tests[key] = all_of(terms)
        return self._task_tests[key]
