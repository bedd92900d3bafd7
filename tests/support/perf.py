"""perf as a judge, and what its tests share."""

import os
import re
import struct
import subprocess
import tarfile
from functools import cache

import tracekit
from tracekit import containers
from tracekit.io.pool import Pool
from tracekit.perfdata.batches import tables
from tracekit.perfdata.layout import Flag, Record, Sample, layouts, record
from tracekit.perfdata.model import Attr, PerfData, Run

from .corpus import CORPUS, corpus_file, corpus_names
from .needs import need, need_tool

KILLED = "x86_64-killed.perf.data"
TIMED = Sample.TID | Sample.TIME
ROUND = record("little", Record.FINISHED_ROUND)
_BRIEF = re.compile(r" *(.*?) +(-?\d+) +(?:\[(-?\d+)\] +)?(?:(\d+\.\d{9}): +)?(\S+): *")


def perf_files(small=False):
    return [name for name in corpus_names(".perf.data", small) if name != KILLED]


def perf_file(stem):
    return corpus_file(f"{stem}.perf.data")


def threads_directory(folder):
    packed = next(CORPUS.glob("*/x86_64-threads.perf.data.tar*"), None)
    need(packed, f"the corpus at {CORPUS}")
    with tarfile.open(packed) as archive:
        for member in archive:
            if member.isfile():
                (folder / member.name).parent.mkdir(exist_ok=True)
                (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder / "x86_64-threads.perf.data"


def perf(*args):
    """What perf prints, or None if it fails. It is kept from this machine's symbols and caches."""
    need_tool("perf")
    environment = os.environ | {"PERF_CONFIG": os.devnull, "DEBUGINFOD_URLS": ""}
    command = ["perf", "--buildid-dir", "/nonexistent", *map(str, args)]
    done = subprocess.run(
        command, capture_output=True, stdin=subprocess.DEVNULL, env=environment, timeout=120
    )
    return None if done.returncode else done.stdout.decode("utf-8", "surrogateescape")


def script(path, *flags):
    """The lines of `perf script --ns`, or None if perf cannot read the file."""
    quiet = ["--kallsyms", os.devnull, "--symfs", "/nonexistent"]
    text = perf("script", "--ns", "-f", *quiet, "-i", path, *flags)
    return None if text is None else text.split("\n")[:-1]


@cache
def corpus_script(name, *flags):
    return script(corpus_file(name), *flags)


def listed(path, fields="comm,tid,time,event"):
    """Each sample that perf shows as (task, tid, cpu, time, event); None where it has no such."""
    lines = script(path, "-F", fields, "--no-itrace")
    if lines is None:
        return None
    rows = (_BRIEF.fullmatch(line).groups() for line in lines)
    return [
        (comm, int(tid), cpu and int(cpu), time and int(time.replace(".", "")), event)
        for comm, tid, cpu, time, event in rows
    ]


def recording(path):
    """The `PerfData` at `path`, which stays open."""
    return containers.read(path, None)[0]


def records(path):
    """Each plain record as (type, time, bytes), with any payload among its bytes."""
    with tracekit.open(path) as trace, Pool(1) as pool:
        return [
            (t.type[row], t.time[row], t.record(row) + (p.load() if (p := t.run.payload) else b""))
            for t in tables(trace._recording, pool)
            for row in range(t.rows)
        ]


def toy(runs, sample_type=TIMED, read_format=0, flags=0, ids=((),), order="little"):
    """A recording of cpu-clock events, one for each tuple of `ids`, with lists of records."""
    fields = dict.fromkeys(("config", "branch_sample_type", "regs_user", "stack_user"), 0)
    fields |= {"type": 1, "size": 104, "period": 1, "clockid": 0, "regs_intr": 0}
    fields |= {"sample_type": sample_type, "read_format": read_format}
    data = layouts(order).attr.build(fields | {"flags": flags | Flag.SAMPLE_ID_ALL})
    attrs = tuple(Attr.parse(data, each, order) for each in ids)
    return PerfData("toy", order, attrs, {}, lambda _: (Run(b"".join(run)) for run in runs))


def sample(time, tid=1, *words, pid=None):
    """A sample of `TIMED`, with any further words."""
    body = struct.pack(f"<iiQ{len(words)}Q", tid if pid is None else pid, tid, time, *words)
    return record("little", Record.SAMPLE, body, 2)


def side(kind, body, time, tid=1):
    """Another of the kernel's records, with the trailer of `TIMED`."""
    return record("little", kind, body + struct.pack("<iiQ", tid, tid, time))


def comm(time, tid, name):
    return side(Record.COMM, struct.pack("<ii16s", tid, tid, name), time, tid)


def fork(time, tid, parent):
    return side(Record.FORK, struct.pack("<iiiiQ", tid, parent, tid, parent, time), time, parent)
