import os
import struct
from contextlib import suppress
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracekit
from tracekit.errors import FormatError, TraceError, TruncatedError
from tracekit.perfdata.layout import Record, Sample, record
from tracekit.perfdata.reader import KilledError

from support.command import refused
from support.perf import TIMED, perf_file, sample, toy


def failure(data, tmp_path):
    (tmp_path / "in").write_bytes(data)
    with pytest.raises(FormatError) as caught, tracekit.open(tmp_path / "in") as trace:
        trace.convert().save(tmp_path / "out")
    assert os.listdir(tmp_path) == ["in"]
    return caught.value


def first_record(data, wanted):
    (at,) = struct.unpack_from("<Q", data, 40)
    while (head := struct.unpack_from("<IHH", data, at))[0] != wanted:
        at += head[2]
    return at


def test_a_killed_recording_is_named(tmp_path):
    assert isinstance(failure(perf_file("x86_64-killed").read_bytes(), tmp_path), KilledError)
    assert "killed" in refused("events", perf_file("x86_64-killed"))


@pytest.mark.parametrize("size", [0, 7, 0xFFFF])
def test_an_impossible_record_size_is_placed(size, tmp_path):
    data = bytearray(perf_file("x86_64-clock-monotonic").read_bytes())
    at = first_record(data, Record.SAMPLE)
    struct.pack_into("<H", data, at + 6, size)
    assert failure(data, tmp_path).offset == at


@pytest.mark.parametrize("field", [24, 40, 48])
def test_a_section_outside_the_file_is_refused(field, tmp_path):
    data = bytearray(perf_file("x86_64-clock-monotonic").read_bytes())
    struct.pack_into("<Q", data, field, 1 << 60)
    assert isinstance(failure(data, tmp_path), TruncatedError)


@pytest.mark.parametrize("stem", ["x86_64-clock-monotonic", "x86_64-pipe", "pipe-intel-pt-4.14"])
@pytest.mark.parametrize("share", [0.0002, 0.01, 0.5, 0.9999])
def test_a_cut_file_is_named_as_truncated(stem, share, tmp_path):
    data = perf_file(stem).read_bytes()
    assert isinstance(failure(data[: int(len(data) * share) | 1], tmp_path), TruncatedError)


def test_a_broken_zstd_stream_is_placed(tmp_path):
    data = bytearray(perf_file("x86_64-zstd").read_bytes())
    at = first_record(data, Record.COMPRESSED)
    data[at + 8] ^= 1
    error = failure(data, tmp_path)
    assert (error.offset, "zstd" in error.cause) == (at, True)


def test_our_own_frames_catch_a_flipped_bit(tmp_path):
    with tracekit.open(perf_file("x86_64-cpu-clock")) as trace:
        trace.compress().save(tmp_path / "in")
    data = bytearray((tmp_path / "in").read_bytes())
    at = first_record(data, Record.COMPRESSED)
    data[at + 100] ^= 1
    assert failure(data, tmp_path).offset == at


def test_compressed_data_that_ends_inside_a_record_is_refused(tmp_path):
    import zstandard

    packed = record("little", Record.COMPRESSED, zstandard.compress(sample(1)[:-3]))
    tracekit.Trace(toy([[packed]])).save(tmp_path / "in")
    assert isinstance(failure((tmp_path / "in").read_bytes(), tmp_path), TruncatedError)


@pytest.mark.parametrize("words", [(), (2, 7), (2**61, 7)])
def test_a_chain_that_overruns_its_sample_is_refused(words):
    trace = tracekit.Trace(toy([[sample(1, 1, *words)]], TIMED | Sample.CALLCHAIN))
    with pytest.raises(FormatError, match="too short for its CALLCHAIN"):
        list(trace.events())


@pytest.mark.parametrize("stem", ["group-4.14", "pipe-uprobe", "compressed2", "simpleperf-etm"])
@given(st.lists(st.tuples(st.integers(0, 20_000), st.integers(0, 255)), min_size=1, max_size=30))
def test_mutations_give_a_result_or_a_clear_error(stem, tmp_path, changes):
    data = bytearray(perf_file(stem).read_bytes())
    for at, value in changes:
        data[at % len(data)] = value
    (tmp_path / "in").write_bytes(data)
    jobs = [
        lambda trace: trace.info(),
        lambda trace: trace.write_events(BytesIO()),
        lambda trace: trace.trim("+1us", aux="drop").save(tmp_path / "out", force=True),
        lambda trace: trace.filter(comms="*e*", aux="keep").save(tmp_path / "out", force=True),
        lambda trace: trace.convert(to="perf.pipe").save(tmp_path / "out", force=True),
        lambda trace: trace.convert(to="trace.dat"),
    ]
    for job in jobs:
        with suppress(TraceError), tracekit.open(tmp_path / "in") as trace:
            job(trace)
    assert set(os.listdir(tmp_path)) <= {"in", "out"}
