"""Joining perf.data files by time.

perf sorts the records itself, so they only need to arrive in time for their round. Each input is
surveyed into *laps*, the stretches between its round marks, less the records that an earlier input
has. The laps are then read in one of two orders, and an input is open only while it has some:

- Pieces of one recording have all its marks, so their laps go round by round, as they first came.
- Other laps go by time, with a mark wherever perf would release nothing too early.
"""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from heapq import merge as in_order
from itertools import accumulate, chain, groupby, repeat
from operator import itemgetter

from tracekit.errors import ClashError
from tracekit.io.pool import Pool
from tracekit.model.blocks import BLOCK_BYTES
from tracekit.model.times import LAST_TIME
from tracekit.perfdata.batches import tables
from tracekit.perfdata.catalog import catalog
from tracekit.perfdata.counters import counters_of
from tracekit.perfdata.layout import Record, Sample, record
from tracekit.perfdata.lifetimes import DEALT, SAMPLES
from tracekit.perfdata.masks import all_but, keep, of_types, tasks_in
from tracekit.perfdata.model import PerfData, Run
from tracekit.perfdata.records import KERNEL
from tracekit.perfdata.routes import Coverage, laps, rows_in
from tracekit.perfdata.samples import Samples
from tracekit.perfdata.span import is_sorted_by_perf
from tracekit.perfdata.thin import has_hardware_trace
from tracekit.perfdata.totals import as_steps, as_totals
from tracekit.perfdata.union import Member, union
from tracekit.perfdata.walk import Table, Walker, rows_of

_Plan = Iterator[tuple[int, "_Input | None"]]  # marks to write, then whose lap comes next
_AS_GIVEN = "joined in the order given, as the samples have no times"


def merge(recordings: Sequence[PerfData], pool: Pool) -> PerfData:
    merged, members = union([as_steps(perf) for perf in recordings], pool)
    inputs = [_Input(member, pool) for member in members]
    counted = any(attr.sample_type & Sample.READ for attr in merged.attrs)
    touching = _check_overlaps(inputs, counted)
    # Only inputs that run side by side can both have a switch or a loss.
    side_by_side = any(_overlaps((each, each.moments) for each in inputs))

    def survey(order: Callable[[_Input], tuple[int, ...]]) -> bool:
        inputs.sort(key=order)
        known: Counter[bytes] = Counter()
        for each in inputs:
            each.find_laps(known, SAMPLES if side_by_side else DEALT, touching, pool)
        return _share_rounds(inputs)

    # Within a round, perf emptied the CPUs' buffers in turn. By time, though, what the inputs
    # share must stay with the earliest.
    cpus = [cpu for each in inputs for cpu in each.spans]
    by_cpu = len(set(cpus)) == len(cpus) and not any(each.family for each in inputs)
    by_round = by_cpu and survey(lambda each: tuple(each.spans))
    by_round = by_round or survey(lambda each: each.extent)
    if not by_round:
        _check_sortable(inputs)
    crossed = next(_crossings(inputs), None)
    if crossed and not by_round:
        raise ClashError(*crossed, "both hold running totals of one counter over the same time")

    def runs(pool: Pool) -> Iterator[Run]:
        plan = _by_round(inputs) if by_round else _by_time(inputs, counted)
        read = _follow(plan, record(merged.byte_order, Record.FINISHED_ROUND), pool)
        return _gathered(_sorted_rounds(merged, read) if crossed else read)

    untimed = len(inputs) > 1 and not any(attr.sample_type & Sample.TIME for attr in merged.attrs)
    notes = (*merged.notes, *[_AS_GIVEN] * untimed)
    weight = sum(each.size for each in inputs)
    return as_totals(merged.with_runs(runs)._replace(stored_bytes=weight, notes=notes))


class _Input:
    def __init__(self, member: Member, pool: Pool) -> None:
        self.perf, self.family = member.perf, member.family
        self.name = self.perf.name
        samples, moments = (Coverage(t, len(self.perf.attrs)) for t in (SAMPLES, DEALT & ~SAMPLES))
        self.threads: set[int] = set()
        counters, fields = counters_of(self.perf), Samples(self.perf.attrs, self.perf.big_endian)
        for table in tables(self.perf, pool):
            if counters:
                counters.read(table, fields.locate(table))
            samples.add(table)
            moments.add(table)
            self.threads.update(t for _, t in tasks_in(table, all_but(table), SAMPLES))
        self.spans, self.moments, self.events = (
            samples.spans(),
            moments.spans(),
            set(samples.attrs()),
        )
        self.counters = counters.met() if counters else set()
        times = list(chain(*self.spans.values()))
        self.extent = min(times, default=0), max(times, default=0)

    def find_laps(self, known: Counter[bytes], own: int, touching: set[int], pool: Pool) -> None:
        """`known` counts the records of earlier inputs. Those of the `own` types are not looked
        up, except at the `touching` times."""
        self.marks = self.size = 0
        # Of each lap: the marks before it, and its least and greatest time.
        self.rounds, self.least, self.greatest = array("Q"), array("Q"), array("Q")
        self._repeats: list[array[int]] = []  # the rows of each table that an earlier input has
        met: Counter[bytes] = Counter()
        walker = Walker(self.perf.attrs, self.perf.big_endian)
        touching = touching.intersection(chain(*self.spans.values()))
        for table in tables(self.perf, pool):
            doubtful = of_types(table, own, False)
            for row in rows_of(table, [Record.FINISHED_ROUND]):
                doubtful[row] = 0
            if touching and not touching.isdisjoint(table.time):
                for row, time in enumerate(table.time):
                    doubtful[row] |= time in touching
            self._repeats.append(array("I"))
            for row in rows_in(doubtful):
                key = self._identity(table, row)
                met[key] = count = met.get(key, 0) + 1
                if count <= known.get(key, 0):
                    self._repeats[-1].append(row)
            if self._repeats[-1]:
                table = walker.table(keep(table, all_but(table, self._repeats[-1])))
            found, marks = laps(table)
            for before, start, end, least, greatest in found:
                self.rounds.append(self.marks + before)
                self.least.append(least)
                self.greatest.append(greatest)
                self.size += end - start
            self.marks += marks
        for key, count in met.items():
            known[key] = max(known.get(key, 0), count)

    def _identity(self, table: Table, row: int) -> bytes:
        """A digest, which takes less memory than the record.

        A task's state at the start of a later recording may undo what has happened since the
        earlier one said the same. So only the kernel's maps are shared between recordings.
        """
        data, kind = table.record(row), table.type[row]
        if kind == Record.MMAP and table.pid[row] == KERNEL and not table.time[row]:
            data = b"kernel:" + data[8:40] + data[40:].partition(b"\0")[0]
        elif kind < Record.ATTR:
            data = b"family %d:" % self.family + data
        return blake2b(data, digest_size=15).digest()  # the longest in 48 bytes of memory

    def unreleased(self) -> Iterator[int]:
        """For each lap, the least time that perf may still hold when it has been read.

        A record with no time applies to those too: `--overwrite` puts the maps after the samples.
        """
        earlier = current = LAST_TIME
        last = 0
        for number, least in zip(self.rounds, self.least, strict=True):
            if number > last:
                earlier, current = current if number == last + 1 else LAST_TIME, LAST_TIME
            current, last = min(current, least), number
            yield min(earlier, current)

    def read_laps(self, pool: Pool) -> Iterator[Run]:
        walker = Walker(self.perf.attrs, self.perf.big_endian)
        for run, repeats in zip(self.perf.runs(pool), self._repeats, strict=True):
            table = walker.table(run)
            if repeats:
                table = walker.table(keep(table, all_but(table, repeats)))
            for _, start, end, _, _ in laps(table)[0]:
                yield Run(table.run.data[start:end], run.file, run.offset, end - start, run.payload)


def _overlaps(
    inputs: Iterable[tuple[_Input, dict[int, tuple[int, int]]]],
) -> Iterator[tuple[_Input, _Input, int, int, int]]:
    """Each two inputs whose spans meet on a CPU, with that CPU and the times that they share."""
    listed = list(inputs)
    # A record that names no CPU may be of any.
    blind = any(-1 in spans for _, spans in listed)
    stretches = [
        (-1 if blind else cpu, *span, each) for each, spans in listed for cpu, span in spans.items()
    ]
    running: list[tuple[int, int, _Input]] = []
    for cpu, start, end, each in sorted(stretches, key=lambda stretch: stretch[:3]):
        running = [earlier for earlier in running if earlier[0] == cpu and earlier[1] >= start]
        for _, until, other in running:
            if other is not each:
                yield other, each, cpu, start, min(end, until)
        running.append((cpu, end, each))


def _check_overlaps(inputs: list[_Input], counted: bool) -> set[int]:
    """Refuse what would count a sample twice. Returns the times where two inputs just touch."""
    touching = set()
    for before, after, cpu, start, end in _overlaps((each, each.spans) for each in inputs):
        apart = before.threads.isdisjoint(after.threads)
        if before.events.isdisjoint(after.events) or (apart and not counted):
            continue
        if start < end:
            show = catalog(after.perf).timescale.show
            place = f" on CPU {cpu}" if cpu >= 0 else ""
            cause = f"they overlap{place}, from {show(start)} to {show(end)}"
            raise ClashError(before.name, after.name, cause)
        touching.add(start)
    return touching


def _crossings(inputs: list[_Input]) -> Iterator[tuple[str, str]]:
    """Each two inputs that take turns at a counter, as when a `--per-thread` one changes CPU."""
    for before, after, _, start, end in _overlaps((each, {0: each.extent}) for each in inputs):
        if start < end and not before.counters.isdisjoint(after.counters):
            yield before.name, after.name


def _check_sortable(inputs: list[_Input]) -> None:
    for each in inputs:
        other = inputs[each is inputs[0]].name
        if not is_sorted_by_perf(each.perf):
            raise ClashError(other, each.name, f"not every record of {each.name} has a time")
        if has_hardware_trace(each.perf):
            cause = f"{each.name} holds a hardware trace, which joins only its own pieces"
            raise ClashError(
                other, each.name, f"{cause}; `convert --drop record:70,record:71` leaves it out"
            )


def _share_rounds(inputs: list[_Input]) -> bool:
    """Whether the inputs have the marks of one recording, under which few records come late."""
    if len({(each.family, each.marks) for each in inputs}) > 1:
        return False
    every = in_order(*(zip(each.rounds, each.least, each.greatest, strict=True) for each in inputs))
    shown = due = latest = rounds = late = last = 0
    for number, group in groupby(every, lambda lap: lap[0]):
        _, least, greatest = zip(*group, strict=True)
        if number:
            shown, due = due if number == last + 1 else latest, latest
        rounds, late, last = rounds + 1, late + (min(least) < shown), number
        latest = max(latest, *greatest)
    return len(inputs) == 1 or not is_sorted_by_perf(inputs[0].perf) or late * 4 < max(rounds, 1)


def _by_round(inputs: list[_Input]) -> _Plan:
    written = 0
    for number, at in in_order(*(zip(each.rounds, repeat(at)) for at, each in enumerate(inputs))):
        yield number - written, inputs[at]
        written = number
    yield inputs[0].marks - written, None


def _by_time(inputs: list[_Input], counted: bool) -> _Plan:
    """At a mark, perf releases what is no later than the greatest time seen by the mark before."""

    def floors(lane: list[int]) -> Iterator[tuple[int, int, int]]:
        """Each lap of some inputs end to end, under the least time that is still to come."""
        least = array("Q", chain(*(inputs[at].unreleased() for at in lane)))
        lowest = reversed(array("Q", accumulate(reversed(least), min)))
        return ((next(lowest), at, greatest) for at in lane for greatest in inputs[at].greatest)

    # Steps are added up in the order of the file, so a counter's samples must not cross.
    lanes: dict[int, list[int]] = {}
    for at in sorted(range(len(inputs)), key=lambda at: inputs[at].extent):
        lanes.setdefault(0 if counted else at, []).append(at)
    due = latest = 0
    begun = set()
    for floor, at, greatest in in_order(*map(floors, lanes.values()), key=lambda lap: lap[0]):
        marks = 0
        if at not in begun and 0 < latest <= floor < LAST_TIME:
            marks = 2  # its opening records have no time, and take effect at once
        elif due <= floor and due < latest:
            marks = 1
        yield marks, inputs[at]
        due = latest if marks else due
        latest = max(latest, greatest)
        begun.add(at)


def _follow(plan: _Plan, mark: bytes, pool: Pool) -> Iterator[Run]:
    reading: dict[_Input, Iterator[Run]] = {}
    done: Counter[_Input] = Counter()
    for marks, each in plan:
        if marks:
            yield Run(mark * marks)
        if each:
            if each not in reading:
                reading[each] = each.read_laps(pool)
            yield next(reading[each])
            done[each] += 1
            if done[each] == len(each.rounds):
                del reading[each]


def _sorted_rounds(perf: PerfData, runs: Iterable[Run]) -> Iterator[Run]:
    """Each round's records by time, which is the order that their steps must be added up in."""
    walker = Walker(perf.attrs, perf.big_endian)
    held: list[tuple[int, bytes]] = []

    def release() -> Iterator[Run]:
        held.sort(key=itemgetter(0))
        yield from (Run(data, perf.name) for _, data in held)
        held.clear()

    for run in runs:
        table = walker.table(run)
        if run.payload:
            yield run
        elif Record.FINISHED_ROUND in table.type:  # marks come as runs of their own
            yield from release()
            yield run
        else:
            held += zip(table.time, map(table.record, range(table.rows)), strict=True)
    yield from release()


def _gathered(runs: Iterable[Run]) -> Iterator[Run]:
    """Short runs joined into longer ones."""
    held: list[Run] = []
    size = 0
    for run in chain(runs, [None]):
        if held and (run is None or run.payload or size + run.size > BLOCK_BYTES):
            yield Run(b"".join(each.data for each in held), held[0].file, held[0].offset, size)
            held, size = [], 0
        if run and run.payload:
            yield run
        elif run:
            held.append(run)
            size += run.size
