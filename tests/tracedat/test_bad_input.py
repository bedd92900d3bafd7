import lzma
import os
import struct

import pytest

import tracekit
from tracekit import FormatError, LimitError, TruncatedError

from support.command import refused
from support.corpus import corpus_file
from support.traces import Ticks, recording


def sample(folder, version=7, compression="none"):
    builder = Ticks(cpus=2, version=version, compression=compression).instance("x")
    builder.ticks(range(300), tail=bytes(1000)).ticks([1], cpu=1).ticks([2], instance="x")
    return builder.saved(folder / "in")


def failure(path, data):
    """The error from unpacking `data`, which must leave no output and the input as it was."""
    path.write_bytes(data)
    with pytest.raises(FormatError) as caught, tracekit.open(path) as trace:
        trace.convert(6).save(path.with_name("out"))
    assert os.listdir(path.parent) == [path.name]
    assert path.read_bytes() == data
    assert str(caught.value).startswith(f"{path}: offset ")
    return caught.value


def patched(data, offset, code, value):
    return data[:offset] + struct.pack(code, value) + data[offset + struct.calcsize(code) :]


@pytest.mark.parametrize("form", [(6, "none"), (7, "none"), (7, "zstd")])
def test_a_file_cut_anywhere_is_refused(form, tmp_path):
    path = sample(tmp_path, *form)
    data = path.read_bytes()
    # A v6 file that ends with its task names is a whole header, as `trace-cmd restore -c` writes.
    bare_header = data.find(b"options  \0") - 4
    for size in {*range(3, 1500, 7), *range(1500, len(data), 4093), len(data) - 1} - {bare_header}:
        assert isinstance(failure(path, data[:size]), TruncatedError), size


def test_truncation_says_what_each_cpu_lacks(tmp_path):
    path = sample(tmp_path)
    error = failure(path, path.read_bytes()[: -3 * 4096 - 808])
    lacks = "808 bytes of CPU 0, 4096 bytes of CPU 1, 4096 bytes of CPU 0 of instance x"
    assert error.cause.endswith(f"is missing {lacks}")


def test_truncation_sums_up_a_long_list_of_cpus(tmp_path):
    builder = Ticks(cpus=40, version=7, compression="none")
    for cpu in range(40):
        builder.ticks([1], cpu=cpu)
    path = builder.saved(tmp_path / "in")
    error = failure(path, path.read_bytes()[: -40 * 4096])
    assert error.cause.endswith(f"4096 bytes of CPU 30, {9 * 4096} bytes of 9 more")


@pytest.mark.parametrize("name", ["x86_64-cpumask.v7zstd.dat", "x86_64-instances.v6.dat"])
@pytest.mark.parametrize("missing", [1, 20, 150, 5000, 40_000])
def test_a_cut_recording_is_refused(name, missing, tmp_path):
    error = failure(tmp_path / "in", corpus_file(name).read_bytes()[:-missing])
    assert isinstance(error, TruncatedError)


@pytest.mark.parametrize(
    ("offset", "code", "value", "cause"),
    [(12, "B", 2, "byte order 2"), (13, "B", 3, "long size 3"), (14, "<I", 4097, "page size 4097")],
)
def test_an_impossible_header(offset, code, value, cause, tmp_path):
    path = sample(tmp_path, 6)
    error = failure(path, patched(path.read_bytes(), offset, code, value))
    assert (error.offset, error.cause[: len(cause)]) == (offset, cause)


def test_a_huge_count_is_refused_at_once(tmp_path):
    path = sample(tmp_path, 6)
    data = path.read_bytes()
    assert isinstance(
        failure(path, patched(data, data.index(b"options  ") - 4, "<I", 2**31)), LimitError
    )


@pytest.mark.parametrize(
    ("shift", "cause"), [(-4096, "overlaps CPU 0"), (8, "does not start on a page")]
)
def test_a_misplaced_cpu(shift, cause, tmp_path):
    path = sample(tmp_path, 6)
    data = path.read_bytes()
    row = data.index(b"flyrecord\0") + 10 + 16
    (offset,) = struct.unpack_from("<Q", data, row)
    assert cause in failure(path, patched(data, row, "<Q", offset + shift)).cause


def test_a_chain_of_options_that_loops(tmp_path):
    path = sample(tmp_path)
    data = path.read_bytes()
    (first,) = struct.unpack_from("<Q", data, data.index(b"none\0\0") + 6)
    link = data.index(struct.pack("<HIQ", 0, 8, 0), first) + 6
    assert "leads back" in failure(path, patched(data, link, "<Q", first)).cause


@pytest.mark.parametrize("compression", ["zstd", "zlib", "lz4"])
@pytest.mark.parametrize(
    ("at", "value", "cause"),
    [
        (-4, 1, "the count says 1 chunks, but more follow"),
        (0, 2**27, "truncated"),
        (4, 2**31, "over the limit"),
        (4, 5000, "not whole pages"),
        (4, 4096, "chunk is damaged"),
        (60, 0x12345678, "chunk is damaged"),
    ],
)
def test_a_chunk_that_cannot_be_right(compression, at, value, cause, tmp_path):
    path = sample(tmp_path, 7, compression)
    with recording(path) as trace:
        chunk = trace.buffers[0].streams[0].blocks(None)[0].offset
    error = failure(path, patched(path.read_bytes(), chunk + at, "<I", value))
    assert "CPU 0" in error.cause
    assert cause in error.cause


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a trace.dat or perf.data file: it is empty"),
        (b"# tracer: nop\n#\n# entries\x1b[2J", "not a trace.dat or perf.data file"),
        (lzma.compress(b"some text, but long enough"), "not a trace.dat or perf.data file"),
        (b"\x17\x08Dtracing8\0\0\x08\0\x10\0\0", "version '8' is not 6 or 7"),
    ],
)
def test_what_is_no_trace(data, cause, tmp_path):
    (tmp_path / "in").write_bytes(data)
    assert cause in refused("convert", tmp_path / "in", tmp_path / "out")
    assert os.listdir(tmp_path) == ["in"]


def test_a_missing_file(tmp_path):
    assert refused("info", tmp_path / "none").endswith("none: No such file or directory")


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_an_input_that_shrinks_while_it_is_read(compression, tmp_path):
    path = sample(tmp_path)
    with tracekit.open(path) as trace, pytest.raises(TruncatedError, match="shrank"):
        os.truncate(path, 100_000)
        trace.compress(compression).save(tmp_path / "out")
    assert os.listdir(tmp_path) == ["in"]
