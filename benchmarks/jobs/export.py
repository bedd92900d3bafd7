"""Exports, beside the text that is today's route into a dataframe or into Perfetto."""

from benchmarks.harness import TRACE_CMD, TRACEKIT, Job, python

MEMORY = 512
DRAIN = "for _ in tracekit.open(sys.argv[1]).arrow_batches(): pass"


def exports(label, source, raw, text, targets=(5, 15, 3)):
    commands = {
        "to Parquet": ([*TRACEKIT, "export", source, "out.parquet"], raw),
        "to Arrow batches, API": (python(DRAIN, source), raw),
        "to Perfetto": ([*TRACEKIT, "export", source, "out.pftrace"], text),
    }
    for (name, (ours, peer)), target in zip(commands.items(), targets, strict=True):
        yield Job(f"{name}, {label}", ours, peer, target, MEMORY)


def of_trace_dat(label, source, **options):
    report = [*TRACE_CMD, "report", "-i", source]
    return exports(label, source, [*report, "-N", "-R"], report, **options)


def jobs(inputs):
    yield from of_trace_dat("scheduler", inputs.plain)
    yield from of_trace_dat("170 event types", inputs.repeated("x86_64-all-events.v7zstd.dat"))
    yield from of_trace_dat("a 2 MB file", inputs.small, targets=[None] * 3)
    samples = inputs.corpus("bench-cpu.perf.data")
    script = ["perf", "script", "-i", samples]
    yield from exports("perf.data", samples, script, script, [None] * 3)
