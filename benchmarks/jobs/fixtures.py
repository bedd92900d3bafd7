"""Making traces. No tool does, so the baseline is trace-cmd printing what was made."""

import subprocess

from benchmarks.harness import TRACE_CMD, TRACEKIT, Job, python

MEMORY = 64
EVENT_BYTES = 44  # on average, in the workload
SWITCH_BYTES = 68

ONE_BY_ONE = """
builder = tracekit.TraceBuilder(cpus=4, spool_dir=".").task(1, "ping").task(2, "pong")
for n in range(int(sys.argv[1])):
    fields = {"next_pid": 2 - n % 2, "prev_state": 1}
    builder.event(1000 * n, "sched_switch", fields, cpu=n % 4, pid=1 + n % 2)
builder.build().save(sys.argv[2])
"""
TEN_EVENTS = """
for n in range(200):
    builder = tracekit.TraceBuilder(cpus=2).task(1, "ping").task(2, "pong")
    for time in range(10):
        builder.event(time, "sched_switch", {"next_pid": 2}, cpu=time % 2, pid=1)
    builder.build().save(f"{n}.dat")
"""


def beside_report(inputs, name, command, target):
    """`command` takes the path of its output last."""

    def make(path):
        subprocess.run([*map(str, command), path], check=True, capture_output=True, cwd=path.parent)

    made = inputs.large(f"{name.replace(' ', '-')}.dat", make)
    peer = [*TRACE_CMD, "report", "-N", "-R", "-i", made]
    return Job(name, [*command, "out.dat"], peer, target, MEMORY)


def jobs(inputs):
    yield Job("200 ten-event fixtures (peer: 5 ms each)", python(TEN_EVENTS), ["sleep", "1"], 1)
    flags = ["--workload", "sched", "--events", inputs.size // EVENT_BYTES, "--cpus", 8]
    yield beside_report(inputs, "workload", [*TRACEKIT, "build", *flags], 5)
    one_by_one = python(ONE_BY_ONE, inputs.size // SWITCH_BYTES)
    yield beside_report(inputs, "events one by one", one_by_one, 1)
