"""Standard input, output and error, whatever they are connected to."""

import os
import pty
import subprocess
import sys
import termios

import pytest

import tracekit

from support.command import refused, run
from support.needs import SAMPLES

SAMPLE = SAMPLES / "v6.dat"


def test_standard_streams_may_be_files(tmp_path):
    with open(SAMPLE, "rb") as source, open(tmp_path / "out", "wb") as target:
        run("convert", "-", "/dev/stdout", stdin=source, stdout=target)
    assert (tmp_path / "out").read_bytes() == run(
        "convert", "-", "-", input=SAMPLE.read_bytes()
    ).stdout


def test_a_terminal_gets_no_trace():
    ours, theirs = pty.openpty()
    assert "is a terminal" in refused("convert", SAMPLE, "-", stdout=theirs)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(("flags", "shown"), [([], True), (["--quiet"], False)])
def test_a_long_job_shows_a_bar_on_a_terminal(flags, shown, tmp_path):
    script = "from tracekit.cli import console, main; console._LONG_JOB = -1; main.run()"
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [sys.executable, "-P", "-c", script, "convert", SAMPLE, tmp_path / "out", *flags]
    subprocess.run(command, stderr=theirs, check=True)
    os.write(theirs, b"end")
    assert (b"%|" in os.read(ours, 65536)) == shown
    os.close(ours)
    os.close(theirs)


def test_standard_output_opened_for_appending_keeps_its_file(tmp_path):
    (tmp_path / "out").write_bytes(b"keep")
    with open(tmp_path / "out", "ab") as target:
        run("convert", SAMPLE, "/dev/stdout", stdout=target)
    assert (tmp_path / "out").read_bytes() == b"keep" + run("convert", SAMPLE, "-").stdout


@pytest.mark.parametrize("fd", [0, 1, 2])
def test_a_closed_standard_stream_harms_no_conversion(fd, tmp_path):
    run("convert", SAMPLE, tmp_path / "out", preexec_fn=lambda: os.close(fd))
    assert (tmp_path / "out").read_bytes() == run("convert", SAMPLE, "-").stdout


def test_results_with_nowhere_to_go_are_an_error():
    assert "standard output" in refused("info", SAMPLE, preexec_fn=lambda: os.close(1))


def test_a_name_that_the_locale_lacks_is_escaped(tmp_path):
    tracekit.TraceBuilder().task(7, "größe").marker(1, "x", pid=7).build().save(tmp_path / "in")
    done = run("info", tmp_path / "in", "--stats", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"gr\xf6\xdfe" in done.stdout
