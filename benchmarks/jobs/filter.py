"""Filtering and counting events, beside the barest walk that trace-cmd can make."""

import tracekit

from benchmarks.harness import TRACE_CMD, TRACEKIT, Job, python

MEMORY = 128
WHERE = 'next_pid > 0 && prev_comm ~ "kworker*"'


def jobs(inputs):
    with tracekit.open(inputs.plain) as trace:
        tasks = trace.trim(duration="1s").stats()["by_task"]
    busiest = next(task for task in tasks if task["pid"])
    selections = {
        "by event": ["--event", "sched_switch"],
        "by a rare event": ["--event", "sched_process_exec"],
        "all but a rare event": ["--exclude-event", "sched_process_exec"],
        "by pid": ["--pid", busiest["pid"]],
        "by name": ["--comm", busiest["comm"]],
        "by --where": ["--where", WHERE],
    }
    walk = [*TRACE_CMD, "report", "-F", "sched_process_exec", "-i"]
    for form, source, target in (("plain", inputs.plain, 5), ("zstd", inputs.zstd, 3)):
        peer = [*walk, source]
        for name, flags in selections.items():
            ours = [*TRACEKIT, "filter", source, "out.dat", *flags]
            yield Job(f"filter {name}, {form}", ours, peer, target, MEMORY)
        api = python("tracekit.open(sys.argv[1]).filter('sched_switch').save('out.dat')", source)
        yield Job(f"filter by event, {form}, API", api, peer, target, MEMORY)
        stats = [*TRACEKIT, "info", source, "--stats"]
        yield Job(f"info --stats, {form}", stats, peer, target, MEMORY)

    small = inputs.corpus("x86_64-sched.v6.dat")  # `report -F` crashes on one with instances
    peer = [*walk, small]
    ours = [*TRACEKIT, "filter", small, "out.dat", "--event", "sched_switch"]
    yield Job("filter a 6 MB file", ours, peer)
    yield Job("info --stats of a 6 MB file", [*TRACEKIT, "info", small, "--stats"], peer)
