"""Indexing, beside the barest walk that trace-cmd can make; then `state`, beside our own `info`."""

import tracekit

from benchmarks.harness import TRACE_CMD, TRACEKIT, Job, python

MEMORY = 128


def jobs(inputs):
    walk = [*TRACE_CMD, "report", "-F", "sched_process_exec", "-i"]
    small = inputs.corpus("x86_64-sched.v6.dat")
    for form, source in (("plain", inputs.plain), ("zstd", inputs.zstd)):
        yield Job(f"index, {form}", [*TRACEKIT, "index", source], [*walk, source], 3, MEMORY)
        api = python("tracekit.open(sys.argv[1]).index()", source)
        yield Job(f"index, {form}, API", api, [*walk, source], 3, MEMORY)
        with tracekit.open(source) as trace:
            # Just before a checkpoint is where the most must be replayed.
            at = trace.timescale.show(trace.index()["checkpoints"][-2]["time"] - 1)
        state, info = [*TRACEKIT, "state", source, "--at", at], [*TRACEKIT, "info", source]
        yield Job(f"state with an index, {form} (peer: info)", state, info, 1 / 2, MEMORY)
    yield Job("state of a 6 MB file", [*TRACEKIT, "state", small, "--at", "+1s"], [*walk, small])
