import re
import struct

import pytest

import tracekit
from tracekit.perfdata.head import CONTEXT, CONTEXT_KERNEL, CONTEXT_USER
from tracekit.perfdata.layout import Record, Sample, record
from tracekit.perfdata.model import Run

from support.command import refused, run
from support.corpus import corpus_file
from support.judges import report
from support.perf import perf_file, recording, records, script

LINE = r"(?m)^ *(.*?)[- ] *(-?\d+) +\[(\d+)\] +(\d+\.\d{9}): +(?:\w+:)?(\w+): +(.*?) *$"


def parsed(lines):
    return re.findall(LINE, "\n".join(lines))


@pytest.mark.parametrize(
    ("stem", "events"),
    [
        ("x86_64-sched-record", "sched"),
        ("x86_64-pipe-tracepoints", "sched"),
        ("x86_64-overwrite", "sched"),
        ("s390x-callchain-tracepoints", "sched"),
        ("user-events-6.6", "*:*"),
        ("pipe-uprobe", "*"),
    ],
)
def test_trace_cmd_agrees_with_perf(stem, events, tmp_path):
    run("convert", perf_file(stem), tmp_path / "out.dat", "--event", events)
    run("convert", perf_file(stem), tmp_path / "plain", "--event", events)
    shown = parsed(script(tmp_path / "plain", "-G", "-F", "trace:comm,tid,cpu,time,event,trace"))
    found = [row for row in parsed(report(tmp_path / "out.dat", "-N")) if "_stack" not in row[4]]

    def facts(rows):
        return sorted((time, cpu, event, text) for _, _, cpu, time, event, text in rows)

    assert facts(found) == facts(shown) != []
    if "user-events" not in stem:  # its samples' tids are those of a namespace
        last = {tid: name for name, tid, *_ in shown if int(tid) > 0 and name[0] != ":"}
        assert {tid: name for name, tid, *_ in found if tid in last} == last


def test_chains_become_stack_events():
    with tracekit.open(perf_file("s390x-callchain-tracepoints")) as trace:
        samples = trace.filter("sched")
        expected = []
        for event in samples.events():
            expected.append((event.time, event.cpu, event.name, []))
            chain = event.fields["perf_callchain"]
            for address, following in zip(chain, [*chain[1:], CONTEXT], strict=True):
                if address < CONTEXT:
                    expected[-1][3].append(address)
                elif following < CONTEXT:
                    name = {CONTEXT_KERNEL: "kernel_stack", CONTEXT_USER: "user_stack"}[address]
                    expected.append((event.time, event.cpu, name, []))
        found = [
            (e.time, e.cpu, e.name, [ip for ip in e.fields.get("caller", ()) if ip])
            for e in samples.convert(to="trace.dat").events()
        ]
    assert sorted(found) == sorted(expected)
    assert "kernel_stack" in {name for _, _, name, _ in found}


def test_trace_cmd_prints_both_parts_of_a_chain(tmp_path):
    source = recording(perf_file("x86_64-sched-record"))
    kind, _, data = next(each for each in records(source.name) if each[0] == Record.SAMPLE)
    chain = [CONTEXT_KERNEL, 0xFFFFFFFF81000010, CONTEXT_USER, *range(0x400001, 0x40000B)]
    body = data[8:56] + struct.pack(f"<{len(chain) + 1}Q", len(chain), *chain) + data[56:]
    attrs = tuple(a._replace(sample_type=a.sample_type | Sample.CALLCHAIN) for a in source.attrs)
    held = source._replace(attrs=attrs).with_runs(
        lambda _: iter([Run(record("little", kind, body))])
    )
    converted = tracekit.Trace(held).convert(to="trace.dat")
    converted.save(tmp_path / "out.dat")
    stacks = [(e.name, list(e.fields["caller"])) for e in list(converted.events())[1:]]
    assert stacks == [("kernel_stack", chain[1:2]), ("user_stack", chain[3:])]
    kernel, user = "\n".join(report(tmp_path / "out.dat", "-l")).split("user_stack")
    assert "ffffffff81000010" in kernel
    assert "400008" in user


def test_losses_become_marks():
    with tracekit.open(perf_file("x86_64-lost")) as trace:
        converted = trace.filter("raw_syscalls").convert(to="trace.dat")
        assert converted.stats()["lost"]["events"] == trace.stats()["lost"]["events"] > 0


def test_other_samples_are_refused_with_the_flag_that_leaves_them_out(tmp_path):
    path, out = perf_file("x86_64-multi-event"), tmp_path / "out.dat"
    flag = re.search(r"(--event) (\S+)", refused("convert", path, out)).groups()
    assert not out.exists()
    assert "trace.dat v6" in run("convert", path, out, *flag, "--file-version", "6").stderr
    assert "no tracepoints" in refused("convert", perf_file("x86_64-pipe"), tmp_path / "o.dat")


@pytest.mark.parametrize("target", [["out", "--to", "perf.pipe"], ["perf.data"]])
def test_a_trace_dat_cannot_become_a_perf_data(target, tmp_path):
    source = corpus_file("arm32-thermal-v6.dat")
    assert "cannot become" in refused("convert", source, *target, cwd=tmp_path)


def test_a_chain_with_no_markers_is_parted_by_address():
    kernel, user = 0xFFFF_FFFF_8100_0000, 0x40_0000
    marked = [CONTEXT_KERNEL, kernel, CONTEXT_USER, user]
    held = tracekit.PerfBuilder().sample(5, "sched_switch", callchain=marked).build()._recording
    before, after = (struct.pack("<4Q", *each) for each in (marked, [kernel] * 2 + [user] * 2))
    bare = held.with_runs(
        lambda pool: (Run(r.data.replace(before, after)) for r in held.runs(pool))
    )
    _, *stacks = tracekit.Trace(bare).convert(to="trace.dat").events()
    found = [(event.name, list(event.fields["caller"][:2])) for event in stacks]
    assert found == [("kernel_stack", [kernel] * 2), ("user_stack", [user] * 2)]


def test_a_sample_that_came_too_late_keeps_its_time(tmp_path):
    builder = tracekit.PerfBuilder()
    for time in (3000, 5000, 7000, 1000, 9000):
        builder.sample(time, "sched_switch", {"next_pid": time}).round()
    builder.build().convert(to="trace.dat").save(tmp_path / "out.dat")
    times = [row[3] for row in parsed(report(tmp_path / "out.dat", "-N"))]
    assert sorted(times) == [f"0.00000{digit}000" for digit in "13579"]
