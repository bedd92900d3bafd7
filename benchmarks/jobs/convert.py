"""Converting and trimming trace.dat, beside `trace-cmd convert` and `split`."""

import tracekit

from benchmarks.harness import TRACE_CMD, TRACEKIT, Job, python

MEMORY = 64


def convert(name, source, target, *flags, ours=()):
    flags = ["convert", "-i", source, "-o", "out.dat", *flags]
    return Job(name, [*TRACEKIT, *flags, *ours], [*TRACE_CMD, *flags], target, MEMORY)


def middle_tenth(source):
    with tracekit.open(source) as trace:
        info = trace.info()
        length = info["end"] - info["start"]
        return [trace.timescale.show(info["start"] + length * n // 20) for n in (9, 11)]


def trim(name, source, target):
    start, end = middle_tenth(source)
    ours = [*TRACEKIT, "trim", source, "out.dat", "--start", start, "--end", end]
    peer = [*TRACE_CMD, "split", "-i", source, "-o", "out.dat", start, end]
    return Job(name, ours, peer, target, MEMORY)


def jobs(inputs):
    plain, zstd = inputs.plain, inputs.zstd
    to_zstd = convert("v6 to v7 zstd", plain, 2.5, "--compression", "zstd")
    yield to_zstd
    api = python("tracekit.open(sys.argv[1]).convert(7).compress('zstd').save('out.dat')", plain)
    yield to_zstd._replace(name="v6 to v7 zstd, API", ours=api)
    yield convert("v6 to v7 zstd, one thread", plain, 1, ours=["--threads", "1"])
    yield convert("v7 zstd to v6", zstd, 2.5, "--file-version", "6")
    yield convert("v6 to v7 plain", plain, 2, "--compression", "none")
    yield trim("keep the middle tenth, zstd", zstd, 8)
    yield trim("keep the middle tenth, plain", plain, 4)
    yield convert("convert a 2 MB file, mostly events", inputs.small, 1 / 1.5)
    yield convert(
        "convert a 2 MB file, mostly metadata", inputs.corpus("arm64-bprint-v6.dat"), 1 / 1.5
    )
    yield Job("info, zstd (peer: dump)", [*TRACEKIT, "info", zstd], [*TRACE_CMD, "dump", zstd])

    ours = inputs.large("ours.zstd", lambda path: tracekit.open(plain).compress().save(path))
    walk = [*TRACE_CMD, "report", "-F", "sched_process_exec", "-i"]
    yield Job("trace-cmd reads our zstd (peer: its own)", [*walk, ours], [*walk, zstd], 1 / 1.1)
