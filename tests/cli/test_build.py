import pytest

import tracekit

from support.command import refused, run
from support.needs import SAMPLES


def test_a_cut_goes_through_a_pipe_as_text(tmp_path):
    text = run("spec", SAMPLES / "tour.dat", "--event", "sched_switch", "--end", "+1ms").stdout
    done = run("build", "-", tmp_path / "t.dat", "--file-version", "6", input=text)
    assert "trace.dat v6" in done.stderr
    with tracekit.open(tmp_path / "t.dat") as trace:
        assert [event.name for event in trace.events()] == ["sched_switch", "kernel_stack"]


def test_the_workload_is_the_apis(tmp_path):
    run("build", "--workload", "sched", "--events", 500, "--cpus", 3, "--seed", 9, tmp_path / "a")
    tracekit.TraceBuilder(cpus=3).workload(events=500, seed=9).build().save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_the_suite(tmp_path):
    run("build", "--suite", tmp_path / "cases")
    assert (tmp_path / "cases" / "v7-zstd-big-32.json").exists()


def test_a_wrong_spec_leaves_no_output(tmp_path):
    (tmp_path / "s.toml").write_text('\n[[events]]\ntime = 1\nevent = "sched_swich"')
    assert refused("build", "s.toml", "t.dat", cwd=tmp_path) == (
        "tracekit: s.toml: line 2: [[events]] number 1: "
        "no event 'sched_swich'; did you mean sched_switch?"
    )
    assert [path.name for path in tmp_path.iterdir()] == ["s.toml"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("a b --events 5", "--events needs --workload"),
        ("--workload sched a b", "takes one path"),
        ("--workload sched --events -1 a", "events must be from 0"),
        ("--suite d --compression zstd", "no other path or form"),
        ("a", "missing OUT"),
    ],
)
def test_bad_usage(flags, message, tmp_path):
    assert message in refused("build", *flags.split(), status=2, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
