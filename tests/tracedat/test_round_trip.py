"""Writing then reading, on traces that the corpus lacks."""

import os
import resource
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracekit
from tracekit.tracedat.model import Storage

from support.command import run
from support.judges import report, reported_events, trace_cmd
from support.traces import Ticks, options_of, pages_of, recording, rows_of

FORMS = [(6, "none"), (7, "none"), (7, "zstd"), (7, "zlib"), (7, "lz4")]
JUDGED = FORMS[:3]
PRIVATE = b"tracekit"


def converted(source, version, compression):
    target = source.with_name(f"{source.name}.{version}{compression}")
    with tracekit.open(source) as trace:
        trace.convert(version).compress(compression).save(target, force=True)
    return target


def described(path):
    with recording(path) as trace:
        parts = {part: block.load() for part, block in trace.tracing.parts.items()}
        buffers = [(b.name, b.clock, b.page_size, b.latency) for b in trace.buffers]
        return trace.tracing[:3], parts, trace.cpu_count, trace.options, buffers, pages_of(path)


options = st.tuples(
    st.sampled_from([2, 5, 6, 8, 9, 10, 11, 13, 15, 24, 99, 0x746B, 0xFFFF]),
    st.binary(max_size=20).filter(lambda data: len(data) != 4),
    st.just(False),
) | st.tuples(st.sampled_from([23, 25, 26]), st.binary(max_size=20), st.just(True))


@given(
    machine=st.fixed_dictionaries(
        {
            "byte_order": st.sampled_from(["little", "big"]),
            "long_size": st.sampled_from([4, 8]),
            "user_long_size": st.sampled_from([4, 8]),
            "page_size": st.sampled_from([256, 4096, 1 << 18]),
            "cpus": st.integers(3, 5),
        }
    ),
    options=st.lists(options, max_size=6),
    events=st.lists(st.tuples(st.integers(0, 2), st.sampled_from(["", "a"]), st.integers(0, 40))),
    forms=st.lists(st.sampled_from(FORMS), min_size=1, max_size=3),
)
def test_writing_then_reading_returns_the_trace(machine, options, events, forms, tmp_path):
    builder = Ticks(**machine).instance("a", clock="mono").instance("empty")
    for option in options:
        builder.option(*option)
    for cpu, instance, count in events:
        builder.ticks(range(builder.ticked, builder.ticked + count), cpu, instance)
    path = tmp_path / "t"
    builder.build().save(path, force=True)
    expected = described(path)
    assert [(o.id, o.data, bool(o.storage)) for o in options_of(path)[1:]] == options
    assert len(rows_of(path)) == builder.ticked
    for form in forms:
        path = converted(path, *form)
        assert described(path) == expected


@pytest.mark.parametrize("byte_order", ["little", "big"])
@pytest.mark.parametrize("page_size", [4096, 65536])
@pytest.mark.parametrize("long_sizes", [(8, 8), (8, 4), (4, 4)])
def test_trace_cmd_reads_every_machine(byte_order, page_size, long_sizes, tmp_path):
    kernel, user = long_sizes
    builder = Ticks(
        cpus=4, byte_order=byte_order, page_size=page_size, long_size=kernel, user_long_size=user
    )
    builder.instance("x").ticks(range(9000), cpu=1).lost(9000, 3, cpu=3).ticks([9000], cpu=3)
    source = builder.ticks([9001], cpu=2, instance="x").saved(tmp_path / "t")
    for form in JUDGED:
        events = reported_events(converted(source, *form))
        assert [time for time, _, _ in events] == list(range(9002))
        assert events[9000][2].startswith("CPU:3 [3 EVENTS DROPPED]")


@pytest.mark.parametrize("form", JUDGED)
@pytest.mark.parametrize(("top", "instance"), [(4096, 16384), (16384, 4096)])
@pytest.mark.parametrize("top_events", [0, 300])
def test_an_instance_with_its_own_page_size(form, top, instance, top_events, tmp_path):
    builder = (
        Ticks(cpus=2, page_size=top).instance("x", page_size=instance).ticks(range(top_events))
    )
    builder.ticks(range(300, 9000), instance="x").lost(9000, 8, instance="x")
    source = builder.ticks([9000], instance="x").saved(tmp_path / "t")
    output = converted(source, *form)
    assert rows_of(output) == rows_of(source)
    assert report(output) == report(source)
    assert len(reported_events(output)) == builder.ticked


@pytest.mark.parametrize("form", JUDGED)
def test_latency_text(form, tmp_path):
    text = b"".join(b"# latency line %d\n" % n for n in range(20_000))
    source = Ticks(cpus=3, version=6, clock=None).latency(text).saved(tmp_path / "t")
    output = converted(source, *form)
    assert report(output) == report(source)
    assert text.decode() in "\n".join(report(output)) + "\n"
    assert converted(output, 6, "none").read_bytes() == source.read_bytes()


def test_btf_and_modules_travel_in_the_private_option_only_when_they_must(tmp_path):
    builder = Ticks(compression="zstd").option(23, b"btf" * 99, True).option(9, b"3.4\0")
    source = builder.option(25, b"ext4 1 0\n", True).ticks([1]).saved(tmp_path / "t")
    assert PRIVATE not in source.read_bytes()
    for flags in (["--file-version", "6"], ["--compression", "none"]):
        told = run("convert", source, tmp_path / "out", "--force", *flags).stderr
        assert "--drop btf,modules leaves it out" in told
        assert report(tmp_path / "out") == report(source)
        assert converted(tmp_path / "out", 7, "zstd").read_bytes() == source.read_bytes()
        run("convert", source, tmp_path / "out", "--force", "--drop", "btf,modules", *flags)
        assert PRIVATE not in (tmp_path / "out").read_bytes()


def test_the_private_option_survives_trace_cmd(tmp_path):
    source = Ticks(version=6).option(23, b"btf", True).ticks([1]).saved(tmp_path / "t")
    trace_cmd("convert", "-i", source, "-o", tmp_path / "theirs")
    assert (23, b"btf", Storage.SECTION) in options_of(tmp_path / "theirs")


def test_a_section_that_nothing_points_to_is_kept(tmp_path):
    source = Ticks().ticks([1]).saved(tmp_path / "t")
    with open(source, "ab") as file:
        file.write(struct.pack("<HHIQ", 77, 0, 0, 5) + b"hello")
    back = converted(converted(source, 6, "none"), 7, "zstd")
    assert options_of(back)[-1] == (77, b"hello", Storage.LOOSE_SECTION)
    assert report(back) == report(source)


def test_a_low_cpu_count_option_hides_no_cpu_in_v6(tmp_path):
    source = Ticks(cpus=4).option(8, struct.pack("<I", 2)).ticks([1], cpu=3).saved(tmp_path / "t")
    v6 = converted(source, 6, "none")
    assert report(v6) == report(source)
    assert options_of(v6) == options_of(source)


def test_an_old_files_clock_string_still_sets_the_unit_in_v7(tmp_path):
    builder = Ticks(version=6, clock=None).instance("", clock="counter").option(4, b"")
    source = builder.ticks([12345]).saved(tmp_path / "t")
    v7 = converted(source, 7, "zstd")
    assert " 12345: " in report(v7)[1]
    assert options_of(v7) == options_of(source)


def test_a_short_last_page_is_completed(tmp_path):
    source = Ticks(version=6).ticks(range(300)).saved(tmp_path / "t")
    expected = report(source)
    data = source.read_bytes().replace(
        struct.pack("<QQ", 4096, 8192), struct.pack("<QQ", 4096, 6000)
    )
    source.write_bytes(data[: 4096 + 6000])
    assert report(converted(source, 7, "zstd")) == expected


def test_data_past_four_gibibytes(tmp_path):
    source = Ticks(cpus=2, version=6).ticks([1]).ticks([2], cpu=1).saved(tmp_path / "t")
    data, gap = source.read_bytes(), 1 << 32
    table = struct.pack("<QQQQ", 4096, 4096, 8192, 4096)
    assert table in data
    with open(source, "wb") as file:
        file.write(data[:8192].replace(table, struct.pack("<QQQQ", 4096, 4096, 8192 + gap, 4096)))
        file.seek(gap, os.SEEK_CUR)
        file.write(data[8192:])
    assert [time for time, _, _ in reported_events(converted(source, 7, "zstd"))] == [1, 2]


def test_offsets_past_four_gibibytes_are_written(tmp_path, monkeypatch):
    from tracekit.tracedat.blockwriter import BlockWriter

    write_pages = BlockWriter.write_pages

    def after_a_hole(writer, buffer):
        writer.sink.flush()
        writer.sink._written += 1 << 32
        return write_pages(writer, buffer)

    monkeypatch.setattr(BlockWriter, "write_pages", after_a_hole)
    for version, compression in JUDGED:
        builder = Ticks(version=version, compression=compression).instance("x")
        path = (
            builder.ticks([1]).ticks([2], instance="x").saved(tmp_path / f"{version}{compression}")
        )
        assert path.stat().st_size > 2 << 32
        assert [row[2] for row in rows_of(path)] == [time for time, _, _ in reported_events(path)]


def test_512_cpus_need_few_descriptors(tmp_path):
    builder = Ticks(cpus=512, version=6)
    for cpu in range(512):
        builder.ticks([cpu, 1000 + cpu], cpu)
    source = builder.saved(tmp_path / "t")
    few = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))}
    run("convert", source, tmp_path / "v7", **few)
    run("trim", tmp_path / "v7", tmp_path / "cut", "--start", "+1us", "--file-version", "6", **few)
    assert reported_events(tmp_path / "cut") == reported_events(source)[512:]


@pytest.mark.parametrize("compression", ["zstd", "zlib", "lz4"])
def test_the_bytes_do_not_depend_on_the_threads(compression, tmp_path):
    builder = Ticks(cpus=2).ticks(range(4000), tail=bytes(range(250)) * 8).ticks([1], cpu=1)
    trace = builder.build().compress(compression, level=9)
    for threads in (1, 3):
        trace.save(tmp_path / str(threads), threads=threads)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()
