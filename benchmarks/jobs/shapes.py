"""Every job on inputs of other shapes.

The peer is trace-cmd or perf where it has a command that reads the input, and else `cp`.
"""

import random
import shlex
import subprocess

import tracekit

from benchmarks.harness import TRACE_CMD, TRACEKIT, Job, python
from benchmarks.jobs import perf
from benchmarks.jobs.convert import middle_tenth

EVENT_BYTES = 44  # on average, in the workload


def long_markers(size):
    rng = random.Random(1)
    words = [rng.randbytes(rng.randint(2, 5)).hex() for _ in range(2000)]
    builder = tracekit.TraceBuilder(cpus=4, version=6).task(7, "logger")
    for n in range(size // 1300):
        builder.marker(10**12 + n * 9000, " ".join(rng.choices(words, k=150)), cpu=n % 4, pid=7)
    return builder.workload(events=1000, seed=1)


def many_cpus(size):
    return tracekit.TraceBuilder(cpus=256, version=6).workload(events=size // EVENT_BYTES, seed=1)


def many_instances(size):
    builder = tracekit.TraceBuilder(cpus=4, version=6).task(1, "ping").task(2, "pong")
    names = [f"app{n}" for n in range(64)]
    for name in names:
        builder.instance(name)
    for n in range(size // 68):
        fields = {"next_pid": 2 - n % 2, "prev_state": 1}
        place = {"cpu": n % 4, "pid": 1 + n % 2, "instance": names[n // 4 % 64]}
        builder.event(10**12 + 1000 * n, "sched_switch", fields, **place)
    return builder


def many_symbols(size):
    builder = tracekit.TraceBuilder(cpus=4, version=6).task(7, "worker")
    builder.format("sched_process_exec")  # for the peer's filter
    base, count, rng = 0xFFFF_FFFF_8100_0000, 450_000, random.Random(1)
    for n in range(count):
        builder.symbol(base + 64 * n, f"function_{rng.randbytes(8).hex()}")
    called = [base + 64 * rng.randrange(count - 1) for _ in range(5000)]
    for n in range(size // 28):
        fields = {"ip": rng.choice(called), "parent_ip": rng.choice(called) + 9}
        builder.event(10**12 + 300 * n, "function", fields, cpu=n % 4, pid=7)
    return builder


def on_trace_dat(label, source, event, judged=None):
    """`judged` is the same trace in a form that Debian's trace-cmd reads."""
    judged = judged or source
    start, end = middle_tenth(source)
    with tracekit.open(source) as trace:
        info = trace.info()
    tenth = (info["end"] - info["start"]) // 10_000 + 1
    convert = [*TRACE_CMD, "convert", "-i", judged, "-o", "out"]
    split = [*TRACE_CMD, "split", "-i", judged, "-o", "out"]
    report = [*TRACE_CMD, "report", "-N", "-R", "-i", judged]
    # Its filter crashes on instances and on many CPUs, so there a whole report must serve.
    crowded = len(info["buffers"]) > 1 or info["cpus"] > 32
    walk = report if crowded else [*TRACE_CMD, "report", "-F", "sched_process_exec", "-i", judged]
    copy = ["cp", source, "out"]
    cuts = [[*split, start, end], [*split, "-r", "-u", tenth]]
    if len(info["buffers"]) > 1:  # its split drops instances
        cuts = [copy, copy]
    api = "tracekit.open(sys.argv[1])"
    jobs = {
        "convert": (["convert", source, "out"], convert),
        "trim": (["trim", source, "out", "--start", start, "--end", end], cuts[0]),
        "split": (["split", source, "out", "--every", f"{tenth}us"], cuts[1]),
        "filter": (["filter", source, "out", "--event", event], walk),
        "info --stats": (["info", source, "--stats"], walk),
        "check": (["check", source], walk),
        "repair": (["repair", source, "out"], walk),
        "diff": (["diff", source, source], walk),
        "events": (["events", source], report),
        "to Parquet": (["export", source, "out.parquet"], report),
        "to Perfetto": (["export", source, "out.pftrace"], report),
        "strip": (["strip", source, "out"], copy),
    }
    if event.startswith("sched"):
        jobs["index"] = (["index", source], walk)
    jobs = {name: ([*TRACEKIT, *args], peer) for name, (args, peer) in jobs.items()}
    jobs["convert, API"] = python(f"{api}.convert().save('out')", source), convert
    loop = python(f"for event in {api}.events(): event.fields", source)
    jobs["loop over events, API"] = loop, report
    for name, (ours, peer) in jobs.items():
        name, target = (f"{name} (peer: cp)", None) if peer is copy else (name, 2)
        yield Job(f"{label}: {name}", ours, peer, target)


def on_dwarf_stacks(inputs):
    name = "x86_64-dwarf.perf.data"
    source = inputs.large(name, lambda path: perf.repeat(inputs.corpus(name), path, inputs.size))
    start, end = middle_tenth(source)
    inject = [*perf.PERF, "inject", "-f", "-i", source, "-o", "out"]
    script = [*perf.PERF, "script", "-f", "-G", "-i", source]
    jobs = {
        "trim": (["trim", source, "out", "--start", start, "--end", end], inject),
        "drop stacks": (["convert", source, "out", "--drop", "stacks"], inject),
        "split": (["split", source, "out", "--every-events", 5000], inject),
        "strip": (["strip", source, "out"], inject),
        "check": (["check", source], inject),
        "events": (["events", source], script),
    }
    for name, (args, peer) in jobs.items():
        yield Job(f"DWARF stacks: {name}", [*TRACEKIT, *args], peer, 2)


def wrapped(inputs):
    plain = inputs.plain

    def squeeze(path):
        with open(path, "wb") as packed:
            subprocess.run(["xz", "-0", "-T0", "-c", plain], stdout=packed, check=True)

    def shell(*words):
        return [
            "sh",
            "-c",
            " ".join(w if w in ("|", "&&", ">") else shlex.quote(str(w)) for w in words),
        ]

    packed = inputs.large("bench-sched.xz", squeeze)
    convert = [*TRACE_CMD, "convert", "-i", "in", "-o", "out"]
    unpack = shell("xz", "-dc", packed, ">", "in", "&&", *convert)
    yield Job("inside xz: convert", [*TRACEKIT, "convert", packed, "out"], unpack, 2)
    piped = shell("cat", plain, "|", *TRACEKIT, "convert", "-", "-", "|", "cat")
    yield Job(
        "piped: convert", piped, shell("cat", plain, "|", "cat", ">", "in", "&&", *convert), 2
    )


def jobs(inputs):
    def built(make):
        return inputs.large(make.__name__, lambda path: make(inputs.size).build().save(path))

    def as_zlib(path):
        tracekit.open(inputs.plain).compress("zlib").save(path)

    graph = inputs.repeated("x86_64-function-graph.v6.dat")
    yield from on_trace_dat("function_graph", graph, "funcgraph_entry")
    yield from on_trace_dat("long markers", built(long_markers), "print")
    yield from on_trace_dat("256 CPUs", built(many_cpus), "sched_switch")
    yield from on_trace_dat("64 instances", built(many_instances), "sched_switch")
    yield from on_trace_dat(
        "big-endian", inputs.repeated("s390x-sched-markers.v6.dat"), "sched_switch"
    )
    yield from on_trace_dat(
        "zlib (peer: zstd)", inputs.large("zlib", as_zlib), "sched_switch", inputs.zstd
    )
    yield from on_trace_dat("20 MB of symbols", built(many_symbols), "function")
    yield from on_dwarf_stacks(inputs)
    yield from wrapped(inputs)
