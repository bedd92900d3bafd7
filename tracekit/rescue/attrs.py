"""The attrs of a perf.data file, tested against each other as perf does before it reads a record.

The feature that names the events has a copy of each attr, which can stand in for a garbled table.
"""

from collections.abc import Sequence

from tracekit.errors import FormatError
from tracekit.perfdata.layout import SMALLEST_ATTR, Feature, Flag, Read, Sample
from tracekit.perfdata.model import Attr, PerfData
from tracekit.perfdata.pipe import unpack_ids
from tracekit.perfdata.walk import sample_offsets, trailer_offsets
from tracekit.rescue.features import foreign
from tracekit.rescue.findings import Findings

_TABLE = 24  # where the header points to the attrs


def with_sound_attrs(perf: PerfData, findings: Findings) -> PerfData:
    if perf.form != "file" or foreign(perf):
        return perf
    order, size = perf.byte_order, len(perf.attrs[0].data)
    attrs = list(perf.attrs)
    if cause := _contradiction(perf, attrs):
        error = FormatError(perf.name, _TABLE, f"the attrs are garbled: {cause}")
        described = perf.feature(Feature.EVENT_DESC)
        copies = [
            Attr.parse(event.attr, unpack_ids(event.ids, order), order).resized(size, order)
            for event in (described.events if described else ())
        ]
        if len(copies) != len(attrs) or _contradiction(perf, copies):
            raise error
        findings.fault(error)
        findings.inferred.append("the attrs and ids are taken from their copy in EVENT_DESC")
        attrs = copies
    for index, attr in enumerate(attrs):
        stated = int.from_bytes(attr.data[4:8], order) or SMALLEST_ATTR
        if stated != size:
            cause = f"attr {index} gives its size as {stated}, but the header as {size}"
            findings.fault(FormatError(perf.name, _TABLE, cause))
            attrs[index] = attr.resized(size, order)
    return perf._replace(attrs=tuple(attrs))


def _contradiction(perf: PerfData, attrs: Sequence[Attr]) -> str | None:
    if Feature.STAT in perf.features:  # it has no samples
        return None
    if any(attr.sample_type & Sample.READ and not attr.read_format & Read.ID for attr in attrs):
        return "samples are said to hold counts, but not whose"
    if len(attrs) == 1:
        return None
    if len({attr.flags & Flag.SAMPLE_ID_ALL for attr in attrs}) > 1:
        return "they disagree on whether every record has an id"
    places = {(_id_place(sample_offsets(a)), _id_place(trailer_offsets(a))) for a in attrs}
    if len(places) > 1 or not places.pop()[0]:
        return "they give a record's id no common place"
    return None


def _id_place(offsets: dict[int, int]) -> int | None:
    return offsets.get(Sample.IDENTIFIER) or offsets.get(Sample.ID)
