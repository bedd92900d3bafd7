"""Each fault that the fuzzer has found, with the outcome that is right."""

import struct

import pytest
import zstandard

import tracekit
from tracekit.io.codecs import CODECS, CodecError
from tracekit.perfdata.layout import TRACEPOINT, Record, Sample, record
from tracekit.state import index
from tracekit.tracedat.layout import Id

from support.corpus import corpus_file
from support.judges import report
from support.perf import TIMED, sample, script, toy


def ticks(**machine):
    builder = tracekit.TraceBuilder(**machine).format("demo:tick", {"n": "u32"})
    return builder.event(1000, "tick", {"n": 1}, pid=7).event(2000, "tick", {"n": 2}, pid=7)


def repaired(folder, old, new, builder=None):
    """The report on a file with one change, and the repaired file, which must be sound."""
    path, out = folder / "in.dat", folder / "out.dat"
    (builder or ticks()).build().save(path)
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    found = tracekit.repair(path, out).report
    assert tracekit.check(out).ok
    return found, out


@pytest.mark.parametrize("name", CODECS)
@pytest.mark.parametrize("change", [-4, -1, 1, 4])
def test_a_chunk_must_end_where_its_frame_does(name, change):
    """trace-cmd refuses such a chunk, so one that passed would be moved into a repaired file."""
    codec, plain = CODECS[name](), b"pages" * 100
    frame = codec.compress(plain)
    with pytest.raises(CodecError):
        codec.decompress((frame + codec.magic * 4)[: len(frame) + change], len(plain))


def test_a_zstd_chunk_may_hold_several_frames_or_omit_its_size():
    unsized = zstandard.ZstdCompressor(write_content_size=False).compress
    codec = CODECS["zstd"]()
    assert codec.decompress(unsized(b"one"), 3) == b"one"
    assert codec.decompress(unsized(b"one") + codec.compress(b"two"), 6) == b"onetwo"
    with pytest.raises(CodecError, match="gives more"):
        codec.decompress(unsized(bytes(1 << 20)), 3)


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"timestamp;\toffset", b"timestamp;\toffsft"), (b"data;\toffset:16", b"data;\toffset:96")],
)
def test_a_garbled_header_page_is_written_anew(tmp_path, old, new):
    found, out = repaired(tmp_path, old, new)
    assert [p.cause for p in found.problems] == ["the headers: some of the text is garbled"]
    assert not tracekit.diff(out, ticks().build())
    assert sum("tick:" in line for line in report(out)) == 2


def test_a_format_that_moves_a_common_field_is_replaced(tmp_path):
    old, new = (
        b"common_type;\toffset:0;\tsize:2;\tsigned:0;",
        b"common_type;\toffset:9999999999;\tsize:2;\t",
    )
    found, out = repaired(tmp_path, old, new)
    assert (len(found.problems), found.events) == (1, 2)
    assert sum("id_" in line for line in report(out)) == 2


def test_repair_can_read_the_private_option_that_it_writes(tmp_path):
    """A CPU count of the wrong size has to be carried there."""
    _, out = repaired(
        tmp_path,
        struct.pack("<HI", 999, 8),
        struct.pack("<HI", Id.CPUCOUNT, 8),
        ticks().option(999, bytes(8)),
    )
    assert "option:8" in tracekit.repair(out, tmp_path / "again.dat").saved.notes[0]


def test_an_index_that_points_inside_a_page_gives_the_same_state(tmp_path, monkeypatch):
    path = tmp_path / "in.dat"
    tracekit.TraceBuilder(cpus=2).workload(events=600, seed=1).build().save(path)
    with tracekit.open(path) as trace:
        time = list(trace.events())[500].time
        expected = trace.state_at(time)
        trace.index(every_events=200)
    read = index.read_checkpoint

    def shifted(*args):
        start = read(*args)
        moved = [p._replace(place=(*p.place[:2], p.place[2] + 1)) for p in start.positions]
        return start._replace(positions=moved)

    monkeypatch.setattr(index, "read_checkpoint", shifted)
    with tracekit.open(path) as trace:
        assert trace.state_at(time) == expected


@pytest.mark.parametrize("kind", [Record.ID_INDEX, Record.EVENT_UPDATE, Record.COMM])
def test_a_record_that_names_a_strange_id_is_left_out(tmp_path, kind):
    """perf would stop there, and show no sample after it."""
    path, out = tmp_path / "in.data", tmp_path / "out.data"
    bodies = {
        Record.ID_INDEX: struct.pack("<5Q", 1, 99, 0, 0, 0),
        Record.EVENT_UPDATE: struct.pack("<2Q8s", 2, 99, b"name"),
        Record.COMM: struct.pack("<ii8siiQQ", 1, 1, b"name", 1, 1, 15, 99),
    }
    records = [sample(10, 1, 5), record("little", kind, bodies[kind]), sample(20, 1, 6)]
    tracekit.Trace(toy([records], TIMED | Sample.ID, ids=((5,), (6,)))).save(path)
    assert script(path, "-F", "tid,time") is None
    (problem,) = tracekit.repair(path, out).report.problems
    assert problem.cause == f"a record of type {kind.name} names an id of none of the events"
    assert tracekit.check(out).ok
    assert len(script(out, "-F", "tid,time")) == 2


def test_a_pipe_whose_opening_ends_early_keeps_its_own_formats(tmp_path):
    """Stand-ins came first and the true formats later, and perf refuses a second set."""
    whole, path, out = (
        corpus_file("x86_64-pipe-tracepoints.perf.data"),
        tmp_path / "in",
        tmp_path / "out",
    )
    data = bytearray(whole.read_bytes())
    at = data.index(struct.pack("<IH", Record.FEATURE, 0))
    data[at + 19] = 0x7F  # the length of the first feature's text
    data[at + int.from_bytes(data[at + 6 : at + 8], "little")] = 0  # the type of the next record
    path.write_bytes(data)
    assert not tracekit.repair(path, out).report.ok
    assert out.read_bytes().count(b"header_page") == 1
    lines = script(out, "-F", "tid,time,trace")
    assert lines
    assert lines == script(whole, "-F", "tid,time,trace")


def test_a_page_whose_times_wrap_is_damage(tmp_path):
    """Repacking it made two pages that contradicted each other."""
    builder = ticks(cpus=2).event(3000, "tick", {"n": 3}, cpu=1)
    found, out = repaired(tmp_path, struct.pack("<Q", 1000), struct.pack("<q", -12), builder)
    assert [p.cause for p in found.problems] == ["a page's times run past the end of the clock"]
    with tracekit.open(out) as trace:
        assert [event.time for event in trace.events()] == [3000]


def test_a_tracepoint_with_an_impossible_id_gets_no_stand_in(tmp_path):
    path, out = tmp_path / "in", tmp_path / "out"
    data = bytearray(corpus_file("x86_64-sched-record.perf.data").read_bytes()[:-1])
    (attrs,) = struct.unpack_from("<Q", data, 24)
    assert struct.unpack_from("<I", data, attrs) == (TRACEPOINT,)
    struct.pack_into("<q", data, attrs + 8, -14)
    path.write_bytes(data)
    tracekit.repair(path, out)
    assert tracekit.check(out).ok


@pytest.mark.parametrize("new", [b"ID: 999x", b"ID: 99999\n"], ids=["garbled", "too-large"])
def test_a_format_with_no_usable_id_takes_no_events_in_a_merge(new, tmp_path):
    def declared():
        return tracekit.TraceBuilder(version=6).format("demo:tick", {"n": "u32"}, id=999)

    declared().build().save(tmp_path / "odd")
    data = (tmp_path / "odd").read_bytes()
    size = data.index(b"name: tick") - 8
    length = int.from_bytes(data[size : size + 8], "little") + len(new) - 8
    data = data[:size] + length.to_bytes(8, "little") + data[size + 8 :]
    (tmp_path / "odd").write_bytes(data.replace(b"ID: 999\n", new))
    sound = declared().event(5, "tick", {"n": 1}).build()
    merged = tracekit.merge([tracekit.open(tmp_path / "odd"), sound])
    assert [(event.name, event.fields) for event in merged.events()] == [("tick", {"n": 1})]
