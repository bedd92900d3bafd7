"""`state`, `index` and `--keep-state` as commands."""

import json

import pytest

from support.command import refused, run
from support.perf import perf_file
from support.scheduling import Scene


@pytest.fixture
def path(tmp_path):
    scene = Scene().switch(1000, 0, 30).switch(2000, 30, 10, "D", next_comm="a\x1b[2Jb")
    scene.does(2400, 10, "sys_enter", id=7).switch(3000, 10, 20).switch(4000, 20, 0)
    scene.build().save(tmp_path / "t.dat")
    return tmp_path / "t.dat"


def state(path, *flags):
    return json.loads(run("state", path, "--at", "0.000003500", "--json", *flags).stdout)


def test_tables(path):
    lines = run("state", path, "--at", "+1500ns").stdout.decode().splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "state at 0.000002500",
        "",
        "CPU PID COMM SINCE MODE",
        r"0 10 a\x1b[2Jb 0.000002000 user > syscall 7",
        "1 ? ? ? ?",
        "",
        "PID TGID PARENT COMM KIND STATUS SINCE CPU CPU TIME MODE",
        r"10 ? ? a\x1b[2Jb user running 0.000002000 0 500 ns user > syscall 7",
        "30 ? ? thirty ? blocked (D) 0.000002000 0 1.000 us ?",
    ]


def test_json_and_narrowing(path):
    found = state(path)
    assert list(found) == ["time", "cpus", "tasks"]
    assert [(cpu["cpu"], cpu["pid"]) for cpu in found["cpus"]] == [(0, 20), (1, None)]
    narrowed = state(path, "--cpu", "0", "--pid", "20,30", "--comm", "th*")
    assert [task["pid"] for task in narrowed["tasks"]] == [30]


def test_index_then_a_stale_one(path):
    expected = state(path)
    made = json.loads(run("index", path, "--every-events", 2, "--json").stdout)
    assert [checkpoint["time"] for checkpoint in made["checkpoints"]] == [2000, 3000, 4000]
    assert run("state", path, "--at", "+2500ns").stderr == ""
    run("convert", path, path, "--force")
    done = run("state", path, "--at", "+2500ns", "--json", "--quiet")
    assert "stale" in done.stderr
    assert json.loads(done.stdout) == expected


def test_keep_state(path, tmp_path):
    window = ("--start", "0.000002900")
    assert "--drop tasks" in run("trim", path, tmp_path / "cut", *window, "--keep-state").stderr
    run("split", path, tmp_path / "piece", *window, "--every-events", 1, "--keep-state")
    run("check", tmp_path / "cut")
    assert state(tmp_path / "cut") == state(tmp_path / "piece.0001") == state(path)
    run("split", path, tmp_path / "bare", "--every-events", 3, "--keep-state", "--drop", "tasks")
    assert [task["pid"] for task in state(tmp_path / "bare.0002")["tasks"]] == [10, 20]


def test_bad_usage(path, tmp_path):
    out = tmp_path / "out"
    assert "above 0" in refused("index", path, "--every-events", 0, status=2)
    assert "can be indexed" in refused("index", "-", input=path.read_bytes(), status=2)
    keep = ("--keep-state", "--start", "+0")
    assert "contradicts" in refused("trim", path, out, *keep, "--cpu", 0, status=2)
    assert "cuts in time" in refused("split", path, out, *keep, "--by", "cpu", status=2)
    assert list(tmp_path.iterdir()) == [path]


def test_perf_data(tmp_path):
    source = perf_file("x86_64-sched-record")
    assert "trace.dat" in refused("trim", source, tmp_path / "out", "--last", "1ms", "--keep-state")
    assert "perf sched record" in refused("state", perf_file("x86_64-cpu-clock"), "--at", "+0")
