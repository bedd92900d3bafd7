"""Timing a job beside its peer: whole processes, wall time."""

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


def fastest(command, folder, runs):
    """With the highest peak of any run. Short jobs run more often, and very long ones once."""
    measures = []
    while sum(measure.seconds for measure in measures) < (5 if len(measures) < runs else 0.5):
        measures.append(run_once(command, folder))
        if len(measures) == 5 * runs:
            break
    return min(measures)._replace(peak=max(measure.peak for measure in measures))


def compare(job, folder, runs):
    """A peer that took over a second is not run again for later jobs."""
    ours = fastest(job.ours, folder, runs)
    peer = _SLOW_PEERS.get(tuple(job.peer)) or fastest(job.peer, folder, runs)
    if peer.seconds > 1:
        _SLOW_PEERS[tuple(job.peer)] = peer
    return ours, peer
