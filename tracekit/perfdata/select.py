"""Keeping the samples of a selection.

The shared matcher judges the samples as a batch. A selection of tasks first reads the recording
through, to learn which tasks the kept samples belong to: only those, their ancestors and the
kernel keep their names, maps and build ids.
"""

from tracekit.errors import UnsupportedError
from tracekit.events.match import Matcher
from tracekit.events.roster import Roster
from tracekit.io.pool import Pool
from tracekit.model.batch import SHORT, blank_batch, column
from tracekit.model.selection import Selection
from tracekit.perfdata import head
from tracekit.perfdata.batches import with_readings
from tracekit.perfdata.catalog import catalog
from tracekit.perfdata.layout import Record, Sample
from tracekit.perfdata.lifetimes import DEFERRED, MOMENTS, SAMPLES
from tracekit.perfdata.masks import of_types, overlay, spread, tasks_in
from tracekit.perfdata.model import PerfData
from tracekit.perfdata.owners import Owners, with_saved_names
from tracekit.perfdata.records import TASK_RECORDS, Comm, Fork, Map, task_records
from tracekit.perfdata.samples import Readings, Samples
from tracekit.perfdata.span import require_samples
from tracekit.perfdata.tasks import Tasks, named_tasks
from tracekit.perfdata.thin import Choice, defers_chains, settle_aux, thinned
from tracekit.perfdata.walk import Table, rows_of, type_set


def select(perf: PerfData, selection: Selection, pool: Pool, aux: str | None = None) -> PerfData:
    require_samples(perf)
    _require_field(perf, bool(selection.cpus), Sample.CPU, "CPU")
    _require_field(perf, selection.names_tasks, Sample.TID, "task")
    perf, decoded = settle_aux(perf, aux)
    sieve = _Sieve(perf, selection, None)
    if sieve.matcher.needs_names:
        sieve = _Sieve(perf, selection, named_tasks(perf, pool).roster())
    if not selection.names_tasks:
        return thinned(perf, sieve.samples if decoded else sieve.moments)

    tasks, owners = sieve.survey(pool)
    if selection.pids and not sieve.matcher.needs_names:
        # Only now are the other threads known, whose switches and wakeups also count.
        roster = tasks.roster(named=False)
        if roster.threads(selection.pids.__contains__):
            sieve = _Sieve(perf, selection, roster)
            tasks, owners = sieve.survey(pool)
    if decoded:
        return thinned(perf, sieve.samples)
    needs = Owners(perf, tasks, owners)

    def judge(table: Table, readings: Readings | None) -> Choice:
        choice = sieve.moments(table, readings)
        needs.judge(table, choice.records)
        for row in rows_of(table, [Record.THREAD_MAP]):
            choice.records[row] = _targets_named(table.record(row), perf) <= needs.kept
        return choice

    return with_saved_names(needs.with_build_ids(thinned(perf, judge)), needs.kept)


def _targets_named(thread_map: bytes, perf: PerfData) -> set[int]:
    """The threads that a list of the recorder's targets gives a name. Samples never need it."""
    entries = (thread_map[at : at + 24] for at in range(16, len(thread_map), 24))
    return {int.from_bytes(entry[:8], perf.byte_order) for entry in entries if any(entry[8:9])}


def _require_field(perf: PerfData, asked: bool, field: Sample, what: str) -> None:
    if asked and not any(attr.sample_type & field for attr in perf.attrs):
        hint = "; `perf record --sample-cpu` records that" if field == Sample.CPU else ""
        raise UnsupportedError(f"{perf.name}: its samples do not name their {what}{hint}")


class _Sieve:
    def __init__(self, perf: PerfData, selection: Selection, roster: Roster | None) -> None:
        self._perf = perf
        self._samples = Samples(perf.attrs, perf.big_endian)
        # `thinned` brings back the deferred chains of the samples that stay.
        deferred = DEFERRED if defers_chains(perf) else 0
        self._judged = type_set((Record.SAMPLE, Record.LOST)) | deferred
        self._moments = MOMENTS & ~deferred
        formats = catalog(perf)
        self.matcher = Matcher(formats, selection, roster, head.TGID.name)
        # Records that are no samples are of no event, and have no fields.
        where = Selection(cpus=selection.cpus, pids=selection.pids, tids=selection.tids)
        where = where._replace(comms=selection.comms)
        self._places = Matcher(formats, where, roster) if where else None

    def samples(self, table: Table, readings: Readings | None) -> Choice:
        """Drops only samples, with their deferred chains, and losses."""
        rows = self._samples.rows(table, self._samples.locate(table), readings, False)
        mask = self.matcher.mask(rows.batch)
        choice = Choice(of_types(table, self._judged, False))
        spread(mask, rows.record, choice.records, True)
        if readings is None:
            return choice
        hidden = bytearray(len(readings.at))
        spread(mask, rows.reading, hidden, False)
        return choice._replace(hidden=hidden)

    def moments(self, table: Table, readings: Readings | None) -> Choice:
        """Also drops the switches and the like of other CPUs and tasks."""
        choice = self.samples(table, readings)
        if self._places and 1 in of_types(table, self._moments):
            overlay(table, self._moments, self._placed(table, self._places), choice.records)
        return choice

    def survey(self, pool: Pool) -> tuple[Tasks, set[int]]:
        """All tasks, and the ids of the threads and processes that have a record to keep."""

        def task(
            item: tuple[Table, Readings | None],
        ) -> tuple[list[Map | Comm | Fork], set[tuple[int, int]]]:
            table = item[0]
            said = list(task_records(table, self._perf.big_endian, *TASK_RECORDS))
            found = tasks_in(table, self.moments(*item).records, SAMPLES | MOMENTS)
            if self._places and said:
                found |= tasks_in(table, self._placed(table, self._places), type_set(TASK_RECORDS))
            return said, found

        tasks, owners = Tasks(), set[int]()
        for said, found in pool.map(task, with_readings(self._perf, pool, self._samples)):
            tasks.learn(said)
            owners.update(*found)
        return tasks, owners

    @staticmethod
    def _placed(table: Table, matcher: Matcher) -> bytearray:
        rows = blank_batch(b"", table.rows)._replace(kind=column("I", table.rows, SHORT))
        return matcher.mask(rows._replace(time=table.time, pid=table.tid, cpu=table.cpu))
