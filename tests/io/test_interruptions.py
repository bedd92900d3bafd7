"""Jobs that are stopped while they write must leave their folder exactly as it was."""

import os
import resource
import signal
import subprocess
import sys

import pytest

from tracekit import TraceBuilder

from support.command import refused, run
from support.trace_processor import need_package

# With the package that each needs, and how many of its files are whole when it is stopped.
JOBS = {
    "repair in.dat in.dat": ("tracekit", 0),
    "split in.dat piece.dat --by cpu": ("tracekit", 2),
    "index in.dat": ("tracekit", 0),
    "export in.dat out.parquet": ("pyarrow", 2),
    "export in.dat out.pftrace": ("perfetto", 0),
}
STOPPER = """
import itertools, os, sys
from contextlib import contextmanager
from tracekit.cli import main
from tracekit.io import output

number, whole = int(sys.argv.pop()), int(sys.argv.pop())
filling, files = output._filling, itertools.count()

@contextmanager
def stopping(*args):
    with filling(*args) as sink:
        yield sink
        if next(files) == whole:
            os.kill(os.getpid(), number)

output._filling = stopping
main.run()
"""


def contents(folder):
    return {
        path: (path.stat().st_ino, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


@pytest.fixture(params=JOBS)
def job(request, tmp_path):
    """Its arguments, after a first run has left targets to replace."""
    package, whole = JOBS[request.param]
    need_package(package)
    TraceBuilder(cpus=3, version=6).workload(events=600).build().save(tmp_path / "in.dat")
    args = [*request.param.split(), "--force"]
    run(*args, cwd=tmp_path)
    return args, whole


def test_a_signal_changes_nothing(job, tmp_path):
    args, whole = job
    before = contents(tmp_path)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        command = [sys.executable, "-P", "-c", STOPPER, *args, str(whole), str(int(number))]
        done = subprocess.run(command, capture_output=True, cwd=tmp_path)
        assert (done.returncode, done.stderr) == (-number, b"")
        assert contents(tmp_path) == before, number


def test_a_full_disk_changes_nothing(job, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    before = contents(tmp_path)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    assert "cannot write" in refused(*job[0], cwd=tmp_path, preexec_fn=limit, env=environment)
    assert contents(tmp_path) == before


def test_a_set_can_have_more_files_than_there_are_descriptors(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

    builder = TraceBuilder(version=6)
    for time in range(1, 51):
        builder.marker(time, "tick")
    builder.build().save(tmp_path / "in.dat")
    run("split", "in.dat", "piece.dat", "--every-events", 1, cwd=tmp_path, preexec_fn=limit)
    assert len(list(tmp_path.glob("piece*"))) == len(os.listdir(tmp_path)) - 1 == 50
