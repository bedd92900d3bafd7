import json
import subprocess

from support.command import COMMAND, refused, run
from support.traces import Ticks


def test_lists_a_window(tmp_path):
    path = Ticks().ticks([10, 20, 30]).saved(tmp_path / "a.dat")
    done = run("events", path, "--start", "+10ns", "--end", "+10ns")
    assert done.stdout == b"          ticker-42    [000] 0.000000020: tick: n=1\n"
    assert done.stderr == ""
    assert json.loads(run("events", path, "--json", "--last", "1ns").stdout) == {
        "time": 30,
        "cpu": 0,
        "pid": 42,
        "comm": "ticker",
        "instance": "",
        "event": "demo:tick",
        "fields": {"n": 2},
    }


def test_ends_quietly_when_its_reader_does(tmp_path):
    path = Ticks().ticks(range(20_000)).saved(tmp_path / "a.dat")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "events", path], **pipes) as process:
        assert process.stdout.readline().endswith(b"n=0\n")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_prints_latency_text_safely(tmp_path):
    path = (
        Ticks().latency(b"# tracer: irqsoff\n\tcaf\xc3\xa9 \x1b[2J\xff\n").saved(tmp_path / "a.dat")
    )
    assert run("events", path).stdout.decode() == "# tracer: irqsoff\n\tcafé \\x1b[2J\\xff\n"
    assert "latency tracer's text" in refused("events", path, "--json")
