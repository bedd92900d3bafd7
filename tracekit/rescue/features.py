"""The features of a damaged perf.data: which are left, and what can stand in for the rest.

perf needs none of them but the formats of tracepoints, without which it reads no sample at all.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from tracekit import containers, limits
from tracekit.containers import Recording
from tracekit.errors import FormatError, UnsupportedError
from tracekit.ftrace.catalog import FtraceCatalog
from tracekit.ftrace.layout import MAGIC, Part
from tracekit.ftrace.tracing import TracingData
from tracekit.io.source import Source
from tracekit.io.structs import Cursor, decode
from tracekit.model.blocks import Extent
from tracekit.model.times import Timescale
from tracekit.perfdata import build_ids
from tracekit.perfdata.catalog import recorded_names, tracing_data
from tracekit.perfdata.layout import (
    FEATURE_BITS,
    SECTION_BYTES,
    TRACEPOINT,
    Feature,
    label,
    layouts,
)
from tracekit.perfdata.model import PerfData
from tracekit.perfdata.reader import Head
from tracekit.rescue.findings import Findings
from tracekit.rescue.metadata import STAND_IN, vetted, with_stand_ins
from tracekit.rescue.shapes import shapes
from tracekit.rescue.stored import find_all

_OF_THE_MACHINE = (
    *(Feature.HOSTNAME, Feature.OSRELEASE, Feature.ARCH, Feature.NRCPUS, Feature.CPUDESC),
    *(Feature.CPUID, Feature.TOTAL_MEM, Feature.CPU_TOPOLOGY, Feature.PMU_MAPPINGS, Feature.CACHE),
)
_HIPERF_FEATURES = 192
_LARGEST_TRACING_DATA = 1 << 25  # that is searched for; all of a kernel's formats take 3 MB
_EMPTY = (Feature.BRANCH_STACK, Feature.STAT)  # their bit says it all


def foreign(perf: PerfData) -> bool:
    """Whether hiperf wrote it, which pads its samples and has its own form of command line."""
    return max(perf.features, default=0) >= _HIPERF_FEATURES


def _rows(source: Source, head: Head) -> Iterator[tuple[int, Extent]]:
    """The rows of the table at `head.end` that could be right, were the file whole."""
    layout = layouts(head.recording.byte_order).section
    cursor = Cursor.in_file(source, head.end)
    for bit in head.bits:
        row = cursor.parse(layout, "the feature table")
        if cursor.at <= row.offset <= cursor.at + 4 * limits.SECTION_BYTES - row.size:
            yield bit, Extent(source, row.offset if row.size else cursor.at, row.size)


def table_is_at(source: Source, head: Head) -> bool:
    """Whether most rows there could be right, and the bodies start soon after them."""
    with suppress(FormatError):
        starts = [place.offset for _, place in _rows(source, head)]
        near = min(starts, default=0) <= head.end + FEATURE_BITS * SECTION_BYTES
        return near and 2 * len(starts) >= len(head.bits)
    return False


def features_left(source: Source, head: Head, findings: Findings) -> PerfData:
    places, garbled = _places(source, head, findings)
    perf = head.recording._replace(features={**head.recording.features, **places})
    for bit in sorted(perf.features):  # as perf does: the topology depends on the count of CPUs
        try:
            perf = _vetted(perf, bit, findings)
        except FormatError as error:
            findings.fault(error)
            perf, garbled = perf.without_features(bit), True
    if garbled:
        # The damage may reach those that cannot be tested, and perf reads none after a bad one.
        tested = {Feature.TRACING_DATA, Feature.BUILD_ID, *layouts(perf.byte_order).features}
        tested.update(shapes(perf.byte_order).features)
        perf = perf.without_features(*set(range(Feature.SIMPLEPERF_FILE)) - tested)
    unknown = sorted(perf.features.keys() - set(Feature))
    findings.facts += [f"feature {bit} is of no kind that tracekit knows" for bit in unknown]
    empty = {bit: Extent(source, 0, 0) for bit in head.bits if bit in _EMPTY}
    perf = perf._replace(features={**perf.features, **empty})
    if Feature.TRACING_DATA in set(head.bits) - perf.features.keys():
        # It has a magic of its own, and tells where it ends.
        start = head.end if perf.form == "file" else head.start
        for at in islice(find_all(source, MAGIC, start, source.size), 1):
            rest = Extent(source, at, min(source.size - at, _LARGEST_TRACING_DATA))
            with suppress(FormatError):
                found = tracing_data(perf._replace(features={Feature.TRACING_DATA: rest}))
                perf = _with_tracing(perf, vetted(found, findings)[0]) if found else perf
    return perf


def _places(source: Source, head: Head, findings: Findings) -> tuple[dict[int, Extent], bool]:
    """The features that lie whole in the file, and whether the table is garbled."""
    if head.recording.form == "pipe":
        return {}, False
    places: dict[int, Extent] = {}
    garbled = False
    try:
        rows = dict(_rows(source, head))
        if garbled := len(rows) < len(head.bits):
            findings.fault(source.error(head.end, "the feature table is garbled"))
        for bit, place in sorted(rows.items(), key=lambda row: row[1].offset + row[1].size):
            source.require(place.offset, place.size, f"feature {label(Feature, bit)}")
            places[bit] = place
    except FormatError as error:
        findings.fault(error)
    return places, garbled


def _vetted(perf: PerfData, bit: int, findings: Findings) -> PerfData:
    if bit == Feature.TRACING_DATA and (tracing := tracing_data(perf)):
        tracing, damaged = vetted(tracing, findings)
        return _with_tracing(perf, tracing) if damaged else perf
    require_legible(perf, bit)
    return perf


def require_legible(perf: PerfData, bit: int) -> None:
    """Raises if a feature does not parse, or contradicts the attrs or the count of CPUs."""
    block, what = perf.features[bit], f"feature {label(Feature, bit)}"
    if bit == Feature.BUILD_ID:
        list(build_ids.entries(perf))
    elif bit == Feature.CMDLINE and foreign(perf):
        return
    elif shape := shapes(perf.byte_order).features.get(bit):
        counts = perf.feature(Feature.NRCPUS) if bit == Feature.CPU_TOPOLOGY else None
        contents = block.cursor().parse(shape, what, cpus=counts and counts.available)
        if bit == Feature.GROUP_DESC:
            free = 0  # the first event after the groups so far
            for group in contents:
                if not free <= group.leader < group.leader + group.members <= len(perf.attrs):
                    raise block.error(0, f"{what}: the groups do not fit the events")
                free = group.leader + group.members
    elif bit in layouts(perf.byte_order).features:
        perf.feature(bit)


def _with_tracing(perf: PerfData, tracing: TracingData) -> PerfData:
    if Part.HEADERS not in tracing.parts:
        # perf has no use for them, but refuses empty ones.
        page = tracing.page_format().describe()
        tracing = tracing.replace(Part.HEADERS, {"page": page, "event": b"#\n"})
    blob = tracing.preamble("0.6") + b"".join(map(tracing.exact, Part))
    return perf.with_feature(Feature.TRACING_DATA, blob)


def made_good(
    perf: PerfData, bits: tuple[int, ...], donor: Recording | None, findings: Findings
) -> PerfData:
    """`bits` are the features that the file should have."""
    if donor and _byte_order(donor) != perf.byte_order:
        raise UnsupportedError(f"{donor.name}: has another byte order, so is from another machine")
    lost = [bit for bit in bits if bit not in perf.features]
    if isinstance(donor, PerfData):
        wanted = set(lost).intersection(_OF_THE_MACHINE)
        if Feature.CPU_TOPOLOGY in wanted and Feature.NRCPUS not in wanted:
            # It has a row for each CPU, so it fits only the donor's count of them.
            counts = [each.features.get(Feature.NRCPUS) for each in (perf, donor)]
            if len({count and count.load() for count in counts}) > 1:
                wanted.remove(Feature.CPU_TOPOLOGY)
        if lent := {bit: block for bit, block in donor.features.items() if bit in wanted}:
            perf = perf._replace(features={**perf.features, **lent})
            findings.inferred.append(f"borrowed from {donor.name}: {_labels(list(lent))}")
    if findings.problems or lost or donor:
        perf = _with_formats(perf, donor, findings)
    if lost := [bit for bit in lost if bit not in perf.features and bit != Feature.COMPRESSED]:
        findings.facts.append(f"these features are lost: {_labels(lost)}")
    if perf.big_endian and Feature.HOSTNAME in lost:
        perf = perf.with_feature(Feature.HOSTNAME, "")  # perf tells the bitmap's byte order by it
    return perf


def _labels(bits: list[int]) -> str:
    return ", ".join(label(Feature, bit) for bit in bits)


def _byte_order(recording: Recording) -> str:
    return (recording if isinstance(recording, PerfData) else recording.tracing).byte_order


def _with_formats(perf: PerfData, donor: Recording | None, findings: Findings) -> PerfData:
    def lacking(tracing: TracingData | None) -> dict[int, str]:
        catalog = tracing and FtraceCatalog(tracing, perf.name, Timescale(), ())
        formats = {kind: catalog.format(kind) for kind in wanted} if catalog else {}
        known = {k for k, f in formats.items() if f and f.print_format != decode(STAND_IN)}
        return {kind: name for kind, name in wanted.items() if kind not in known}

    named = zip(perf.attrs, recorded_names(perf), strict=True)
    # No record can have a larger id, and no format could stand in for one.
    traced = ((a.config, name) for a, name in named if a.type == TRACEPOINT and a.config <= 0xFFFF)
    wanted = {kind: name or "" for kind, name in traced}
    own = tracing_data(perf)
    if not (missing := lacking(own)):
        return perf
    if donor:
        lent = containers.tracing_data(donor)
        if not lent or lacking(lent):
            raise UnsupportedError(
                f"{donor.name}: has no format for tracepoint {min(lacking(lent))} of {perf.name}; "
                "borrow from a recording of the same events under the same kernel"
            )
        findings.inferred.append(f"borrowed from {donor.name}: the formats of tracepoints")
        return _with_tracing(perf, lent.replace(Part.KALLSYMS, b""))
    tracing = own or TracingData(perf.byte_order, 8, 4096, {})
    return _with_tracing(perf, with_stand_ins(tracing, missing, findings))
