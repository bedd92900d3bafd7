"""What a perf.data is, from its header and features. Its span of time is as recorded there."""

from itertools import islice

from tracekit.inspect.sections import Info, section
from tracekit.io.pool import Pool
from tracekit.perfdata import span
from tracekit.perfdata.catalog import PerfCatalog, machine
from tracekit.perfdata.layout import SECTION_BYTES, Feature, Flag, Sample, label
from tracekit.perfdata.model import Attr, PerfData

_PROBED_RUNS = 8


def facts(perf: PerfData, pool: Pool) -> Info:
    formats = PerfCatalog(perf)
    cpus = perf.feature(Feature.NRCPUS)
    version = perf.feature(Feature.VERSION)
    start, end = _span(perf, pool)
    attrs = sum(len(attr.data) + SECTION_BYTES + 8 * len(attr.ids) for attr in perf.attrs)
    features = sorted(perf.features.items())
    return {
        "kind": "perf.data",
        "version": 1 if perf.old_magic else 2,
        "form": "directory" if perf.parts or perf.companions else perf.form,
        "compression": perf.compression,
        "machine": machine(perf),
        "recorder": f"perf {version}" if version else None,
        "byte_order": perf.byte_order,
        "cpus": cpus.available if cpus else None,
        "start": start,
        "end": end,
        "features": [bit for bit, _ in features],
        "events": [
            _event(f"{system}:{name}", perf.attrs[kind]) for kind, system, name in formats.names()
        ],
        "sections": [
            section("attrs", attrs),
            section("records", *_sizes(perf, pool)),
            *(section(_feature_name(bit), block.size) for bit, block in features),
            *(section(name, source.size) for name, source in perf.companions),
        ],
    }


def _feature_name(bit: int) -> str:
    name = label(Feature, bit)
    return f"feature {bit}" + ("" if name.isdigit() else f" ({name.lower().replace('_', ' ')})")


def _span(perf: PerfData, pool: Pool) -> tuple[int | None, int | None]:
    if perf.span_stale and all(attr.sample_type & Sample.TIME for attr in perf.attrs):
        return span.first_time(perf, pool), span.last_time(perf, pool)
    stated = perf.feature(Feature.SAMPLE_TIME)
    return (stated.first, stated.last) if stated and stated.first else (None, None)


def _event(name: str, attr: Attr) -> Info:
    return {
        "event": name,
        "type": attr.type,
        "config": attr.config,
        "frequency" if attr.flags & Flag.FREQ else "period": attr.period,
        "fields": [field.name.lower() for field in Sample if attr.sample_type & field],
    }


def _sizes(perf: PerfData, pool: Pool) -> tuple[int, int, bool]:
    """The records' stored and plain bytes, and whether the latter is exact."""
    if perf.compression == "none" and not perf.span_stale:
        return perf.stored_bytes, perf.stored_bytes, True
    runs = perf.runs(pool)
    plain = stored = 0
    for run in runs if perf.span_stale else islice(runs, _PROBED_RUNS):
        plain += run.size + (run.payload.size if run.payload else 0)
        stored += run.weight
    if perf.span_stale:  # what is left of them is not stored yet
        return plain, plain, True
    if next(runs, None) is None:
        return perf.stored_bytes, plain, True
    return perf.stored_bytes, plain * perf.stored_bytes // max(stored, 1), False
