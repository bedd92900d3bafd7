"""The structures of perf.data, for either byte order.

    file:  header | ids | attrs | event types | records | feature table | feature bodies
    pipe:  short header | records, the first of which carry the attrs and features

A record starts with a u32 type, a u16 of flags and a u16 size. Records are never parsed with
these layouts in bulk: `walk` does that.
"""

from enum import IntEnum
from functools import cache
from typing import NamedTuple

import construct as c

from tracekit import limits
from tracekit.io.structs import Blob, Layout, counted, decode, encode, integers, limited

MAGICS = {"little": b"PERFILE2", "big": b"2ELIFREP"}
OLD_MAGIC = b"PERFFILE"  # the same in both byte orders
PIPE_HEADER_BYTES = 16
OLD_HEADER_BYTES = 72  # no feature bitmap
HEADER_BYTES = 104
FEATURE_BITS = 256
SECTION_BYTES = 16
RECORD_HEADER_BYTES = 8
LARGEST_RECORD = 0xFFFF
SMALLEST_ATTR = 64
EVENT_TYPE_BYTES = 72
ZSTD = 1  # in the COMPRESSED feature
NAME_UPDATE = 2  # the kind of EVENT_UPDATE record that names an event
TRACEPOINT = 2  # an attr's type
NO_HOST = "(none)"  # the kernel's own word. perf finds a big-endian file's features by this one
OFF_CPU_TIME = 2**64 - 2**32  # `--off-cpu` totals carry made-up times from here on


class Record(IntEnum):
    MMAP = 1
    LOST = 2
    COMM = 3
    EXIT = 4
    THROTTLE = 5
    UNTHROTTLE = 6
    FORK = 7
    READ = 8
    SAMPLE = 9
    MMAP2 = 10
    AUX = 11
    ITRACE_START = 12
    LOST_SAMPLES = 13
    SWITCH = 14
    SWITCH_CPU_WIDE = 15
    NAMESPACES = 16
    KSYMBOL = 17
    BPF_EVENT = 18
    CGROUP = 19
    TEXT_POKE = 20
    AUX_OUTPUT_HW_ID = 21
    CALLCHAIN_DEFERRED = 22
    # From here on perf makes them, not the kernel, and they carry no time.
    ATTR = 64
    EVENT_TYPE = 65
    TRACING_DATA = 66
    BUILD_ID = 67
    FINISHED_ROUND = 68
    ID_INDEX = 69
    AUXTRACE_INFO = 70
    AUXTRACE = 71
    AUXTRACE_ERROR = 72
    THREAD_MAP = 73
    CPU_MAP = 74
    STAT_CONFIG = 75
    STAT = 76
    STAT_ROUND = 77
    EVENT_UPDATE = 78
    TIME_CONV = 79
    FEATURE = 80
    COMPRESSED = 81
    FINISHED_INIT = 82
    COMPRESSED2 = 83
    SIMPLEPERF_CALLCHAIN = 32775


SIMPLEPERF_RECORDS = range(32769, 32779)  # their flags hold the high half of their size


class Mode(IntEnum):
    """Where the CPU was: the bits `Misc.MODE` of a record's flags."""

    KERNEL = 1
    USER = 2
    HYPERVISOR = 3
    GUEST_KERNEL = 4
    GUEST_USER = 5


class Misc(IntEnum):
    """A record's flags. What the high bits mean depends on its type."""

    MODE = 7
    COMM_EXEC = 1 << 13
    MMAP_BUILD_ID = 1 << 14
    BUILD_ID_SIZE = 1 << 15


class Feature(IntEnum):
    TRACING_DATA = 1
    BUILD_ID = 2
    HOSTNAME = 3
    OSRELEASE = 4
    VERSION = 5
    ARCH = 6
    NRCPUS = 7
    CPUDESC = 8
    CPUID = 9
    TOTAL_MEM = 10
    CMDLINE = 11
    EVENT_DESC = 12
    CPU_TOPOLOGY = 13
    NUMA_TOPOLOGY = 14
    BRANCH_STACK = 15
    PMU_MAPPINGS = 16
    GROUP_DESC = 17
    AUXTRACE = 18
    STAT = 19
    CACHE = 20
    SAMPLE_TIME = 21
    MEM_TOPOLOGY = 22
    CLOCKID = 23
    DIR_FORMAT = 24
    BPF_PROG_INFO = 25
    BPF_BTF = 26
    COMPRESSED = 27
    CPU_PMU_CAPS = 28
    CLOCK_DATA = 29
    HYBRID_TOPOLOGY = 30
    PMU_CAPS = 31
    SIMPLEPERF_FILE = 128
    SIMPLEPERF_META_INFO = 129
    SIMPLEPERF_FILE2 = 132


class Sample(IntEnum):
    """The bits of an attr's `sample_type`, in the order of the fields in a sample."""

    IDENTIFIER = 1 << 16
    IP = 1 << 0
    TID = 1 << 1
    TIME = 1 << 2
    ADDR = 1 << 3
    ID = 1 << 6
    STREAM_ID = 1 << 9
    CPU = 1 << 7
    PERIOD = 1 << 8
    READ = 1 << 4
    CALLCHAIN = 1 << 5
    RAW = 1 << 10
    BRANCH_STACK = 1 << 11
    REGS_USER = 1 << 12
    STACK_USER = 1 << 13
    WEIGHT = 1 << 14
    WEIGHT_STRUCT = 1 << 24
    DATA_SRC = 1 << 15
    TRANSACTION = 1 << 17
    REGS_INTR = 1 << 18
    PHYS_ADDR = 1 << 19
    CGROUP = 1 << 21
    DATA_PAGE_SIZE = 1 << 22
    CODE_PAGE_SIZE = 1 << 23
    AUX = 1 << 20


class Read(IntEnum):
    """The bits of an attr's `read_format`."""

    ENABLED = 1 << 0
    RUNNING = 1 << 1
    ID = 1 << 2
    GROUP = 1 << 3
    LOST = 1 << 4


class Flag(IntEnum):
    """Bits of an attr's flags."""

    INHERIT = 1 << 1
    FREQ = 1 << 10
    SAMPLE_ID_ALL = 1 << 18
    USE_CLOCKID = 1 << 25
    WRITE_BACKWARD = 1 << 27
    DEFER_CALLCHAIN = 1 << 38


BRANCH_HW_INDEX = 1 << 17
BRANCH_COUNTERS = 1 << 19


def label(kind: type[Record] | type[Feature], number: int) -> str:
    """The name of a record type or feature, or its number if it has none."""
    return next((known.name for known in kind if known == number), str(number))


class Layouts(NamedTuple):
    pipe_header: Layout
    header: Layout
    section: Layout
    attr: Layout  # its first 104 bytes
    record_header: Layout
    bodies: dict[int, Layout]  # of the records that hold metadata, after their header
    features: dict[int, Layout]


def _text(raw: Layout, unit: int) -> Layout:
    def padded(text: str, _: object) -> bytes:
        data = encode(text)
        return data + bytes(unit - len(data) % unit)

    return c.ExprAdapter(raw, lambda data, _: decode(data.partition(b"\0")[0]), padded)


@cache
def layouts(byte_order: str) -> Layouts:
    u16, u32, u64 = integers(byte_order)
    s32 = c.Int32sb if byte_order == "big" else c.Int32sl
    # A C bit field starts at the top of each byte on a big-endian machine.
    flags = c.BitsSwapped(c.Int64ul) if byte_order == "big" else u64
    section = c.Struct("offset" / u64, "size" / u64)
    string = _text(Blob(u32), 64)
    record_header = c.Struct("type" / u32, "misc" / u16, "size" / u16)
    described = c.Struct(
        "attr" / c.Bytes(c.this._.attr_size),
        "id_count" / u32,
        "name" / string,
        "ids" / c.Bytes(c.this.id_count * 8),
    )
    texts = (Feature.HOSTNAME, Feature.OSRELEASE, Feature.VERSION, Feature.ARCH, Feature.CPUDESC)
    return Layouts(
        pipe_header=c.Struct("magic" / c.Bytes(8), "size" / u64),
        header=c.Struct(
            "magic" / c.Bytes(8),
            "size" / u64,
            "attr_size" / u64,  # with the section of its ids
            "attrs" / section,
            "data" / section,
            "event_types" / section,
            "bitmap" / c.If(c.this.size >= HEADER_BYTES, c.Bytes(FEATURE_BITS // 8)),
        ),
        section=section,
        attr=c.Struct(
            "type" / u32,
            "size" / u32,
            "config" / u64,
            "period" / u64,
            "sample_type" / u64,
            "read_format" / u64,
            "flags" / flags,
            c.Padding(24),
            "branch_sample_type" / u64,
            "regs_user" / u64,
            "stack_user" / u32,
            "clockid" / s32,
            "regs_intr" / u64,
        ),
        record_header=record_header,
        bodies={
            Record.TRACING_DATA: c.Struct("size" / u32, c.Padding(4)),
            Record.FEATURE: c.Struct("bit" / u64, "body" / c.GreedyBytes),
            Record.EVENT_UPDATE: c.Struct(
                "kind" / u64, "id" / u64, "name" / _text(c.GreedyBytes, 8)
            ),
        },
        features={
            **dict.fromkeys((*texts, Feature.CPUID), string),
            Feature.NRCPUS: c.Struct("available" / u32, "online" / u32),
            Feature.TOTAL_MEM: u64,
            Feature.CMDLINE: counted(u32, string, limits.OPTIONS, "arguments"),
            Feature.EVENT_DESC: c.Struct(
                "count" / limited(u32, limits.FORMATS, "events"),
                "attr_size" / u32,
                "events" / c.Array(c.this.count, described),
            ),
            Feature.SAMPLE_TIME: c.Struct("first" / u64, "last" / u64),
            Feature.DIR_FORMAT: u64,
            Feature.COMPRESSED: c.Struct(
                "version" / u32, "type" / u32, "level" / s32, "ratio" / u32, "mmap_len" / u32
            ),
        },
    )


def record(byte_order: str, kind: int, body: bytes = b"", misc: int = 0) -> bytes:
    """One whole record."""
    head = {"type": kind, "misc": misc, "size": RECORD_HEADER_BYTES + len(body)}
    return bytes(layouts(byte_order).record_header.build(head)) + body


def swap_words(bitmap: bytes, word: int) -> bytes:
    """A big-endian array of C longs as one little-endian number, or back."""
    return b"".join(bitmap[at : at + word][::-1] for at in range(0, len(bitmap), word))
