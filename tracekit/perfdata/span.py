"""When a recording's samples start and end. The header's word on that is never trusted."""

from tracekit.errors import UnsupportedError
from tracekit.io.pool import Pool
from tracekit.perfdata.batches import tables
from tracekit.perfdata.layout import Feature, Flag, Record, Sample
from tracekit.perfdata.model import PerfData
from tracekit.perfdata.walk import rows_of, sample_span

_SETTLED = 3  # rounds after which no earlier sample is to come


def require_samples(perf: PerfData) -> None:
    if Feature.STAT in perf.features:
        raise UnsupportedError(
            f"{perf.name}: `perf stat record` wrote it, so it holds running totals, not samples"
        )


def require_times(perf: PerfData) -> None:
    """Fail, with the reason, unless every sample has a time."""
    require_samples(perf)
    if not all(attr.sample_type & Sample.TIME for attr in perf.attrs):
        raise UnsupportedError(
            f"{perf.name}: its samples have no times; `perf record -T` records them"
        )


def is_sorted_by_perf(perf: PerfData) -> bool:
    """Whether every record has a time. If not, perf takes them in the order of the file."""
    return all(a.flags & Flag.SAMPLE_ID_ALL and a.sample_type & Sample.TIME for a in perf.attrs)


def first_time(perf: PerfData, pool: Pool) -> int | None:
    """The time of the earliest sample; None if there is none. Reads only the first rounds."""
    require_times(perf)
    first, rounds = None, 0
    for table in tables(perf, pool):
        if first is not None:
            rounds += len(rows_of(table, [Record.FINISHED_ROUND]))
        if span := sample_span(table):
            first = min(first or span[0], span[0])
        if rounds >= _SETTLED:
            break
    return first


def last_time(perf: PerfData, pool: Pool) -> int | None:
    """The time of the latest sample. Records can be found only from the front, so it reads all."""
    require_times(perf)
    spans = filter(None, map(sample_span, tables(perf, pool)))
    return max((last for _, last in spans), default=None)


def has_events(perf: PerfData, pool: Pool) -> bool:
    """Whether there is a sample, or a hardware trace."""
    return any(Record.SAMPLE in t.type or Record.AUXTRACE in t.type for t in tables(perf, pool))


def common_start(perf: PerfData, pool: Pool) -> int | None:
    """From when every CPU has samples; None unless the buffers could wrap (`--overwrite`)."""
    if not any(attr.flags & Flag.WRITE_BACKWARD for attr in perf.attrs):
        return None
    firsts: dict[int, int] = {}
    for table in tables(perf, pool):
        for kind, cpu, time in zip(table.type, table.cpu, table.time, strict=True):
            if kind == Record.SAMPLE and time:
                firsts[cpu] = min(firsts.get(cpu, time), time)
    return max(firsts.values(), default=None)
