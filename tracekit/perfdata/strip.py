"""Dropping a perf.data's metadata: what no sample uses, or parts by name."""

from collections.abc import Callable

from tracekit.errors import UsageError
from tracekit.ftrace.layout import EMPTY_PARTS, Part
from tracekit.ftrace.prune import Usage
from tracekit.io.pool import Pool
from tracekit.model.drops import Drops
from tracekit.perfdata.batches import scan, tables
from tracekit.perfdata.catalog import recorded_names, tracing_data
from tracekit.perfdata.describe import changed, with_attrs, with_tracing
from tracekit.perfdata.layout import NO_HOST, Feature, Record, Sample, label
from tracekit.perfdata.lifetimes import PASSING
from tracekit.perfdata.masks import all_but, keep, tasks_in
from tracekit.perfdata.model import PerfData, Run
from tracekit.perfdata.owners import Owners, with_saved_names
from tracekit.perfdata.records import TASK_RECORDS, task_records
from tracekit.perfdata.rewrite import without_fields
from tracekit.perfdata.samples import Samples
from tracekit.perfdata.tasks import Tasks
from tracekit.perfdata.thin import has_hardware_trace
from tracekit.perfdata.walk import Table, Walker, rows_of

PARTS = ("stacks", "registers", "hostname", "cmdline", "printk", "record:N", "feature:N")
_FIELDS = {"stacks": (Sample.STACK_USER,), "registers": (Sample.REGS_USER, Sample.REGS_INTR)}
_SIZES = {"stacks": ("stack_user",), "registers": ("regs_user", "regs_intr")}
_FRAMING: dict[str, dict[int, str]] = {
    "record": {
        Record.ATTR: "it describes an event",
        Record.TRACING_DATA: "it carries feature:1",
        Record.BUILD_ID: "it carries feature:2",
        Record.FEATURE: "it carries a feature; drop that by its number",
        **dict.fromkeys((Record.COMPRESSED, Record.COMPRESSED2), "--compression none unpacks it"),
    },
    "feature": {
        Feature.DIR_FORMAT: "it says how the records are stored",
        Feature.COMPRESSED: "--compression none removes it",
    },
}


def strip(perf: PerfData, pool: Pool) -> PerfData:
    """Without the maps, names and build ids of tasks that have no sample, or unused strings."""
    if tracing := tracing_data(perf):
        usage = Usage(tracing)
        for _ in scan(perf, pool, usage.add):
            pass
        # Formats are by attr here, and perf needs every one.
        strings = usage.pruned(()).read(Part.PRINTK)
        perf = with_tracing(perf, tracing.replace(Part.PRINTK, strings))
    if has_hardware_trace(perf) or not all(attr.sample_type & Sample.TID for attr in perf.attrs):
        return perf  # it may be of any task
    tasks, ids = Tasks(), set[int]()
    for table in tables(perf, pool):
        tasks.learn(task_records(table, perf.big_endian, *TASK_RECORDS))
        ids.update(*tasks_in(table, all_but(table), PASSING))
        for row in rows_of(table, [Record.SWITCH_CPU_WIDE]):  # which names a second task
            ids.add(int.from_bytes(table.record(row)[12:16], perf.byte_order, signed=True))
    # A tracepoint's fields may name any task, as a wakeup does.
    owners = Owners(perf, tasks, ids, all_names=tracing is not None)
    perf = with_saved_names(perf, ids)
    return _rewritten(owners.with_build_ids(perf), lambda t: keep(t, owners.judge(t, all_but(t))))


def drop(perf: PerfData, drops: Drops) -> PerfData:
    for what, reasons in _FRAMING.items():
        for number, reason in reasons.items():
            if number in drops.numbers[what]:
                name = label(Record if what == "record" else Feature, number)
                raise UsageError(f"--drop {what}:{number}: {name} cannot be dropped: {reason}")
    bits = {*drops.numbers["feature"], *[Feature.CMDLINE] * ("cmdline" in drops.names)}
    hidden = "hostname" in drops.names or (Feature.HOSTNAME in bits and perf.big_endian)
    named = Feature.HOSTNAME in perf.features
    perf = perf.without_features(*bits)
    if hidden and named:
        perf = perf.with_feature(Feature.HOSTNAME, NO_HOST)
    if "printk" in drops.names and (tracing := tracing_data(perf)):
        perf = with_tracing(perf, tracing.replace(Part.PRINTK, EMPTY_PARTS[Part.PRINTK]))
    perf = _without_records(
        perf, drops.numbers["record"], bits | {Feature.HOSTNAME} if hidden else bits
    )
    return _without_fields(perf, drops.names & _FIELDS.keys())


def _rewritten(perf: PerfData, change: Callable[[Table], Run]) -> PerfData:
    walker = Walker(perf.attrs, perf.big_endian)
    return perf.with_runs(lambda pool: pool.map(lambda r: change(walker.table(r)), perf.runs(pool)))


def _without_records(perf: PerfData, types: frozenset[int], bits: set[int]) -> PerfData:
    """Also without the features of `bits` where they come as records, late in a pipe."""

    def change(table: Table) -> Run:
        mask = all_but(table)
        for row in rows_of(table, [Record.FEATURE]):
            mask[row] = int.from_bytes(table.record(row)[8:16], perf.byte_order) not in bits
        for row in rows_of(table, types):
            mask[row] = 0
        return keep(table, mask)

    if Record.AUXTRACE in types:
        perf = perf.without_features(Feature.AUXTRACE)
    return _rewritten(perf, change) if types or bits else perf


def _without_fields(perf: PerfData, parts: set[str] | frozenset[str]) -> PerfData:
    fields = [field for part in parts for field in _FIELDS[part]]
    if not any(attr.sample_type & sum(fields) for attr in perf.attrs):
        return perf
    big, samples = perf.big_endian, Samples(perf.attrs, perf.big_endian)
    zeros = {name: 0 for part in parts for name in _SIZES[part]}
    attrs = [
        changed(attr, perf.byte_order, sample_type=attr.sample_type & ~sum(fields), **zeros)
        for attr in perf.attrs
    ]
    result = _rewritten(
        perf, lambda table: without_fields(table, samples.locate(table), fields, big)
    )
    if Feature.EVENT_DESC in perf.features:
        return with_attrs(result, attrs, recorded_names(perf))
    return result._replace(attrs=tuple(attrs))
