"""`check`, `repair` and `diff` on perf.data."""

import random
import struct
from collections import Counter
from itertools import pairwise

import pytest

import tracekit
from tracekit.io.codecs import Zstd
from tracekit.io.pool import Pool
from tracekit.io.raw import COMPILED
from tracekit.perfdata.batches import tables
from tracekit.perfdata.layout import Record
from tracekit.perfdata.walk import sample_offsets

from support.command import refused
from support.corpus import corpus_file
from support.perf import KILLED, perf_files, threads_directory
from support.perf import script as perf_script
from support.traces import Ticks, recording


def samples(path):
    """Each sample's offset (of use in a plain file) and bytes."""
    with recording(path) as perf:
        return [
            (table.run.offset + table.at[row], table.record(row))
            for table in tables(perf, Pool(1))
            for row in range(table.rows)
            if table.type[row] == Record.SAMPLE
        ]


def script(path, fields="tid,time"):
    return perf_script(path, "-G", "-F", fields)


def data_section(path):
    start, size = struct.unpack_from("<QQ", path.read_bytes(), 40)
    return start, start + size


@pytest.fixture
def mend(tmp_path):
    """Repairs a changed copy of a file, and tests what must hold of any repair."""

    def mend(source, *changes, size=None, judged=True, **options):
        data = bytearray(source.read_bytes()[:size])
        for at, new in changes:
            data[at : at + len(new)] = new
        mend.bad, mend.out = tmp_path / "bad.data", tmp_path / "out.data"
        mend.bad.write_bytes(data)
        found = tracekit.repair(mend.bad, mend.out, force=True, **options).report
        assert not found.ok
        assert tracekit.check(mend.out).ok
        kept = Counter(data for _, data in samples(mend.out))
        assert kept.total() == found.events
        assert not kept - Counter(data for _, data in samples(source))
        assert not judged or len(script(mend.out)) == found.events
        return found

    return mend


@pytest.fixture
def plain():
    return corpus_file("x86_64-cpu-clock.perf.data")


@pytest.mark.parametrize("name", perf_files(small=True))
def test_intact_recordings_pass_and_are_equal_in_every_form(name, tmp_path):
    source = corpus_file(name)
    found = tracekit.repair(source, tmp_path / "out").report
    assert found.ok
    assert not found.inferred
    assert tracekit.diff(source, tmp_path / "out") == []
    with tracekit.open(source) as trace:
        assert tracekit.diff(trace, trace.convert(to="perf.pipe")) == []


def test_a_killed_recording_gives_its_samples(tmp_path):
    source = corpus_file(KILLED)
    assert "tracekit repair" in refused("info", source)
    found = tracekit.repair(source, tmp_path / "out").report
    assert "was killed" in found.problems[0].cause
    assert found.events == len(script(tmp_path / "out")) == 1066


def test_a_killed_compressed_recording(mend):
    source = corpus_file("x86_64-zstd.perf.data")
    found = mend(source, (48, bytes(8)), size=data_section(source)[1])
    assert (found.form, found.events) == ("perf.data zstd", len(samples(source)))


def test_a_killed_directory(tmp_path):
    folder = threads_directory(tmp_path)
    whole = len(samples(folder))
    head = bytearray((folder / "data").read_bytes()[: data_section(folder / "data")[1]])
    head[48:56] = bytes(8)
    (folder / "data").write_bytes(head)
    assert tracekit.repair(folder, tmp_path / "out").report.events == whole
    assert len(script(tmp_path / "out")) == whole


def test_every_whole_record_before_a_cut_is_kept(plain, mend):
    at, data = samples(plain)[1000]
    for extra in (0, 3, 8, len(data) - 1):
        assert mend(plain, size=at + extra).events == 1000


@pytest.mark.parametrize("name", ["x86_64-zstd", "x86_64-pipe", "x86_64-pipe-zstd", "compressed2"])
def test_cuts_in_every_form(name, mend):
    source = corpus_file(f"{name}.perf.data")
    size = source.stat().st_size
    places = sorted(random.Random(1).sample(range(size // 4, size), 6 if COMPILED else 2))
    counts = [mend(source, size=at | 1, judged=at == places[-1]).events for at in places]
    assert counts == sorted(counts)
    assert counts[-1]


@pytest.mark.parametrize("noise", [bytes(4000), random.Random(1).randbytes(4000)])
def test_records_are_found_again_after_damage(noise, plain, mend):
    whole = samples(plain)
    at = whole[1000][0] + 12
    found = mend(plain, (at, noise))
    hit = [start for start, data in whole if at - len(data) < start < at + len(noise)]
    assert len(whole) - found.events == len(hit)
    (problem,) = found.problems
    assert None not in (problem.start, problem.end)
    with tracekit.open(mend.out) as trace:
        assert [gap.events for gap in trace.events(gaps=True) if type(gap) is tracekit.Gap] == [
            None
        ]


@pytest.mark.parametrize("kind", [Record.SWITCH, Record.COMPRESSED])
def test_bytes_that_look_like_a_long_record_hide_no_true_ones(kind, plain, mend):
    found = samples(plain)
    at, far = found[500][0], found[600][0]
    false_header = struct.pack("<IHH", kind, 0, far - at - 16)
    assert mend(plain, (at, bytes(16) + false_header)).events == len(found) - 2


def test_our_frames_stand_alone_and_perfs_do_not(plain, mend, tmp_path):
    with tracekit.open(plain) as trace:
        trace.compress("zstd").save(tmp_path / "ours.data")
    first_frame = (tmp_path / "ours.data").read_bytes().index(Zstd.magic)
    found = mend(tmp_path / "ours.data", (first_frame + 100, bytes(4)))
    assert found.problems[0].end
    assert found.unchecked == ["the header and features"]
    theirs = corpus_file("x86_64-zstd-small-mmap.perf.data")
    start, end = data_section(theirs)
    found = mend(theirs, ((start + end) // 2, bytes(9000)))
    assert [bool(problem.end) for problem in found.problems] == [False]
    assert "the records" in found.unchecked


def test_a_wrong_size_of_the_data_costs_nothing(plain, mend):
    for size in (0, 4000, 1 << 40):
        mend(plain, (48, struct.pack("<Q", size)))
        assert tracekit.diff(plain, mend.out) == []


@pytest.mark.parametrize("noise", [bytes(300), random.Random(1).randbytes(300)])
def test_formats_are_found_without_the_feature_table(noise, mend):
    source = corpus_file("user-events-6.6.perf.data")
    found = mend(source, (data_section(source)[1], noise))
    assert found.events == len(samples(source))
    assert not [d for d in tracekit.diff(source, mend.out, limit=999) if "format" in d.what]


@pytest.mark.parametrize("name", ["x86_64-zstd-small-mmap", "s390x-callchain-tracepoints"])
def test_lost_formats_get_stand_ins_or_are_borrowed(name, mend, tmp_path):
    source = corpus_file(f"{name}.perf.data")
    size = source.stat().st_size // 2
    assert "stand-ins" in mend(source, size=size).inferred[0]
    tracekit.repair(mend.out, tmp_path / "again.data", metadata_from=source)
    mend(source, size=size, metadata_from=source)
    shown, again, whole = (
        {" ".join(line.split()) for line in script(path, "time,event,trace") if "pid=" in line}
        for path in (mend.out, tmp_path / "again.data", source)
    )
    assert set() < shown == again <= whole
    with pytest.raises(tracekit.UnsupportedError, match=r"no format for tracepoint|byte order"):
        mend(source, size=size, metadata_from=Ticks().saved(tmp_path / "other.dat"))


def test_diff_shows_changed_and_missing_samples(plain, tmp_path):
    at, _ = samples(plain)[500]
    data = bytearray(plain.read_bytes())
    data[at + 8 : at + 16] = struct.pack("<Q", 1234)
    (tmp_path / "changed.data").write_bytes(data)
    (found,) = tracekit.diff(plain, tmp_path / "changed.data")
    assert "perf_ip=1234" in found.b
    assert "perf_ip=1234" not in found.a
    with tracekit.open(plain) as trace:
        fewer = tracekit.diff(trace, trace.trim(start="+20ms"), events_only=True)
        assert {(d.a[:14], d.b) for d in fewer} == {("perf:cpu-clock", None)}
        with pytest.raises(tracekit.UnsupportedError, match="cannot be compared"):
            tracekit.diff(trace, Ticks().build())


def test_what_strip_drops_is_metadata_to_diff():
    with tracekit.open(corpus_file("x86_64-zstd.perf.data")) as trace:
        stripped = trace.strip()
        assert tracekit.diff(trace, stripped, events_only=True) == []
        assert any(found.a.startswith("FORK") for found in tracekit.diff(trace, stripped))


def test_diff_sees_into_a_hardware_trace(tmp_path):
    source = corpus_file("intel-pt-4.14.perf.data")
    with recording(source) as perf:
        run = next(run for run in perf.runs(Pool(1)) if run.payload)
    data = bytearray(source.read_bytes())
    data[run.offset + run.size + 9] ^= 1
    (tmp_path / "changed.data").write_bytes(data)
    (found,) = tracekit.diff(source, tmp_path / "changed.data", events_only=True)
    assert found.a.startswith("AUXTRACE")


def test_a_bad_sample_with_a_good_header_spares_its_neighbours(mend):
    source = corpus_file("x86_64-callchain.perf.data")
    whole = samples(source)
    pairs = [b for a, b in pairwise(whole) if a[0] + len(a[1]) == b[0]][10:400:13]
    with recording(source) as perf:
        chain_length = sample_offsets(perf.attrs[0])[0]
    found = mend(source, *((at + chain_length, b"\xff") for at, _ in pairs))
    assert found.events == len(whole) - len(pairs)
