"""Each encoding of `prev_state` that kernels have used."""

import pytest

from support.scheduling import Scene, task

FIELDS = {"prev_pid": "int", "prev_state": "long", "next_pid": "int"}


def text(letters, preempted, spelling="{:d}"):
    table = ", ".join(f'{{ {spelling.format(1 << n)}, "{c}" }}' for n, c in enumerate(letters))
    plus = f'REC->prev_state & {preempted} ? "+" : ""'
    return f'"%s%s", __print_flags(REC->prev_state, "|", {table}), {plus}'


EARLY = text("SDTtZXxKWPN", 2048)
NUMBERED = text("SDTtXZPI", "0x1000", "{:#04x}")
SHIFTED = text("SDTtXZPI", "0x100", "{:#04x}")
TODAY = text("SDTtXZPI", "0x100", "{:#06x}")
SLEEPS = {1: "blocked S", 2: "blocked D", 0: "runnable R"}
NOW = SLEEPS | {16: "exited X", 32: "exited Z", 64: "blocked P", 128: "blocked I"}
OLD = SLEEPS | {64: "exited x", 130: "blocked D|K", 1026: "blocked D|N", 2048: "runnable R+"}
BY_NUMBER = SLEEPS | {5: "exited X", 6: "exited Z", 8: "blocked I", 4096: "runnable R+"}
TOO_HIGH = {1: "runnable R", 2: "blocked S", 4: "blocked D", 64: "exited Z", 256: "runnable R+"}


@pytest.mark.parametrize(
    ("release", "print_format", "idle", "meanings"),
    [
        ("4.4.0", EARLY, 0, OLD),
        (None, EARLY, 0, OLD),
        ("3.10.0", None, 0, OLD),
        (None, NUMBERED, 0, BY_NUMBER),
        ("4.14.62-v7", TODAY, 0, BY_NUMBER),
        ("4.14.102", TODAY, 0, NOW),
        ("4.15.0-20-generic", SHIFTED, 1, TOO_HIGH),
        ("4.19.8", TODAY, 1, TOO_HIGH),
        (None, SHIFTED, 1, TOO_HIGH),
        ("4.18.0-513.el8.x86_64", TODAY, 0, NOW),
        ("4.19.9", TODAY, 0, NOW),
        ("6.1.0", TODAY, 0, NOW | {256: "runnable R+"}),
        (None, None, 0, NOW),
    ],
)
def test_prev_state(release, print_format, idle, meanings):
    scene = Scene().format("sched:sched_switch", FIELDS, print_format=print_format)
    if release:
        scene.option("uname", f"Linux host {release} x86_64")
    states = [idle, *meanings]
    for pid, state in enumerate(states):
        scene.does(pid + 1, pid, "sched_switch", prev_pid=pid, prev_state=state, next_pid=pid + 1)
    trace = scene.build()
    found = [" ".join(task(trace, 99, pid, "status", "letter")) for pid in range(1, len(states))]
    assert found == list(meanings.values())
