"""A perf.data's tracepoint samples as a trace.dat.

A trace.dat names its tasks and CPUs before its pages, and holds each CPU's pages together. So the
samples are read once, in time order, and their pages wait in a spool.
"""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from tracekit.errors import UnsupportedError
from tracekit.events.fields import kinds_in
from tracekit.ftrace.formats import identify
from tracekit.ftrace.layout import Part
from tracekit.ftrace.pack import Packer
from tracekit.ftrace.pages import PageFormat
from tracekit.ftrace.symbols import parse_cmdlines
from tracekit.ftrace.tracing import TracingData
from tracekit.io.pool import Pool
from tracekit.io.scratch import Scratch
from tracekit.io.structs import encode
from tracekit.limits import CPUS
from tracekit.model.batch import LOST, Batch
from tracekit.model.blocks import BLOCK_BYTES, PART_BYTES, Extent, Lazy
from tracekit.perfdata.batches import ordered
from tracekit.perfdata.catalog import PerfCatalog, machine, tracing_data
from tracekit.perfdata.layout import TRACEPOINT, Feature, Sample
from tracekit.perfdata.model import PerfData
from tracekit.perfdata.thin import has_hardware_trace
from tracekit.perfdata.tracepoints import Unwrapper
from tracekit.tracedat.layout import Id
from tracekit.tracedat.model import Buffer, Option, Stream, TraceDat

_WHOLE_BLOCKS = 8  # CPUs up to this number hold a block of pages each, and later ones less
_CLOCKS = {"monotonic": "mono", "monotonic_raw": "mono_raw", "boottime": "boot", "tai": "tai"}
_STACK_FORMAT = """name: {name}
ID: {id}
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;
\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:int {first};\toffset:8;\tsize:4;\tsigned:1;
\tfield:unsigned long caller[8];\toffset:{offset};\tsize:{size};\tsigned:0;

print fmt: "{lines}", {callers}
"""
_STACKS = {"kernel_stack": "size", "user_stack": "tgid"}


def to_tracedat(perf: PerfData, pool: Pool) -> TraceDat:
    tracing = _tracing(perf)
    form = tracing.page_format()
    formats = PerfCatalog(perf)
    stacks = (0, 0)
    if any(attr.sample_type & Sample.CALLCHAIN for attr in perf.attrs):
        tracing, stacks = _with_stack_formats(tracing, form.long_size)
    unwrapper = Unwrapper(perf.name, perf.big_endian, form.long_size, stacks)
    streams = _spooled(map(unwrapper.by_cpu, _tracepoints(perf, formats, pool)), form, pool)

    tracing = _with_task_names(tracing, unwrapper.comms)
    if kallsyms := dict(perf.companions).get("kcore_dir/kallsyms"):
        tracing = tracing.replace(Part.KALLSYMS, kallsyms.read(0, kallsyms.size))

    clock = _CLOCKS.get(formats.timescale.clock, "perf")
    texts = {Id.TRACECLOCK: f"[{clock}]", Id.UNAME: machine(perf)}
    options = tuple(Option(key, encode(text) + b"\0") for key, text in texts.items() if text)
    stated = perf.feature(Feature.NRCPUS)
    cpus = max([min(stated.available, CPUS) if stated else 1, *(s.cpu + 1 for s in streams)])
    buffers = (Buffer("", clock, form.size, streams),)
    return TraceDat(perf.name, tracing, cpus, options, buffers, 7, "zstd", access=perf.access)


def _tracing(perf: PerfData) -> TracingData:
    if not any(attr.type == TRACEPOINT for attr in perf.attrs):
        raise UnsupportedError(f"{perf.name}: has no tracepoints, and a trace.dat holds only those")
    tracing = tracing_data(perf)
    if tracing is None:
        raise UnsupportedError(f"{perf.name}: lacks the formats of its tracepoints")
    if has_hardware_trace(perf):
        raise UnsupportedError(
            f"{perf.name}: a trace.dat cannot hold its hardware trace; --aux drop leaves it out"
        )
    return tracing


def _tracepoints(perf: PerfData, formats: PerfCatalog, pool: Pool) -> Iterator[Batch]:
    names = {kind: f"{system}:{name}" for kind, system, name in formats.names()}
    usable = {kind for kind, attr in enumerate(perf.attrs) if formats.tracepoint(attr)}
    for batch in ordered(perf, pool):
        if others := kinds_in(batch) - usable - {LOST}:
            listed = ",".join(dict.fromkeys(names[kind] for kind in sorted(usable)))
            raise UnsupportedError(
                f"{perf.name}: a trace.dat holds only the records of tracepoints, and the samples "
                f"of {names.get(min(others), 'an unknown event')} have none"
                + (f"; --event {listed} selects the tracepoints" if usable else "")
            )
        yield batch


def _with_stack_formats(
    tracing: TracingData, long_size: int
) -> tuple[TracingData, tuple[int, int]]:
    """perf keeps only the formats of what it recorded, so any other id is free."""
    own = list(tracing.read(Part.FTRACE_FORMATS))
    texts = own + [text for system in tracing.read(Part.EVENT_FORMATS) for text in system.formats]
    taken = {identity[0] for identity in map(identify, texts) if identity}
    free = (number for number in count(4) if number not in taken)
    ids = next(free), next(free)
    for number, (name, first) in zip(ids, _STACKS.items(), strict=True):
        text = _STACK_FORMAT.format(
            name=name,
            id=number,
            first=first,
            offset=8 + long_size,
            size=8 * long_size,
            lines="\\t=> %ps\\n" * 8,
            callers=", ".join(f"(void *)REC->caller[{index}]" for index in range(8)),
        )
        own.append(encode(text))
    return tracing.replace(Part.FTRACE_FORMATS, own), ids


def _with_task_names(tracing: TracingData, seen: dict[int, bytes]) -> TracingData:
    """What COMM and FORK records told stands over what the kernel had saved."""
    names = parse_cmdlines(tracing.read(Part.CMDLINES))
    names |= {pid: name for pid, name in seen.items() if not re.fullmatch(rb":[0-9]+|", name)}
    lines = (b"%d %s\n" % (pid, name.replace(b"\n", b" ")) for pid, name in names.items())
    return tracing.replace(Part.CMDLINES, b"".join(lines))


def _spooled(
    batches: Iterator[dict[int, Batch]], form: PageFormat, pool: Pool
) -> tuple[Stream, ...]:
    spool = Scratch(pool.spool_dir, "the scratch file of pages")
    packers: dict[int, Packer] = {}
    places: dict[int, array[int]] = defaultdict(lambda: array("Q"))  # offset and size in turn

    def put(cpu: int, pages: bytes) -> None:
        if pages:
            places[cpu].extend((spool.sink.tell(), len(pages)))
            spool.sink.write(pages)

    for by_cpu in batches:
        for cpu, batch in by_cpu.items():
            if cpu not in packers:
                packers[cpu] = Packer(form, BLOCK_BYTES if cpu < _WHOLE_BLOCKS else PART_BYTES)
            for pages in packers[cpu].add(batch):
                put(cpu, pages)
    for cpu, packer in packers.items():
        put(cpu, packer.finish())
    spool.flush()

    def stream(cpu: int) -> Stream:
        held = places[cpu]
        blocks = Lazy(len(held) // 2, lambda i: Extent(spool, held[2 * i], held[2 * i + 1]))
        return Stream(cpu, lambda _: blocks, sum(held[1::2]))

    return tuple(map(stream, sorted(places)))
