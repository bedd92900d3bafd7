"""What trace-cmd's own convert and split lose or get wrong, and we must not.

The faults with page sizes, latency text and BTF are in test_round_trip.py.
"""

import shutil
import struct

import pytest

from support.command import refused, run
from support.corpus import corpus_file
from support.judges import report, reported_events, trace_cmd
from support.traces import Ticks, options_of, pages_of, recording, rows_of

JOBS = {"convert": ["convert"], "trim": ["trim", "--start", "+0"]}
each_job = pytest.mark.parametrize("job", JOBS)


@pytest.fixture
def rewrite(tmp_path):
    def rewrite(job, source, *flags):
        run(*JOBS[job], source, tmp_path / "out", "--force", *flags)
        return tmp_path / "out"

    return rewrite


def test_a_hole_in_the_cpu_list_costs_no_cpu_here_or_downstream(rewrite, tmp_path):
    output = rewrite("convert", corpus_file("x86_64-offline-cpu.v7.dat"))
    assert len(reported_events(output)) == 23122
    trace_cmd("convert", "-i", output, "-o", tmp_path / "theirs", "--file-version", "6")
    assert len(reported_events(tmp_path / "theirs")) == 23122


def test_a_pointer_whose_section_was_lost_is_not_passed_to_v7(rewrite, tmp_path):
    source = Ticks(version=6).option(23, struct.pack("<Q", 4096)).ticks([1]).saved(tmp_path / "t")
    output = rewrite("convert", source)
    assert options_of(output) == options_of(source)
    assert "[Option 23" not in trace_cmd("dump", "--options", "-i", output)


@each_job
def test_the_recorders_long_size_stays(job, rewrite):
    source = corpus_file("arm32-dynarray-v6.dat")
    assert report(rewrite(job, source), "-q") == report(source, "-q")


@each_job
@pytest.mark.parametrize("version", ["6", "7"])
def test_big_endian_instances_stay(job, version, rewrite):
    source = corpus_file("s390x-instances.v7.dat")
    assert report(rewrite(job, source, "--file-version", version)) == report(source)


@each_job
@pytest.mark.parametrize("version", ["6", "7"])
@pytest.mark.parametrize("top", ["tsc2nsec", None])
def test_each_buffer_keeps_its_clock_even_if_empty(job, version, top, rewrite, tmp_path):
    builder = Ticks(clock=top).instance("a", clock="boot").instance("b", clock="counter")
    source = builder.ticks([1], instance="a").saved(tmp_path / "t")
    with recording(rewrite(job, source, "--file-version", version)) as trace:
        clocks = [(buffer.name, buffer.clock) for buffer in trace.buffers]
    assert clocks == [("", top or ""), ("a", "boot"), ("b", "counter")]


def test_a_second_pass_adds_nothing(rewrite):
    once = rewrite("convert", corpus_file("x86_64-instances.v7zstd.dat"))
    before = once.read_bytes()
    assert rewrite("convert", once).read_bytes() == before


def test_one_path_for_input_and_output(tmp_path):
    source = corpus_file("x86_64-date.v6.dat")
    path = shutil.copy(source, tmp_path / "t")
    assert "--force" in refused("convert", "-i", path, "-o", path)
    assert path.read_bytes() == source.read_bytes()
    run("convert", "-i", path, "-o", path, "--force")
    assert report(path) == report(source)


def test_v6_with_compression_is_an_error(tmp_path):
    source = Ticks().saved(tmp_path / "t")
    flags = ["--file-version", "6", "--compression", "zstd"]
    assert "contradict" in refused("convert", source, tmp_path / "out", *flags, status=2)


def test_v6_without_an_options_block(rewrite, tmp_path):
    source = Ticks(version=6, clock=None).ticks([1]).saved(tmp_path / "t")
    head, block, rest = source.read_bytes().partition(b"options  \0\0\0")
    source.write_bytes((head + rest[: 4096 - len(head + block)]).ljust(4096, b"\0") + rest[-4096:])
    assert len(reported_events(source)) == 1
    assert report(rewrite("convert", source)) == report(source)


def test_v7_without_a_symbols_section(rewrite, tmp_path):
    source = Ticks().ticks([1]).saved(tmp_path / "t")
    pointer = struct.pack("<HI", 19, 8)
    assert source.read_bytes().count(pointer) == 1
    source.write_bytes(source.read_bytes().replace(pointer, struct.pack("<HI", 999, 8)))
    assert report(rewrite("convert", source, "--file-version", "6")) == report(source)


def test_a_vendors_option_8_is_kept_out_of_trace_cmds_way(rewrite):
    source = corpus_file("amdgpu-vendor-option8-v6.dat")
    output = rewrite("convert", source)
    assert len(reported_events(output)) == len(rows_of(source)) > 0
    assert options_of(output) == options_of(source)


@pytest.mark.parametrize(
    "name",
    [
        "x86_64-clock-tsc.v6.dat",
        "x86_64-date.v6.dat",
        "x86_64-tsc2nsec.v7zstd.dat",
        "x86_64-instances.v6.dat",
    ],
)
def test_a_trim_keeps_options_raw_times_and_instances(name, rewrite):
    source = corpus_file(name)
    output = rewrite("trim", source)
    assert options_of(output) == options_of(source)
    assert pages_of(output) == pages_of(source)


def test_repeated_splitting_goes_on_to_the_end_time(tmp_path):
    source = Ticks().ticks(range(0, 20_000, 2)).saved(tmp_path / "t")
    run("split", source, tmp_path / "p", "--every", "3us", "--end", "+10us")
    assert [len(rows_of(piece)) for piece in sorted(tmp_path.glob("p.*"))] == [
        1500,
        1500,
        1500,
        501,
    ]


@pytest.mark.parametrize("machine", [{}, {"byte_order": "big", "long_size": 4}])
@pytest.mark.parametrize(
    ("count", "shown"), [(None, "[EVENTS DROPPED]"), (9, "[9 EVENTS DROPPED]")]
)
def test_a_mark_on_a_full_page_keeps_its_count(machine, count, shown, tmp_path):
    trace = Ticks(**machine).ticks([1]).lost(5, count).ticks(range(5, 900)).build()
    trace.trim(2, 200).save(tmp_path / "cut")
    assert reported_events(tmp_path / "cut")[0][2].startswith(f"CPU:0 {shown}")


def test_long_gaps_and_backward_steps_keep_their_times(tmp_path):
    times = [5, 10, 10 + 2**27, 11 + 2**27, 2**27, 2**27 + 99]
    Ticks(clock="tai").ticks(times).build().trim(6, 2**27 + 50).save(tmp_path / "cut")
    assert [time for time, _, _ in reported_events(tmp_path / "cut")] == times[1:-1]


def test_a_bound_at_wall_clock_magnitude_is_exact(tmp_path):
    base = 1_700_000_000 * 10**9
    source = Ticks().ticks([base + n for n in range(100, 110)]).saved(tmp_path / "t")
    bounds = ["--start", "1700000000.000000103", "--end", "1700000000.000000104"]
    run("trim", source, tmp_path / "cut", *bounds)
    assert [time - base for time, _, _ in reported_events(tmp_path / "cut")] == [103, 104]
