"""Cutting, compressing, listing and converting perf.data, beside perf and zstd."""

import struct
import subprocess

import tracekit
from tracekit import Trace, containers
from tracekit.io.pool import Pool
from tracekit.perfdata.batches import tables
from tracekit.perfdata.layout import Record, Sample
from tracekit.perfdata.model import Run
from tracekit.perfdata.walk import sample_offsets, trailer_offsets

from benchmarks.harness import TRACEKIT, Job, python

MEMORY = 128
PERF = ["perf", "--buildid-dir", "/nonexistent"]


def repeat(source, target, size):
    """The recording again and again, later each time. What has no time is written once."""
    perf, _ = containers.read(source, None)
    pool = Pool(1)
    period = containers.last_time(perf, pool) - containers.first_time(perf, pool) + 1000
    in_sample = [sample_offsets(attr)[Sample.TIME] for attr in perf.attrs]
    in_trailer = [trailer_offsets(attr)[Sample.TIME] for attr in perf.attrs]
    pack = struct.Struct("<Q").pack_into

    def runs(_):
        yield from perf.runs(pool)
        for turn in range(1, round(size / perf.stored_bytes)):
            for table in tables(perf, pool):
                data = bytearray()
                for row, (kind, attr, time) in enumerate(zip(*table[2:5], strict=True)):
                    if time or kind == Record.FINISHED_ROUND:
                        start = len(data)
                        data += table.record(row)
                    if time:
                        sample = kind == Record.SAMPLE
                        at = start + in_sample[attr] if sample else len(data) - in_trailer[attr]
                        pack(data, at, time + turn * period)
                yield Run(bytes(data))

    Trace(perf.with_runs(runs)).save(target)


def large(inputs):
    name = "bench-cpu.perf.data"
    return inputs.large(name, lambda path: repeat(inputs.corpus(name), path, inputs.size))


def jobs_on(source, label, targets):
    with tracekit.open(source) as trace:
        info = trace.info()
        length = info["end"] - info["start"]
        start, end = (trace.timescale.show(info["start"] + length * n // 3) for n in (1, 2))
        pid = next(event.pid for event in trace.events() if event.comm == "ping")
    inject = [*PERF, "inject", "-f", "-i", source, "-o", "out"]
    script = [*PERF, "script", "-f", "-i", source]
    api = f"tracekit.open(sys.argv[1]).trim('{start}', '{end}').save('out')"
    same_fields = ["-G", "--ns", "-F", "comm,pid,tid,time,event,period,ip", "-F", "trace:+trace"]

    def job(name, ours, peer, target):
        return Job(f"{name}, {label}", ours, peer, target if targets else None, MEMORY)

    def ours(command, *flags):
        return [*TRACEKIT, command, source, "out", *flags]

    yield job("trim to the middle third", ours("trim", "--start", start, "--end", end), inject, 4)
    yield job("trim to the middle third, API", python(api, source), inject, 4)
    yield job("filter by event", ours("filter", "--event", "sched"), inject, 4)
    yield job("filter by pid", ours("filter", "--pid", pid), inject, 4)
    yield job("filter by task name", ours("filter", "--comm", "ping"), inject, 4)
    zstd = ["zstd", "-q", "-1", "-T2", source, "-o", "out"]
    yield job("compress", ours("convert", "--compression", "zstd"), zstd, 1 / 1.3)
    yield job("events", [*TRACEKIT, "events", source], [*script, *same_fields], 3)
    yield job("to trace.dat", ours("convert", "--to", "trace.dat", "--event", "sched"), script, 5)


def jobs(inputs):
    source = large(inputs)
    yield from jobs_on(source, "large", True)
    ours = inputs.large("perf.zstd", lambda path: tracekit.open(source).compress().save(path))
    theirs = inputs.large(
        "perf.zst", lambda path: subprocess.run(["zstd", "-q1", source, "-o", path], check=True)
    )
    peer = ["zstd", "-q", "-d", theirs, "-o", "out"]
    yield Job("decompress, large", [*TRACEKIT, "convert", ours, "out"], peer, 1 / 1.3, MEMORY)
    yield from jobs_on(inputs.corpus("x86_64-multi-event.perf.data"), "1 MB", False)
