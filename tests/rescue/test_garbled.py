"""Damage to what only the real tools interpret: features, rare records, attrs and options."""

import struct
from pathlib import Path

import pytest

import tracekit
from tracekit.perfdata.layout import Feature, Record, record
from tracekit.perfdata.model import Run

from support.judges import report
from support.perf import ROUND, perf_file, records, script
from support.traces import recording

HUGE = b"\xff\xff\xff\x7f"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def garbled(source, at, new):
    data = bytearray(source.read_bytes())
    data[at : at + len(new)] = new
    with open("bad", "wb") as file:
        file.write(data)
    return "bad"


def mended(path):
    """The causes that a repair to `out` reports."""
    found = tracekit.repair(path, "out", force=True).report
    assert tracekit.check("out").ok
    return [problem.cause for problem in found.problems]


def features(path):
    with recording(path) as perf:
        return {bit: (block.place(0)[1], block.load()) for bit, block in perf.features.items()}


def first(path, kind):
    return path.read_bytes().index(next(data for each, _, data in records(path) if each == kind))


@pytest.mark.parametrize("stem", ["x86_64-zstd", "x86_64-pipe-zstd"])
@pytest.mark.parametrize(
    ("bit", "at"),
    [
        (Feature.CPU_TOPOLOGY, 0),
        (Feature.NUMA_TOPOLOGY, 28),
        (Feature.PMU_MAPPINGS, 8),
        (Feature.MEM_TOPOLOGY, 0),
        (Feature.MEM_TOPOLOGY, 40),
        (Feature.BPF_PROG_INFO, 0),
        (Feature.BPF_BTF, 0),
    ],
)
def test_a_garbled_feature_costs_only_itself(stem, bit, at):
    source = perf_file(stem)
    before = features(source)
    bad = garbled(source, before[bit][0] + at, HUGE)
    assert script(bad) is None
    (cause,) = mended(bad)
    assert cause.startswith(f"feature {bit.name}: ")
    assert features("out").keys() == before.keys() - {bit}
    assert script("out") == script(source)


@pytest.mark.parametrize(
    ("bit", "at", "new", "lost"),
    [
        (Feature.CACHE, 0, b"\2", {Feature.CACHE}),
        (Feature.GROUP_DESC, 76, b"\x09", {Feature.GROUP_DESC}),
        (Feature.NRCPUS, 0, b"\x40", {Feature.CPU_TOPOLOGY}),
        (Feature.NRCPUS, 0, HUGE, {Feature.NRCPUS, Feature.CPU_TOPOLOGY}),
    ],
)
def test_a_feature_that_contradicts_the_rest_is_left_out(bit, at, new, lost):
    source = perf_file("x86_64-group-leader")
    before = features(source)
    assert len(mended(garbled(source, before[bit][0] + at, new))) == len(lost)
    assert before.keys() - features("out").keys() == lost


@pytest.mark.parametrize(
    ("stem", "kind", "at", "new"),
    [
        ("x86_64-stat-record", Record.STAT, 8, HUGE),
        ("x86_64-stat-record", Record.STAT, 16, HUGE),
        ("x86_64-stat-record", Record.STAT, 20, b"\1"),
        ("x86_64-stat-record", Record.STAT_CONFIG, 8, HUGE),
        ("x86_64-zstd", Record.THREAD_MAP, 8, HUGE),
        ("x86_64-zstd", Record.CPU_MAP, 8, b"\7"),
        ("x86_64-zstd", Record.TIME_CONV, 0, bytes([Record.STAT_ROUND])),
        ("x86_64-zstd", Record.TIME_CONV, 0, bytes([Record.AUXTRACE_INFO])),
        ("x86_64-zstd", Record.ID_INDEX, 0, bytes([Record.ATTR])),
        ("x86_64-switch-namespaces", Record.NAMESPACES, 16, HUGE),
    ],
)
def test_a_record_with_impossible_contents_costs_only_itself(stem, kind, at, new):
    source = perf_file(stem)
    (cause,) = mended(garbled(source, first(source, kind) + at, new))
    assert cause.startswith("a record of type ")
    expected = [data for each, _, data in records(source) if each != Record.FINISHED_ROUND]
    expected.remove(next(data for each, _, data in records(source) if each == kind))
    assert [data for each, _, data in records("out") if each != Record.FINISHED_ROUND] == expected
    assert script("out") is not None


def test_counts_whose_map_is_lost_are_kept_with_a_note():
    source = perf_file("x86_64-stat-record")
    mended(garbled(source, first(source, Record.THREAD_MAP) + 8, HUGE))
    assert len(records("out")) == len(records(source)) - 1
    assert "perf cannot read the counts" in tracekit.check("out").facts[-1]


def test_unknown_features_and_records_are_facts():
    new = record("little", 90, bytes(8))
    with recording(perf_file("x86_64-cpu-clock")) as perf:
        later = perf.with_feature(40, b"new").with_runs(lambda p: iter([*perf.runs(p), Run(new)]))
        tracekit.Trace(later).save("later")
    assert not mended("later")
    assert [fact.split(" is ")[0] for fact in tracekit.check("later").facts] == [
        "feature 40",
        "record type 90",
    ]
    assert not tracekit.diff("later", "out")


def attr_at(source, index):
    step, start = struct.unpack_from("<QQ", source.read_bytes(), 16)
    return start + index * step


@pytest.mark.parametrize(("at", "new"), [(4, b"\x14"), (24, b"\7"), (42, b"\0")])
def test_a_garbled_attr_is_made_good(at, new):
    source = perf_file("x86_64-zstd")
    bad = garbled(source, attr_at(source, 1) + at, new)
    assert script(bad) is None
    assert len(mended(bad)) == 1
    assert script("out") == script(source)


def test_garbled_attrs_with_no_copy_are_one_error(tmp_path):
    source = tmp_path / "unnamed"
    with recording(perf_file("x86_64-zstd")) as perf:
        tracekit.Trace(perf.without_features(Feature.EVENT_DESC)).save(source)
    with pytest.raises(tracekit.FormatError, match="the attrs are garbled"):
        tracekit.repair(garbled(source, attr_at(source, 1) + 24, b"\7"), "out")
    assert not (tmp_path / "out").exists()


def test_a_garbled_line_of_a_format_gives_a_stand_in():
    source = perf_file("x86_64-pipe-tracepoints")
    at = source.read_bytes().index(b"field:char prev_comm")
    assert mended(garbled(source, at, b"fA")) == ["the event formats: some of the text is garbled"]
    assert len(script("out", "-F", "time")) == len(script(source, "-F", "time"))


@pytest.mark.parametrize(("name", "data"), [("hook", b"demo:tick,n\0"), ("cpustat", b"")])
def test_an_option_that_crashes_trace_cmd_is_left_out(name, data):
    builder = tracekit.TraceBuilder().format("demo:tick", {"n": "int"})
    builder.event(1, "demo:tick", {"n": 1}).build().save("good")
    builder.option(name, data).build().save("bad")
    assert mended("bad") == [f"a {name.upper()} option is garbled"]
    assert report("out") == report("good")


def test_a_cut_in_the_metadata_of_version_6_is_one_problem(tmp_path):
    builder = tracekit.TraceBuilder().format("demo:tick", {"n": "int"}).symbol(0x1000, "a_symbol")
    trace = builder.event(1, "demo:tick", {"n": 1}).build()._recording
    tracekit.Trace(trace._replace(version=6, compression="none")).save("whole")
    data = (tmp_path / "whole").read_bytes()
    for end in range(data.index(b"a_symbol"), data.index(b"flyrecord") + 12):
        (tmp_path / "cut").write_bytes(data[:end])
        causes = [problem.cause for problem in tracekit.check("cut").problems]
        assert len(causes) <= 1, end
        assert all("truncated" in cause for cause in causes), end


def test_attrs_that_follow_other_records_in_a_pipe_are_not_damage(tmp_path):
    source = perf_file("x86_64-pipe-tracepoints")
    data = source.read_bytes()
    second = 16 + int.from_bytes(data[22:24], "little")
    (tmp_path / "late").write_bytes(data[:second] + ROUND + data[second:])
    assert not mended("late")
    assert script("out") == script("late") != []


def test_a_topology_is_not_borrowed_for_another_count_of_cpus():
    source = perf_file("x86_64-zstd")
    places = features(source)
    garbled(source, places[Feature.CPU_TOPOLOGY][0], HUGE)
    bad = garbled(Path("bad"), places[Feature.NRCPUS][0], b"\x40")
    tracekit.repair(bad, "out", metadata_from=source)
    assert tracekit.check("out").ok
    assert script("out") == script(source)
