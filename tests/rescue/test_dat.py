"""`check` and `repair` on trace.dat."""

import gzip
import json
import lzma
import os
import random
import struct
import tracemalloc
from collections import Counter

import pytest

import tracekit
from tracekit.io.raw import COMPILED
from tracekit.io.source import open_source
from tracekit.tracedat.reader import reader_of

from support.command import refused, run
from support.corpus import corpus_file, corpus_names
from support.judges import TRACE_CMD, report, reported_events, trace_cmd
from support.needs import need_tool
from support.traces import TICK_FORMAT, TICK_ID, Ticks, options_of, pages_of, rows_of

PAGE = 4096
PER_PAGE = 35  # of the events of `ticks`
CPU_EVENTS = PER_PAGE * 24


def ticks(cpus=(0, 1, 2), events=CPU_EVENTS, **machine):
    builder = Ticks(cpus=3, **machine)
    noise = random.Random(1)
    for cpu in cpus:
        for time in range(1000 + cpu, 1000 + events * 100, 100):
            builder.ticks([time], cpu=cpu, tail=noise.randbytes(100))
    return builder


def events(path):
    return [row for row in rows_of(path) if isinstance(row[3], bytes)]


def marks(path):
    return [row[:3] for row in rows_of(path) if not isinstance(row[3], bytes)]


def layout(path):
    """The reader, which knows where everything lies."""
    source = open_source(path, None)
    reader = reader_of(source)
    reader.read()
    source.close()
    return reader


def start_of(path, cpu, table=0):
    return layout(path).tables[table].claims[cpu].offset


@pytest.fixture
def mend(tmp_path):
    """Repairs a changed copy of a file, and tests what must hold of any repair."""

    def mend(source, *changes, size=None, **options):
        data = bytearray(source.read_bytes()[:size])
        for at, new in changes:
            data[at : at + len(new)] = new
        mend.bad, mend.out = tmp_path / "bad.dat", tmp_path / "out.dat"
        mend.bad.write_bytes(data)
        found = tracekit.repair(mend.bad, mend.out, force=True, **options).report
        assert not found.ok
        assert options or tracekit.check(mend.bad) == found
        assert tracekit.check(mend.out).ok
        kept = events(mend.out)
        assert len(kept) == found.events
        assert not Counter(kept) - Counter(events(source))
        return found

    return mend


@pytest.fixture
def plain(tmp_path):
    return ticks(version=6).saved(tmp_path / "plain.dat")


@pytest.fixture
def theirs(plain, tmp_path):
    """As trace-cmd writes version 7: each table after its data, and no checksums."""

    def theirs(compression, source=plain):
        path = tmp_path / f"{compression}.dat"
        trace_cmd("convert", "-i", source, "-o", path, "--compression", compression)
        return path

    return theirs


@pytest.mark.parametrize("name", corpus_names(".dat"))
def test_intact_recordings_pass_and_repair_changes_nothing(name, tmp_path):
    found = tracekit.repair(corpus_file(name), tmp_path / "out").report
    assert found.ok
    assert not found.inferred
    assert tracekit.diff(corpus_file(name), tmp_path / "out") == []


def test_what_is_unusual_is_not_damage(tmp_path):
    builder = Ticks(cpus=2, compression="zstd").option(999, b"new").instance("big", page_size=16384)
    builder.ticks(range(5000, 9000)).ticks(range(1000, 4000))  # a clock that steps back
    builder.lost(5, 7, cpu=1).ticks([5], cpu=1).lost(9, cpu=1).ticks([3], instance="big")
    for time in range(10, 20):
        builder.record(time, struct.pack("<HBBi", 77, 0, 0, 1), instance="big")
    path = builder.saved(tmp_path / "odd.dat")
    assert pages_of(path)["", 1].endswith(bytes(PAGE))  # the writer's padding
    found = tracekit.check(path)
    assert (found.problems, found.events, found.marks) == ([], 7012, 2)
    assert found.facts == [
        "option 999 is of no kind that tracekit knows",
        "10 events have the id 77, whose format is missing",
    ]
    assert found.unchecked == ["the options and tables"]


STEPS_BACK = {
    "between the only two pages": (range(5000, 5100), range(1000, 1100)),
    "after the first page": (range(5000, 5010), range(1000, 3000)),
    "before the last page": (range(5000, 7000), range(1000, 1010)),
    "by less than a page": (range(1000, 9000, 10), range(8985, 20_000, 10)),
}


@pytest.mark.parametrize("where", STEPS_BACK)
def test_a_clock_that_steps_back_costs_no_event(where, tmp_path):
    before, after = STEPS_BACK[where]
    found = tracekit.check(Ticks(cpus=1).ticks(before).ticks(after).saved(tmp_path / "in"))
    assert (found.problems, found.events) == ([], len(before) + len(after))


def test_a_step_too_long_for_a_time_extension_costs_no_event(tmp_path):
    assert tracekit.check(Ticks(cpus=1).ticks([5, 5 + 2**59]).saved(tmp_path / "in")).ok


def test_a_first_page_that_is_seconds_late_is_damage(plain, mend):
    assert mend(plain, (start_of(plain, 1) + 4, b"\1")).events == 3 * CPU_EVENTS - PER_PAGE


def test_a_long_stretch_of_damage_is_not_held_in_memory(plain, tmp_path):
    part = tmp_path / "trace.dat.cpu0"
    part.write_bytes(pages_of(plain)["", 0])
    os.truncate(part, 48 << 20)
    tracemalloc.start()
    try:
        found = tracekit.repair(part, tmp_path / "out", metadata_from=plain, threads=1).report
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (found.events, len(found.problems)) == (CPU_EVENTS, 1)
    assert peak < 24 << 20


GARBLINGS = {
    "zeros": (0, bytes(PAGE), "zeros in place of a page"),
    "noise": (0, random.Random(2).randbytes(PAGE), "claims to hold"),
    "zeroed sector": (1024, bytes(512), "runs past the end"),
    "unknown id": (20, b"\x99\x09", "the id 2457, which no format has"),
    "late time": (4, b"\x01", "does not fit between"),
    "early time": (0, bytes([9, 0, 0]), "does not fit between"),
}


@pytest.mark.parametrize("how", GARBLINGS)
def test_a_garbled_page_costs_that_page_and_leaves_a_mark(how, plain, mend):
    at, new, cause = GARBLINGS[how]
    page = start_of(plain, 1) + 5 * PAGE
    found = mend(plain, (page + at, new))
    (problem,) = found.problems
    assert cause in problem.cause
    assert page <= problem.offset < page + PAGE
    before, after = (1001 + 100 * n for n in (5 * PER_PAGE - 1, 6 * PER_PAGE))
    assert problem[3:] == (PAGE, True, "", 1, before, after)
    assert found.events == 3 * CPU_EVENTS - PER_PAGE
    assert marks(mend.out) == [("", 1, after)]
    assert "CPU:1 [EVENTS DROPPED]" in report(mend.out)


@pytest.mark.parametrize("page", [0, 23])
def test_the_pages_at_a_cpus_ends_are_tested_too(page, plain, mend):
    for at, new in ((0, bytes(PAGE)), (7, b"\x7f")):
        found = mend(plain, (start_of(plain, 2) + page * PAGE + at, new))
        assert found.events == 3 * CPU_EVENTS - PER_PAGE
        assert len(marks(mend.out)) == 1


@pytest.mark.parametrize("fill", [b"\0", b"\xaa"])
def test_damage_that_begins_in_a_pages_last_record_costs_that_page(fill, mend, tmp_path):
    path = Ticks().ticks(range(1, 13), tail=b"x" * 1300).saved(tmp_path / "a.dat")
    assert mend(path, (start_of(path, 0) + 2 * PAGE - 1024, fill * 2048)).events == 6


def test_a_record_too_small_for_its_format_is_damage(tmp_path):
    path = Ticks().record(5, struct.pack("<HBBi", TICK_ID, 0, 0, 1)).saved(tmp_path / "a.dat")
    assert tracekit.check(path).problems[0].cause == "8 bytes are too few for tick"


def test_every_whole_record_before_a_cut_is_kept(plain, mend):
    size = start_of(plain, 1) + 2 * PAGE + 16 + 3 * 116
    for extra in (0, 1, 115):
        found = mend(plain, size=size + extra)
        assert found.events == CPU_EVENTS + 2 * PER_PAGE + 3
    assert [(p.cpu, p.end) for p in found.problems[1:]] == [(1, None), (2, None)]
    assert [cpu for _, cpu, _ in marks(mend.out)] == [1, 2]
    assert len(reported_events(mend.out)) == found.events


def test_a_cut_in_the_first_page_of_a_cpu_whose_table_is_lost(theirs, mend, tmp_path):
    path = theirs("none", ticks(events=PER_PAGE, version=6).saved(tmp_path / "short.dat"))
    assert mend(path, size=start_of(path, 1) + 16 + 2 * 116).events == PER_PAGE + 2


def cuts(path):
    """Around each structural boundary from the first data on, and at random bytes."""
    reader = layout(path)
    first = min(claim.offset for table in reader.tables for claim in table.claims.values())
    claims = [*reader.claims, *(c for table in reader.tables for c in table.claims.values())]
    edges = {edge + step for c in claims for edge in (c.offset, c.end) for step in (-1, 0, 5)}
    size = path.stat().st_size
    places = {*edges, *random.Random(3).sample(range(first, size), 8)}
    return sorted(at for at in places if first <= at < size)[:: 1 if COMPILED else 6]


@pytest.mark.parametrize("form", ["v6", "ours", "ours zstd", "none", "zstd"])
def test_a_file_cut_anywhere_keeps_more_the_later_the_cut(form, theirs, mend, tmp_path):
    builder = ticks(events=PER_PAGE * 12, version=6).instance("more")
    path = builder.ticks(range(2000, 2400), cpu=0, instance="more").saved(tmp_path / "v6.dat")
    if form.startswith("ours"):
        with tracekit.open(path) as trace:
            path = tmp_path / "ours.dat"
            trace.convert(7).compress(form[5:] or "none").save(path)
    elif form != "v6":
        path = theirs(form, path)
    counts = []
    for size in cuts(path):
        (tmp_path / "bad.dat").write_bytes(path.read_bytes()[:size])
        if tracekit.check(tmp_path / "bad.dat").ok:
            assert tracekit.diff(path, tmp_path / "bad.dat") == []  # only the labels are gone
            continue
        found = tracekit.repair(tmp_path / "bad.dat", tmp_path / "out.dat", force=True).report
        assert tracekit.check(tmp_path / "out.dat").ok
        kept = Counter(row[1:] for row in events(tmp_path / "out.dat"))
        assert not kept - Counter(row[1:] for row in events(path))
        assert found.form == tracekit.check(path).form
        counts.append(found.events)
    assert counts == sorted(counts)
    assert counts[-1] >= 3 * PER_PAGE * 12
    assert len(reported_events(tmp_path / "out.dat")) == counts[-1]


@pytest.mark.parametrize("name", ["offline-cpu.v7", "instances.v7", "instances.v7zstd"])
def test_statistics_name_the_cpus_and_instances_of_a_lost_table(name, mend):
    source = corpus_file(f"x86_64-{name}.dat")
    last = [table for table in layout(source).tables if table.claims][-1]
    found = mend(source, size=max(claim.end for claim in last.claims.values()) + 4)
    assert events(mend.out) == events(source)
    assert sum("are given to CPU" in note for note in found.inferred) == len(last.claims)


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_a_recorder_stopped_while_writing_its_buffer(compression, theirs, mend):
    path = theirs(compression)
    reader = layout(path)
    (table,) = reader.tables
    last_link = table.start - 16 - 8
    changes = [(last_link, bytes(8)), (table.start - 8, bytes(8))]
    found = mend(path, *changes, size=table.claims[2].offset)
    assert found.events == 2 * CPU_EVENTS
    with pytest.raises(tracekit.TruncatedError, match="not finished"):
        tracekit.open(mend.bad)


def test_a_lost_table_does_not_move_an_instance_to_an_empty_top_buffer(theirs, mend):
    source = theirs("zstd", corpus_file("x86_64-instance-only.v6.dat"))
    mend(source, size=start_of(source, 3))
    assert {row[:2] for row in events(mend.out)} == {("solo", 0), ("solo", 1), ("solo", 2)}


def test_a_v6_recorder_stopped_before_it_filled_in_a_row(plain, mend):
    found = mend(plain, (layout(plain).tables[0].start - 32, bytes(32)), size=start_of(plain, 2))
    assert "not finished" in found.problems[0].cause
    assert found.events == 2 * CPU_EVENTS


@pytest.mark.parametrize(
    "change", [(-32, b"\x01"), (-31, b"\x10"), (-28, b"\x40"), (-23, b"\x10"), (-22, b"\x02")]
)
def test_a_wrong_row_of_the_table_is_worked_out_again(change, plain, mend):
    mend(plain, (layout(plain).tables[0].start + change[0], change[1]))
    assert rows_of(mend.out) == rows_of(plain)


@pytest.mark.parametrize("landmark", [b"options  ", b"flyrecord", b"ID: 300"])
def test_v6_headers_are_read_past_damage(landmark, plain, mend):
    at = plain.read_bytes().index(landmark)
    mend(plain, (at - 24 * landmark.startswith(b"ID"), b"\xff" * 12))
    assert len(reported_events(mend.out)) == 3 * CPU_EVENTS


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_v7_options_that_are_zeroed(compression, theirs, mend, tmp_path):
    ours = ticks(compression=compression).instance("more", page_size=8192)
    ours.ticks(range(4000), instance="more")
    for path in (theirs(compression), ours.saved(tmp_path / "ours.dat")):
        at = layout(path).header.options
        mend(path, (at + 16, bytes(40)))
        assert events(mend.out) == events(path)


def test_later_tables_are_found_past_a_lost_section_header(mend):
    source = corpus_file("x86_64-instances.v7zstd.dat")
    reader = layout(source)
    at = reader.header.options
    found = mend(source, (at, bytes(reader.tables[0].start - at)))
    assert rows_of(mend.out) == rows_of(source)
    assert not found.inferred


@pytest.mark.parametrize("at", [0, 1, 3, 4, 5, 8, 9000])
def test_a_garbled_chunk_costs_that_chunk(at, theirs, mend):
    path = theirs("zstd")
    first = start_of(path, 1) + 4
    second = first + 8 + struct.unpack_from("<I", path.read_bytes(), first)[0]
    change = bytes(300) if at > 8 else bytes([path.read_bytes()[second + at] ^ 0x14])
    if at > 8:
        at = struct.unpack_from("<I", path.read_bytes(), second)[0] - 300
    found = mend(path, (second + at, change))
    assert [(p.offset, p.cpu) for p in found.problems] == [(second, 1)]
    assert found.events == 3 * CPU_EVENTS - 10 * PER_PAGE
    assert len(reported_events(mend.out)) == found.events
    assert "the events" in found.unchecked


@pytest.mark.parametrize("compression", ["zstd", "zlib", "lz4"])
def test_a_checksum_shows_one_flipped_bit(compression, mend, tmp_path):
    path = ticks(events=PER_PAGE * 80, compression=compression).saved(tmp_path / "a.dat")
    for at in (start_of(path, 1) + 50_000, start_of(path, 1) + 6):
        found = mend(path, (at, bytes([path.read_bytes()[at] ^ 1])))
        assert found.events == PER_PAGE * (3 * 80 - 32)


def test_a_wrong_count_of_chunks_costs_nothing(theirs, mend):
    path = theirs("zstd")
    for count in (b"\0", b"\x02", b"\x09"):
        assert "the count says" in mend(path, (start_of(path, 0), count)).problems[0].cause
        assert rows_of(mend.out) == rows_of(path)


def test_lost_formats_get_stand_ins_until_they_are_borrowed(mend, tmp_path):
    path = ticks().saved(tmp_path / "a.dat")
    change = (path.read_bytes().index(b"common_flags"), bytes(9))
    assert mend(path, change).events == 3 * CPU_EVENTS
    assert "id_300" in report(mend.out)[1]
    tracekit.repair(mend.out, tmp_path / "again.dat", metadata_from=path)
    assert tracekit.diff(path, tmp_path / "again.dat") == []
    assert "borrowed from" in mend(path, change, metadata_from=path).inferred[0]
    assert tracekit.diff(path, mend.out) == []


def test_a_lost_page_layout_must_be_borrowed(mend, tmp_path):
    path = ticks().saved(tmp_path / "a.dat")
    change = (path.read_bytes().index(b"commit"), b"?")
    with pytest.raises(tracekit.FormatError, match="--metadata-from"):
        mend(path, change)
    assert not mend.out.exists()
    assert not tracekit.check(mend.bad).ok
    assert mend(path, change, metadata_from=path).events == 3 * CPU_EVENTS


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress])
def test_a_cut_wrapper_gives_what_it_holds(pack, plain, tmp_path):
    packed = pack(plain.read_bytes())
    (tmp_path / "cut").write_bytes(packed[: len(packed) // 2])
    found = tracekit.repair(tmp_path / "cut", tmp_path / "out.dat").report
    assert "wrapper is truncated" in found.problems[0].cause
    assert CPU_EVENTS < found.events < 2 * CPU_EVENTS
    assert events(tmp_path / "out.dat") == events(plain)[: found.events]


def test_latency_text_is_kept_up_to_a_cut(tmp_path):
    path = Ticks().latency(b"line\n" * 100).saved(tmp_path / "a.dat")
    os.truncate(path, path.stat().st_size - 50)
    assert not tracekit.repair(path, path, force=True).report.ok
    assert tracekit.diff(path, Ticks().latency(b"line\n" * 90).build()) == []


@pytest.fixture
def crashed(tmp_path):
    """What a crashed recorder leaves, with half a record at the end of CPU 2."""
    whole = ticks(cpus=(0, 2)).instance("more").ticks([7, 8], cpu=1, instance="more")
    path = whole.saved(tmp_path / "whole.dat")
    (tmp_path / "trace.dat.cpu1").touch()
    for (name, cpu), pages in pages_of(path).items():
        stem = f"trace.dat.{name}".rstrip(".")
        (tmp_path / f"{stem}.cpu{cpu}").write_bytes(pages[:-100] if cpu == 2 else pages)
    return path


def test_the_files_of_a_crashed_recorder_are_joined(crashed, tmp_path):
    donor = Ticks(version=6).option(1, b"5000\0").saved(tmp_path / "good.dat")
    parts = sorted(tmp_path.glob("trace.dat.*"), reverse=True)
    run("repair", *parts, tmp_path / "a.dat", "--metadata-from", donor)
    saved, found = tracekit.repair(tmp_path / "trace.dat", tmp_path / "b.dat", metadata_from=donor)
    assert (tmp_path / "a.dat").read_bytes() == (tmp_path / "b.dat").read_bytes()
    assert saved.form == "trace.dat v6"
    assert [(p.file, p.cpu) for p in found.problems] == [(str(tmp_path / "trace.dat.cpu2"), 2)]
    whole = events(crashed)
    assert events(tmp_path / "a.dat") == whole[: 2 * CPU_EVENTS - 1] + whole[2 * CPU_EVENTS :]
    assert len(reported_events(tmp_path / "a.dat")) == found.events


def test_a_repair_can_be_written_in_another_form(crashed, tmp_path):
    out = tmp_path / "out"
    assert "v7 zstd" in run("repair", crashed, out, "--compression", "zstd").stderr
    assert report(out) == report(crashed)


def test_a_forgotten_output_does_not_cost_the_last_cpu(crashed, tmp_path):
    parts = sorted(tmp_path.glob("trace.dat.*"))
    before = parts[-1].read_bytes()
    error = refused("repair", *parts, "--metadata-from", crashed, "--force", status=2)
    assert "give the output after them" in error
    assert parts[-1].read_bytes() == before


def test_joining_needs_formats_that_fit(crashed, tmp_path):
    stem, out = tmp_path / "trace.dat", tmp_path / "out.dat"
    assert "--metadata-from" in refused("repair", stem, out, status=2)
    other = tracekit.TraceBuilder().format_text("demo", TICK_FORMAT.replace("300", "9"))
    other.build().save(tmp_path / "other.dat")
    assert "do not fit" in refused("repair", stem, out, "--metadata-from", tmp_path / "other.dat")
    odd = refused("repair", f"{stem}.cpu0", crashed, out, "--metadata-from", crashed, status=2)
    assert "named like" in odd
    assert not out.exists()


def test_the_head_from_trace_cmd_restore_opens_and_lends(crashed, tmp_path):
    need_tool(TRACE_CMD)
    mock = tmp_path / "tracing"
    files = {
        "events/header_page": "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
        "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
        "\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n",
        "events/header_event": "#\n",
        "events/demo/tick/format": TICK_FORMAT,
        "events/ftrace/tock/format": TICK_FORMAT.replace("300", "5"),
        "saved_cmdlines": "42 ticker\n",
    }
    for name, text in files.items():
        (mock / name).parent.mkdir(parents=True, exist_ok=True)
        (mock / name).write_text(text)
    head = tmp_path / "head.dat"
    # With symbols to copy, trace-cmd would try to lift the machine's kptr_restrict.
    trace_cmd("restore", "-c", "-t", mock, "-k", mock / "no-kallsyms", "-o", head)
    with tracekit.open(head) as trace:
        assert list(trace.events()) == []
        trace.convert(6).save(tmp_path / "v6.dat")
    # Before version 7, that file ended after the task names.
    v6 = (tmp_path / "v6.dat").read_bytes()
    (tmp_path / "v6.dat").write_bytes(v6[: v6.index(b"options  ") - 4])
    for donor in (head, tmp_path / "v6.dat"):
        assert tracekit.check(donor).ok
        out = tmp_path / "out.dat"
        tracekit.repair(tmp_path / "trace.dat", out, metadata_from=donor, force=True)
        assert "ticker-42" in report(out)[1]


def test_the_dead_instances_of_trace_cmds_split_are_skipped(tmp_path):
    trace_cmd("split", "-i", corpus_file("x86_64-instances.v6.dat"), "-o", tmp_path / "piece")
    (piece,) = tmp_path.glob("piece*")
    found = tracekit.check(piece)
    assert found.ok
    assert found.events == len(events(piece)) == len(reported_events(piece))


def test_output_does_not_depend_on_threads(tmp_path):
    builder = Ticks(compression="zstd")
    for time in range(6000):
        builder.record(time, struct.pack("<HBBi", 77, 0, 0, 1) + bytes(1500))
    path = builder.ticks([7000]).saved(tmp_path / "a.dat")
    for threads in (1, 4):
        tracekit.repair(path, tmp_path / f"{threads}.dat", threads=threads)
    assert (tmp_path / "1.dat").read_bytes() == (tmp_path / "4.dat").read_bytes()


def test_the_commands(plain, mend, tmp_path):
    assert b"no damage found: trace.dat v6, 2,520 events" in run("check", plain).stdout
    page = start_of(plain, 1) + PAGE
    mend(plain, (page, bytes(2 * PAGE)))
    listed = [
        f"offset {page}: zeros in place of a page",
        "  lost: events of CPU 1 after 0.000004401 and before 0.000011501 (8.2 kB)",
    ]
    assert run("check", mend.bad, status=1).stdout.decode().splitlines()[:2] == listed
    as_json = json.loads(run("check", "-", "--json", input=mend.bad.read_bytes(), status=1).stdout)
    assert (as_json["ok"], as_json["problems"][0]["cpu"]) == (False, 1)
    assert "already exists" in refused("repair", mend.bad, mend.out)
    piped = run("repair", mend.bad, "-")
    assert piped.stdout == mend.out.read_bytes()
    assert piped.stderr.splitlines()[:2] == listed
    assert "missing OUT" in refused("repair", mend.bad, status=2)
    (tmp_path / "text").write_text("not a trace")
    assert "not a trace.dat" in refused("check", tmp_path / "text")


def test_errors_point_to_repair_only_when_it_helps(plain, tmp_path):
    def advised(data):
        (tmp_path / "bad.dat").write_bytes(data)
        return "tracekit repair" in refused("info", tmp_path / "bad.dat")

    assert advised(plain.read_bytes()[:-PAGE])
    assert not advised(plain.read_bytes()[:300])
    assert not advised(b"not a trace")


def test_an_input_that_shrinks_is_an_error(plain, tmp_path):
    def shrink(*_):
        os.truncate(plain, start)

    start = start_of(plain, 1)
    with pytest.raises(tracekit.TruncatedError, match="shrank"):
        tracekit.repair(plain, tmp_path / "out.dat", progress=shrink)
    assert not (tmp_path / "out.dat").exists()


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_btf_survives_in_the_private_option_and_in_its_section(compression, mend, tmp_path):
    builder = ticks(compression=compression).option(23, b"types", section=True)
    path = builder.saved(tmp_path / "a.dat")
    assert tracekit.check(path).ok
    lose_options = [(layout(path).header.options, b"\xff")] * (compression == "zstd")
    mend(path, *lose_options, size=-9)
    assert b"types" in [option.data for option in options_of(mend.out)]
