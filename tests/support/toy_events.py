"""A few formats, and batches of their events, with no container around them."""

import struct
from array import array

from tracekit.ftrace.catalog import FtraceCatalog
from tracekit.ftrace.layout import Part
from tracekit.ftrace.tracing import TracingData
from tracekit.model.batch import COLUMN_TYPES, LOST, Batch
from tracekit.model.times import Timescale

COMMON = {"common_type": "H", "common_flags": "B", "common_preempt_count": "B", "common_pid": "i"}
FORMATS = {
    "ftrace:kernel_stack": {"size": "i"},
    "ftrace:user_stack": {"tgid": "I"},
    "sched:sched_switch": {
        "prev_comm": "16s",
        "prev_pid": "i",
        "next_comm": "16s",
        "next_pid": "i",
    },
    "sched:sched_wakeup": {"comm": "16s", "pid": "i"},
    "task:task_newtask": {"pid": "i", "comm": "16s", "clone_flags": "Q"},
    "toy:numbers": {"s8": "b", "u8": "B", "s32": "i", "u32": "I", "s64": "q", "u64": "Q"},
    "toy:words": {"text": "24s", "label": "P", "tgid": "i"},
    "toy:tick": {},
}
KINDS = {name.partition(":")[2]: kind for kind, name in enumerate(FORMATS, 1)}
KALLSYMS = b"0000000000001000 T alpha\n0000000000002000 T beta\n0000000000003000 T _etext\n"
PRINTK = b'0x5000 : "Start"\n0x5008 : "End"\n'


def format_text(kind, name, fields):
    lines, offset = [f"name: {name}", f"ID: {kind}", "format:"], 0
    for field, code in (COMMON | fields).items():
        size = struct.calcsize("<" + code.replace("P", "Q"))
        c_type = {"s": f"char {field}[{size}]", "P": f"const char * {field}"}
        declared = c_type.get(code[-1], f"int {field}")
        signed = int(code in "biq")
        lines.append(f"\tfield:{declared};\toffset:{offset};\tsize:{size};\tsigned:{signed};")
        offset += size
    return "\n".join([*lines, "", 'print fmt: ""', ""]).encode()


def toy_tracing(order="little", cmdlines=b""):
    systems = {}
    for kind, (full_name, fields) in enumerate(FORMATS.items(), 1):
        system, name = full_name.split(":")
        systems.setdefault(system, []).append(format_text(kind, name, fields))
    page = b"\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
    return (
        TracingData(order, 8, 4096, {})
        .replace(Part.HEADERS, {"page": page, "event": b""})
        .replace(Part.FTRACE_FORMATS, systems.pop("ftrace"))
        .replace(Part.EVENT_FORMATS, [{"name": n, "formats": f} for n, f in systems.items()])
        .replace(Part.KALLSYMS, KALLSYMS)
        .replace(Part.PRINTK, PRINTK)
        .replace(Part.CMDLINES, cmdlines)
    )


def toy_catalog(order="little"):
    return FtraceCatalog(toy_tracing(order), "toy.dat", Timescale(), ["", "net"])


def row(name, tid=1, **values):
    """`cpu`, `buffer`, `time` and `cut` (a payload length) are not fields. "lost" is a mark."""
    return name, tid, values


def toy_batch(rows, order="little"):
    """Times count up from 0 unless they are given."""
    data, columns = b"", {name: array(code) for name, code in COLUMN_TYPES.items()}
    for index, (name, tid, values) in enumerate(rows):
        kind = LOST if name == "lost" else KINDS.get(name, 999)
        own = next((f for full, f in FORMATS.items() if full.endswith(f":{name}")), {})
        fields = {"count": "Q"} if name == "lost" else COMMON | own
        given = {"common_type": kind, "common_pid": tid} | values
        layout = "<>"[order == "big"] + "".join(fields.values()).replace("P", "Q")
        items = [given.get(field, b"" if "s" in code else 0) for field, code in fields.items()]
        payload = struct.pack(layout, *items)[: values.get("cut")]
        time = values.get("time", index)
        cells = (time, time, len(data), len(payload), kind, -1 if name == "lost" else tid)
        cells += (values.get("cpu", 0), values.get("buffer", 0))
        for column, cell in zip(columns.values(), cells, strict=True):
            column.append(cell)
        data += payload
    return Batch(data, **columns)
