"""Dropping parts of a perf.data, judged by perf."""

import pytest

import tracekit
from tracekit import PerfBuilder
from tracekit.ftrace.layout import Part
from tracekit.perfdata.catalog import tracing_data
from tracekit.perfdata.layout import Feature, Sample

from support.command import refused, run
from support.perf import listed, perf, perf_file, recording, records, script


def dropped(stem, folder, parts):
    with tracekit.open(perf_file(stem)) as trace:
        trace.drop(parts).save(folder / "out")
    return folder / "out"


def test_tasks_with_no_sample_leave_no_trace(tmp_path):
    builder = PerfBuilder().task(1, "parent").map(1, "/bin/parent", 0, 99, build_id="01")
    builder.task(2, "bystander").map(2, "/bin/bystander", 0, 99, build_id="02")
    builder.fork(5, 3, 1).sample(10, pid=3, ip=8).build().strip().save(tmp_path / "out")
    assert b"bystander" not in (tmp_path / "out").read_bytes()
    assert script(tmp_path / "out", "-F", "comm,ip,dso")[0].split() == [
        "parent",
        "8",
        "(/bin/parent)",
    ]
    assert perf("buildid-list", "-f", "-i", tmp_path / "out").split() == ["01", "/bin/parent"]


def test_unused_names_and_strings_leave_the_tracing_data():
    builder = PerfBuilder().task(1, "used").task(2, "unused").format("demo:a", {"at": "u64"})
    builder.printk(0x1000, "said").printk(0x2000, "unsaid")
    tracing = tracing_data(
        builder.sample(5, "demo:a", {"at": 0x1000}, pid=1).build().strip()._recording
    )
    assert tracing.read(Part.CMDLINES) == b"1 used\n"
    assert tracing.read(Part.PRINTK) == b'0x1000 : "said"\n'


def test_timehist_keeps_the_names_of_tasks_that_are_only_woken(tmp_path):
    with tracekit.open(perf_file("x86_64-sched-record")) as trace:
        cut = trace.trim("+300ms", duration="20ms")
        cut.save(tmp_path / "cut")
        cut.strip().save(tmp_path / "out")
    before, after = (perf("sched", "timehist", "-fw", "-i", tmp_path / n) for n in ("cut", "out"))
    assert "awakened" in before
    assert after == before


@pytest.mark.parametrize("parts", ["stacks", "registers", "user-stacks,user-regs"])
@pytest.mark.parametrize("stem", ["dwarf-stacks", "zstd-dwarf-fork", "x86_64-many-sample-fields"])
def test_stacks_and_registers_go_and_the_samples_stay(stem, parts, tmp_path):
    out = dropped(stem, tmp_path, parts)
    flags = "-G", "-F", "comm,tid,time,event,period,ip"
    assert script(out, *flags) == script(perf_file(stem), *flags)
    gone = Sample.STACK_USER * ("stacks" in parts)
    gone |= (Sample.REGS_USER | Sample.REGS_INTR) * ("reg" in parts)
    before, after = (recording(path).attrs[0].sample_type for path in (perf_file(stem), out))
    assert after == before & ~gone
    sizes = [sum(len(data) for *_, data in records(path)) for path in (out, perf_file(stem))]
    assert (sizes[0] < sizes[1]) == bool(before & gone)


def test_the_fields_after_a_stack_survive_it(tmp_path):
    extra = {
        "regs_user": [0],
        "stack_user": b"\x08" + bytes(7) + b"password" + bytes(8),
        "weight": 9,
    }
    PerfBuilder().sample(1, extra=extra).build().drop("stacks").save(tmp_path / "out")
    assert b"password" not in (tmp_path / "out").read_bytes()
    assert script(tmp_path / "out", "-F", "weight")[0].split() == ["9"]


@pytest.mark.parametrize("stem", ["x86_64-cpu-clock", "x86_64-pipe", "s390x-callchain-tracepoints"])
def test_the_host_and_command_line_are_not_found(stem, tmp_path):
    source, out = perf_file(stem), tmp_path / "out"
    run("convert", source, out, "--drop", "hostname,command-line")
    words = b"sample\0", b"record\0"
    assert all(word in source.read_bytes() for word in words)
    assert not any(word in out.read_bytes() for word in words)
    assert script(out) == script(source)


def test_a_record_type_that_stops_perf_can_go(tmp_path):
    trace = PerfBuilder().sample(1).record(99, bytes(8)).feature(40, b"new").sample(2).build()
    trace.save(tmp_path / "in")
    assert script(tmp_path / "in") is None
    run("strip", tmp_path / "in", tmp_path / "out", "--drop", "record:99,feature:40")
    assert [row[3] for row in listed(tmp_path / "out")] == [1, 2]
    assert recording(tmp_path / "in").features.keys() - recording(
        tmp_path / "out"
    ).features.keys() == {40}


def test_a_hardware_trace_goes_with_its_records(tmp_path):
    out = dropped("intel-pt-4.14", tmp_path, "record:71")
    assert out.stat().st_size < perf_file("intel-pt-4.14").stat().st_size / 4
    assert Feature.AUXTRACE not in recording(out).features


@pytest.mark.parametrize(
    ("part", "cause"),
    [("kallsyms", "the parts of a perf.data are"), ("record:81", "--compression none")],
)
def test_a_part_that_cannot_go_is_refused(part, cause, tmp_path):
    source = perf_file("x86_64-zstd")
    assert cause in refused("strip", source, tmp_path / "out", "--drop", part, status=2)
