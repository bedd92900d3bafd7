"""Dropping records, with what that takes whichever they are.

A job only judges each table. Here running totals are rebased, a deferred call chain follows its
sample, and a hardware trace, which cannot be thinned, stays or goes whole.
"""

from array import array
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tracekit.errors import UnsupportedError, UsageError
from tracekit.io.pool import Pool
from tracekit.model.blocks import BLOCK_BYTES
from tracekit.perfdata.counters import counters_of
from tracekit.perfdata.head import CONTEXT_USER_DEFERRED
from tracekit.perfdata.layout import Feature, Flag, Record, Sample
from tracekit.perfdata.masks import all_but, keep
from tracekit.perfdata.model import PerfData, Run
from tracekit.perfdata.samples import LOCATED, Readings, Samples
from tracekit.perfdata.walk import Table, Walker, rows_of

_HARDWARE_RECORDS = (
    Record.AUXTRACE_INFO,
    Record.AUXTRACE,
    Record.AUXTRACE_ERROR,
    Record.AUX,
    Record.ITRACE_START,
    Record.AUX_OUTPUT_HW_ID,
)
_KEPT_WHOLE = "the hardware trace is kept whole, so perf still decodes all of it"


class Choice(NamedTuple):
    records: bytearray  # a mask
    hidden: bytearray | None = None  # readings of kept samples that are to show no step


Judge = Callable[[Table, Readings | None], Choice]  # called on any thread


def has_hardware_trace(perf: PerfData) -> bool:
    """Whether it has AUX data, such as Intel PT's. What decodes that comes before any sample."""
    index = perf.features.get(Feature.AUXTRACE)
    if index and index.size > 8:
        return True
    return _opens_with(perf, Record.AUXTRACE_INFO, Record.AUXTRACE)


def defers_chains(perf: PerfData) -> bool:
    """Whether the user's part of a call chain can come in a record of its own."""
    chained = [attr for attr in perf.attrs if attr.sample_type & Sample.CALLCHAIN]
    if any(attr.flags & Flag.DEFER_CALLCHAIN for attr in chained):
        return True
    return bool(chained) and _opens_with(perf, Record.CALLCHAIN_DEFERRED)


def _opens_with(perf: PerfData, *types: int) -> bool:
    """Whether a record of these types is in the first block's worth of records."""
    walker, size = Walker(perf.attrs, perf.big_endian), 0
    for run in perf.runs(Pool(1)):
        if rows_of(walker.table(run), types):
            return True
        size += max(run.size, run.weight)
        if size >= BLOCK_BYTES // 2:
            break
    return False


def settle_aux(perf: PerfData, aux: str | None) -> tuple[PerfData, bool]:
    """The recording after `--aux`, and whether it still has a hardware trace.

    Decoding one takes every record but the samples, so a job may then drop only those.
    """
    if aux not in (None, "keep", "drop"):
        raise UsageError(f"--aux must be keep or drop, not {aux!r}")
    if not has_hardware_trace(perf):
        return perf, False
    if aux is None:
        raise UnsupportedError(
            f"{perf.name}: holds a hardware trace, which cannot be cut or filtered: "
            "--aux keep keeps all of it, and --aux drop leaves it out"
        )
    notes = tuple(note for note in perf.notes if note != _KEPT_WHOLE)
    if aux == "keep":
        return perf._replace(notes=(*notes, _KEPT_WHOLE)), True

    def judge(table: Table, _: Readings | None) -> Choice:
        return Choice(all_but(table, rows_of(table, _HARDWARE_RECORDS)))

    return thinned(perf, judge).without_features(Feature.AUXTRACE)._replace(notes=notes), False


def thinned(perf: PerfData, judge: Judge) -> PerfData:
    """The recording with only the records that `judge` keeps, in their order."""
    walker = Walker(perf.attrs, perf.big_endian)
    samples = Samples(perf.attrs, perf.big_endian)
    defers = defers_chains(perf)

    def alone(run: Run) -> Run:
        table = walker.table(run)
        return keep(table, judge(table, None).records)

    def in_turn(pool: Pool, awaited: set[bytes]) -> Iterator[Run]:
        counters = counters_of(perf)
        for table in map(walker.table, perf.runs(pool)):
            spots = samples.locate(table)
            readings = counters.read(table, spots) if counters else None
            choice = judge(table, readings)
            if defers:
                _follow_samples(perf, table, spots, choice.records, awaited)
            if counters and readings:
                table = counters.rebase(table, readings, *choice)
            yield keep(table, choice.records)

    def with_chains(pool: Pool) -> Iterator[Run]:
        # A task that moves to another CPU can have its chain written before its sample. Those
        # are the chains that a first pass still waits for at its end.
        if not early:
            awaited: set[bytes] = set()
            for _ in in_turn(pool, awaited):
                pass
            early.append(awaited)
        yield from in_turn(pool, set(early[0]))

    early: list[set[bytes]] = []
    if defers:
        return perf.with_runs(with_chains)
    if counters_of(perf):
        return perf.with_runs(lambda pool: in_turn(pool, set()))
    return perf.with_runs(lambda pool: pool.map(alone, perf.runs(pool)))


def _follow_samples(
    perf: PerfData, table: Table, spots: "array[int]", mask: bytearray, awaited: set[bytes]
) -> None:
    """Also keep each deferred call chain whose cookie ends a kept sample's chain."""
    marker = CONTEXT_USER_DEFERRED.to_bytes(8, perf.byte_order)
    data = table.run.data
    for row in rows_of(table, (Record.SAMPLE, Record.CALLCHAIN_DEFERRED)):
        if table.type[row] == Record.CALLCHAIN_DEFERRED:
            cookie = table.record(row)[8:16]
            mask[row] |= cookie in awaited
            awaited.discard(cookie)
        elif mask[row]:
            start, end = spots[row * len(LOCATED) + 1 : row * len(LOCATED) + 3]
            if end - start >= 24 and data[end - 16 : end - 8] == marker:
                awaited.add(data[end - 8 : end])
