"""Timing a job beside its peer: whole processes, wall time, taken in turns."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

TRACEKIT = [Path(sys.executable).with_name("tracekit")]
# As root, trace-cmd's convert and split would mount tracefs.
_UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
TRACE_CMD = [*_UNPRIVILEGED, os.environ.get("TRACEKIT_TRACE_CMD", "trace-cmd")]
_SLOW_PEERS = {}


class Job(NamedTuple):
    """Each command runs in an empty folder, with its standard output in a file there."""

    name: str
    ours: list
    peer: list
    target: float | None = None  # the peer's time over ours
    memory: int | None = None  # the most that we may use, in MB


class Measure(NamedTuple):
    seconds: float
    cpu: float  # seconds, in all threads
    peak: float  # MB
    written: float  # MB


def python(code, *args):
    """A command that uses the API. Its arguments are `sys.argv[1:]`."""
    return [sys.executable, "-P", "-c", f"import sys, tracekit\n{code}", *args]


def run_once(command, folder):
    work = folder / "run"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    # GNU time, because a child of this process would count this process's peak as its own.
    timed = ["time", "-f", "%M %U %S", "-o", folder / "usage", *command]
    with open(work / "stdout", "wb") as stdout:
        started = time.perf_counter()
        done = subprocess.run(
            list(map(str, timed)), cwd=work, stdout=stdout, stderr=subprocess.PIPE
        )
        seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}\n{done.stderr.decode()}")
    written = sum(file.stat().st_size for file in work.rglob("*") if file.is_file())
    shutil.rmtree(work)
    peak, user, system = map(float, (folder / "usage").read_text().split())
    return Measure(seconds, user + system, peak * 1024 / 1e6, written / 1e6)


def compare(job, folder, runs):
    """The fastest run of each side. Short jobs run more often, and very long ones once.

    A peer that took over a second is not run again for later jobs.
    """
    known = _SLOW_PEERS.get(tuple(job.peer))
    sides = {"ours": [], "peer": list(known or ())}
    for turn in range(runs * 5):
        for side, measures in sides.items():
            spent = sum(measure.seconds for measure in measures)
            if spent < (5 if turn < runs else 0.5) and not (known and side == "peer"):
                measures.append(run_once(getattr(job, side), folder))
    ours, peer = (min(m)._replace(peak=max(each.peak for each in m)) for m in sides.values())
    if peer.seconds > 1:
        _SLOW_PEERS[tuple(job.peer)] = sides["peer"]
    return ours, peer
