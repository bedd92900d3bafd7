"""The `Catalog` of a perf.data: one format for each attr, whose index is its id.

A tracepoint has its own system, name and fields. Any other event is in the system `perf`, under
the name that perf shows. Both then have those fields of `head` that were recorded:

    perf_ip, perf_period, perf_addr, perf_tgid    integers; `Batch.pid` is the thread
    perf_callchain                                an array, with perf's context markers

A loop can also use the `Field`s of `head` directly, since they lie in the same place in every
sample's row. `records.maps` gives the maps that turn an address into a file and offset.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

from tracekit.ftrace.catalog import FtraceCatalog
from tracekit.ftrace.layout import Part, part_layouts
from tracekit.ftrace.tracing import TracingData, read_preamble
from tracekit.io.pool import Pool
from tracekit.io.structs import decode
from tracekit.model.blocks import Block, Memory
from tracekit.model.formats import Field, Format
from tracekit.model.times import Timescale
from tracekit.perfdata import head
from tracekit.perfdata.layout import EVENT_TYPE_BYTES, TRACEPOINT, Feature, Flag, Sample
from tracekit.perfdata.model import Attr, PerfData
from tracekit.perfdata.pipe import unpack_ids

SYSTEM = "perf"

CLOCK_NAMES = {0: "realtime", 1: "monotonic", 4: "monotonic_raw", 7: "boottime", 11: "tai"}
GENERIC_EVENTS = {
    0: "cycles instructions cache-references cache-misses branches branch-misses bus-cycles "
    "stalled-cycles-frontend stalled-cycles-backend ref-cycles",
    1: "cpu-clock task-clock page-faults context-switches cpu-migrations minor-faults "
    "major-faults alignment-faults emulation-faults dummy bpf-output cgroup-switches",
}
_SAMPLED: dict[int, Field] = {
    Sample.IP: head.IP,
    Sample.ADDR: head.ADDR,
    Sample.TID: head.TGID,
    **head.EXTRAS,
    Sample.CALLCHAIN: head.CALLCHAIN,
    Sample.BRANCH_STACK: head.BRANCHES,
}


def tracing_data(perf: PerfData) -> TracingData | None:
    """The formats of the recording's tracepoints."""
    block = perf.features.get(Feature.TRACING_DATA)
    if block is None or not block.size:
        return None
    data, cursor = block.load(), block.cursor()
    version, tracing = read_preamble(cursor)
    parts: dict[Part, Block] = {}
    for part, layout in part_layouts(tracing.byte_order, skip=True).items():
        if part != Part.CMDLINES or version != "0.5":
            start = cursor.at
            cursor.parse(layout, f"the {part.label}")
            parts[part] = Memory(data[start : cursor.at], block, start)
    return tracing._replace(parts=parts)


def recorded_names(perf: PerfData) -> list[str]:
    """What the recorder called each attr; empty where it did not say."""
    described = perf.feature(Feature.EVENT_DESC)
    events = described.events if described else []
    by_id = {key: e.name for e in events for key in unpack_ids(e.ids[:8], perf.byte_order)}
    in_order = [event.name for event in events] or _simpleperf_names(perf)
    if len(in_order) != len(perf.attrs):
        in_order = [""] * len(perf.attrs)
    pairs = zip(perf.attrs, in_order, strict=True)
    return [by_id.get(attr.ids[0], name) if attr.ids else name for attr, name in pairs]


def _name_by_number(perf: PerfData, attr: Attr) -> str:
    generic = GENERIC_EVENTS.get(attr.type, "").split()
    if attr.config < len(generic):
        return generic[attr.config]
    for at in range(0, len(perf.event_types), EVENT_TYPE_BYTES):
        entry = perf.event_types[at : at + EVENT_TYPE_BYTES]
        if int.from_bytes(entry[:8], perf.byte_order) == attr.config:
            return decode(entry[8:].partition(b"\0")[0])
    return f"type{attr.type}-config{attr.config:#x}"


def _simpleperf_names(perf: PerfData) -> list[str]:
    words = perf.features.get(Feature.SIMPLEPERF_META_INFO, Memory(b"")).load().split(b"\0")
    listed = dict(zip(words[::2], words[1::2], strict=False)).get(b"event_type_info", b"")
    return [decode(line.partition(b",")[0]) for line in listed.splitlines()]


def machine(perf: PerfData) -> str | None:
    """The recording machine, as `uname -snrm` would print it."""
    parts = map(perf.feature, (Feature.HOSTNAME, Feature.OSRELEASE, Feature.ARCH))
    told = " ".join(filter(None, parts))
    return f"Linux {told}" if told else None


def clock_name(perf: PerfData) -> str:
    attr = perf.attrs[0]
    if not attr.flags & Flag.USE_CLOCKID:
        return "perf"
    return CLOCK_NAMES.get(attr.clockid, f"clockid {attr.clockid}")


def catalog(perf: PerfData) -> "PerfCatalog":
    return PerfCatalog(perf)


class PerfCatalog:
    def __init__(self, perf: PerfData) -> None:
        self.name = perf.name
        self.big_endian = perf.big_endian
        self.timescale = Timescale(clock_name(perf), rounds=False)
        self.instances: Sequence[str] = ("",)
        self._perf = perf
        self._formats: dict[int, Format] = {}

    @cached_property
    def long_size(self) -> int:
        return self._ftrace.long_size if self._ftrace else 8

    @cached_property
    def user_long_size(self) -> int:
        return self._ftrace.user_long_size if self._ftrace else 8

    def names(self) -> Iterable[tuple[int, str, str]]:
        return self._names

    def format(self, kind: int) -> Format | None:
        if kind < len(self._perf.attrs) and kind not in self._formats:
            self._formats[kind] = self._format(kind, self._perf.attrs[kind])
        return self._formats.get(kind)

    def symbol(self, address: int) -> str | None:
        return self._ftrace.symbol(address) if self._ftrace else None

    def printk(self, address: int) -> bytes | None:
        return self._ftrace.printk(address) if self._ftrace else None

    def task_names(self) -> dict[int, bytes]:
        """Each thread's last name. This reads every record."""
        from tracekit.perfdata.tasks import named_tasks

        return named_tasks(self._perf, Pool(1)).last_names()

    def tracepoint(self, attr: Attr) -> Format | None:
        """The kernel's format of the record that an attr's samples carry, if the file has it."""
        if attr.type != TRACEPOINT or not self._has_record(attr) or not self._ftrace:
            return None
        return self._ftrace.format(attr.config)

    def _has_record(self, attr: Attr) -> bool:
        # An event that is only read when its leader samples has no record of its own.
        led = not attr.period and any(each.sample_type & Sample.READ for each in self._perf.attrs)
        return bool(attr.sample_type & Sample.RAW) and not led

    @cached_property
    def _ftrace(self) -> FtraceCatalog | None:
        tracing = tracing_data(self._perf)
        return tracing and FtraceCatalog(tracing, self.name, self.timescale, self.instances)

    @cached_property
    def _names(self) -> list[tuple[int, str, str]]:
        known = {each[0]: each[1:] for each in self._ftrace.names()} if self._ftrace else {}
        names = []
        for kind, name in enumerate(recorded_names(self._perf)):
            attr, system = self._perf.attrs[kind], SYSTEM
            name = name or _name_by_number(self._perf, attr)
            if attr.type == TRACEPOINT and attr.config in known:
                system, name = known[attr.config]
            elif attr.type == TRACEPOINT and ":" in name:
                system, name = name.split(":", 1)
            names.append((kind, system, name))
        return names

    def _format(self, kind: int, attr: Attr) -> Format:
        own = self.tracepoint(attr)
        fields = [field._replace(frame=head.RAW.frame) for field in own.fields] if own else []
        sampled = [head.PERIOD, *(f for bit, f in _SAMPLED.items() if attr.sample_type & bit)]
        if self._has_record(attr) and not own:
            sampled.append(head.RAW)
        taken = {field.name for field in fields}
        for field in sampled:
            while field.name in taken:
                field = field._replace(name=field.name + "_")
            fields.append(field)
        return Format(*self._names[kind], tuple(fields), own.print_format if own else "")
