"""Changing a perf.data's form, so that the most readers open it."""

from collections.abc import Iterator

from tracekit.io.pool import Pool
from tracekit.perfdata.layout import NAME_UPDATE, Record, layouts, record
from tracekit.perfdata.model import Form, PerfData, Run

_WIDELY_READ_ATTR = 128  # perf before 6.3 refuses a file whose attrs are longer
_END_MARK = 32  # perf 6.1 to 6.16 accept no other


def convert(perf: PerfData, form: Form) -> PerfData:
    perf = _with_short_attrs(perf)
    if perf.compression != "none":
        perf = perf._replace(original=None)  # it may use the newer type of compressed record
    if form == perf.form:
        return perf
    if form == "file":
        return perf._replace(form=form, span_stale=True, end_mark=None)
    names = _name_records(perf)

    def runs(pool: Pool) -> Iterator[Run]:
        yield Run(names)
        yield from perf.runs(pool)

    return perf._replace(form=form, end_mark=_END_MARK, runs=runs if names else perf.runs)


def _with_short_attrs(perf: PerfData) -> PerfData:
    """Without the zeros at the end of the attrs, which stand for fields that were not used."""
    used = max(len(attr.data.rstrip(b"\0")) for attr in perf.attrs)
    size = max(_WIDELY_READ_ATTR, used + -used % 8)
    attrs = (a.resized(size, perf.byte_order) if len(a.data) > size else a for a in perf.attrs)
    return perf._replace(attrs=tuple(attrs))


def _name_records(perf: PerfData) -> bytes:
    """perf takes no names from the features of a pipe."""
    from tracekit.perfdata.catalog import recorded_names

    body = layouts(perf.byte_order).bodies[Record.EVENT_UPDATE]
    updates = (
        body.build({"kind": NAME_UPDATE, "id": attr.ids[0], "name": name})
        for attr, name in zip(perf.attrs, recorded_names(perf), strict=True)
        if attr.ids and name
    )
    return b"".join(record(perf.byte_order, Record.EVENT_UPDATE, update) for update in updates)
