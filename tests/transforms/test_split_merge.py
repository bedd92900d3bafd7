import os

import pytest

import tracekit
from tracekit import ClashError, OutputError, UsageError

from support.command import refused, run
from support.corpus import corpus_file, corpus_names
from support.judges import readable, report, reported_events
from support.traces import TICK_FORMAT, TICK_ID, Ticks, options_of, rows_of


def split(source, stem, **rule):
    with tracekit.open(source) as trace:
        return trace.split(**rule).save(stem).paths


def merge(paths, target):
    with tracekit.merge(map(tracekit.open, paths)) as merged:
        merged.save(target, force=True)
    return target


def two_cpus(**machine):
    return Ticks(cpus=2, **machine).ticks(range(1000, 9000, 2)).ticks(range(1001, 9000, 4), cpu=1)


@pytest.mark.parametrize("name", corpus_names(".dat"))
def test_pieces_of_a_recording_merge_into_it(name, tmp_path):
    source = readable(corpus_file(name), tmp_path)
    with tracekit.open(source) as trace:
        info = trace.info()
    period = ((info["end"] or 0) - (info["start"] or 0)) // 3 + 1
    expected = reported_events(source)
    for label, rule in {"time": {"every": period}, "count": {"every_events": 5000}}.items():
        pieces = split(source, tmp_path / label, **rule)
        merged = merge(pieces, tmp_path / "merged")
        assert reported_events(merged) == expected, label
        assert options_of(merged) == options_of(source)


@pytest.mark.parametrize(
    "rule", [{"every": "150ms"}, {"every_events": 3333}, {"every_bytes": "300k"}]
)
def test_pieces_read_in_turn_give_the_whole_report(rule, tmp_path):
    source = corpus_file("x86_64-lost-events.v6.dat")
    pieces = split(source, tmp_path / "piece", **rule)
    assert len(pieces) > 2
    assert [event for piece in pieces for event in reported_events(piece)] == reported_events(
        source
    )


@pytest.mark.parametrize("clock", ["local", "tai"])
def test_periods_are_a_grid_from_the_first_event_with_no_empty_piece(clock, tmp_path):
    source = Ticks(cpus=2, clock=clock).ticks([5, 14, 15, 64]).ticks([24, 55, 65], cpu=1)
    pieces = source.build().split(10)
    assert [[e.time for e in piece.events()] for piece in pieces] == [
        [5, 14],
        [15, 24],
        [55, 64],
        [65],
    ]


def test_counts_are_exact_among_equal_times(tmp_path):
    source = Ticks(cpus=2).ticks([7] * 500).ticks([7] * 450, cpu=1).saved(tmp_path / "in")
    pieces = split(source, tmp_path / "piece", every_events=300)
    assert [len(rows_of(piece)) for piece in pieces] == [300, 300, 300, 50]
    assert rows_of(merge(pieces, tmp_path / "merged")) == rows_of(source)


@pytest.mark.parametrize("compression", ["none", "zstd", "zlib"])
def test_pieces_stay_under_their_size_and_near_it(compression, tmp_path):
    size = 400_000 if compression == "none" else 110_000
    with tracekit.open(corpus_file("x86_64-instances.v6.dat")) as trace:
        paths = trace.compress(compression).split(every_bytes=size).save(tmp_path / "p").paths
    sizes = [os.path.getsize(path) for path in paths]
    assert len(sizes) > 2
    assert all(size * 0.7 < each <= size for each in sizes[:-1])


def test_a_size_below_the_metadata_counts_only_events(tmp_path):
    done = run("split", corpus_file("x86_64-date.v6.dat"), tmp_path / "p", "--every-bytes", "100k")
    assert "the size counts only events" in done.stderr
    assert len(list(tmp_path.iterdir())) == 5


def test_split_by_cpu_and_by_instance(tmp_path):
    source = corpus_file("x86_64-instances.v7zstd.dat")
    by_cpu = split(source, tmp_path / "cpu", by="cpu")
    assert [{row[1] for row in rows_of(piece)} for piece in by_cpu] == [{0}, {1}, {2}, {3}]
    by_instance = split(source, tmp_path / "instance", by="instance")
    assert [{row[0] for row in rows_of(p)} for p in by_instance] == [{""}, {"sys"}, {"timers"}]
    for pieces in (by_cpu, by_instance):
        assert report(merge(pieces[::-1], tmp_path / "merged")) == report(source)


def test_a_filtered_and_stripped_split_merges_into_the_filtered_trace(tmp_path):
    source = corpus_file("x86_64-stacks.v7.dat")
    run("filter", source, tmp_path / "whole", "--exclude-event", "sched_wakeup")
    flags = ["--exclude-event", "sched_wakeup", "--every-events", "4000", "--strip"]
    run("split", source, tmp_path / "piece", *flags)
    pieces = sorted(tmp_path.glob("piece.*"))
    assert all(piece.stat().st_size < source.stat().st_size / 5 for piece in pieces)
    run("merge", *pieces[::-1], "-o", tmp_path / "merged")
    assert report(tmp_path / "merged") == report(tmp_path / "whole")


def test_pieces_never_mix_with_an_earlier_run(tmp_path):
    trace = two_cpus().build()
    trace.split(every_events=1000).save(tmp_path / "p")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(OutputError, match="already exists"):
        trace.split(every_events=500).save(tmp_path / "p")
    with pytest.raises(OutputError, match=r"p\.0004: would pass for one of these 3 pieces"):
        trace.split(every_events=2000).save(tmp_path / "p", force=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_failed_split_leaves_no_piece(tmp_path):
    def fail(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        two_cpus().build().split(every_events=1000).save(tmp_path / "p", progress=fail)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "rule",
    [{}, {"every": 0}, {"every": 5, "by": "cpu"}, {"every_events": 0}, {"every_bytes": "5x"}],
)
def test_bad_rules_are_refused(rule):
    with pytest.raises(UsageError):
        two_cpus().build().split(**rule)


def test_ids_are_renumbered_where_formats_differ(tmp_path):
    first = Ticks().ticks([10, 20]).saved(tmp_path / "first")
    other = tracekit.TraceBuilder().format_text("demo", TICK_FORMAT.replace("tick", "tock"))
    other.format_text("demo", TICK_FORMAT.replace(f"ID: {TICK_ID}", f"ID: {TICK_ID + 1}"))
    tick = Ticks().payload(7)
    other.record(30, tick).record(40, bytes([tick[0] + 1]) + tick[1:])
    other.build().save(tmp_path / "second")
    merged = merge([first, tmp_path / "second"], tmp_path / "merged")
    names = [text.split()[-2:] for _, _, text in reported_events(merged)]
    assert names == [["tick:", "n=0"], ["tick:", "n=1"], ["tock:", "n=7"], ["tick:", "n=7"]]


def test_recordings_with_other_cpus_buffers_and_page_sizes_merge(tmp_path):
    first = Ticks(cpus=1).ticks(range(1000)).saved(tmp_path / "first")
    second = Ticks(cpus=3, page_size=16384).instance("x").ticks(range(2000, 4000))
    second = second.ticks([5], cpu=2, instance="x").saved(tmp_path / "second")
    merged = merge([second, first], tmp_path / "merged")
    assert reported_events(merged) == sorted(
        reported_events(first) + reported_events(second), key=lambda e: e[0]
    )


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: Ticks().option(5, b"Linux other 6.1 x86_64\0"), "host differs: here and other"),
        (lambda: Ticks(clock="mono"), "clock differs: local and mono"),
        (lambda: Ticks().option(7, b"5\0"), r"time correction \(DATE and OFFSET\) differs"),
        (lambda: Ticks(byte_order="big"), "byte order differs: little and big"),
        (lambda: Ticks(long_size=4), "long size differs: 8 and 4"),
        (lambda: Ticks().symbol(0x1000, "other"), "symbols clash: 0x1000 is start and other"),
        (
            lambda: Ticks().symbol(0x2000, "start"),
            "symbols clash: start is at 0x1000 and at 0x2000",
        ),
        (lambda: Ticks().printk(0x50, "bye"), "printk strings clash: 0x50 is 'hi' and 'bye'"),
        (
            lambda: Ticks().ticks([15]),
            "overlap on CPU 0: one runs to 0.000000020, and the other from 0.000000015",
        ),
    ],
)
def test_a_false_timeline_is_refused(other, cause):
    first = Ticks().option(5, b"Linux here 6.1 x86_64\0").symbol(0x1000, "start").printk(0x50, "hi")
    with pytest.raises(ClashError, match=cause):
        tracekit.merge([first.ticks([10, 20]).build(), other().ticks([30]).build()])


def test_a_file_merged_with_itself_is_refused(tmp_path):
    source = Ticks().ticks([5, 6]).saved(tmp_path / "in")
    assert "overlap" in refused("merge", source, source, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_two_trims_that_share_their_bound_are_refused():
    trace = two_cpus().build()
    with pytest.raises(ClashError, match=r"CPU 0: both hold the events at 0\.000002000"):
        tracekit.merge([trace.trim(end=2000), trace.trim(start=2000)])


def test_a_gap_that_several_trims_touch_is_marked_once(tmp_path):
    source = Ticks().ticks([10, 20]).lost(90, 7).ticks([90, 95])
    cuts = [source.build().trim(*w, allow_empty=True) for w in ((0, 30), (31, 50), (51, 99))]
    tracekit.merge([cuts[0], cuts[2]]).save(tmp_path / "two")
    tracekit.merge(cuts).save(tmp_path / "three")
    expected = rows_of(source.saved(tmp_path / "in"))
    assert rows_of(tmp_path / "two") == rows_of(tmp_path / "three") == expected


def test_a_pid_is_named_by_the_input_that_has_its_events():
    stale = tracekit.TraceBuilder().task(42, "stale").build()
    assert [e.comm for e in tracekit.merge([stale, Ticks().ticks([1]).build()]).events()] == [
        "ticker"
    ]


def test_stripped_pieces_merge_with_the_aliases_that_the_whole_prints(tmp_path):
    source = corpus_file("i686-function-v6.dat")
    run("split", source, tmp_path / "p", "--every-events", "3783", "--strip")
    merged = merge(sorted(tmp_path.glob("p.*")), tmp_path / "merged")
    assert report(merged, "-q") == report(source, "-q")


def test_pieces_of_one_time_merge_by_their_numbers(tmp_path):
    source = Ticks().ticks([5] * 9).saved(tmp_path / "in")
    paths = split(source, tmp_path / "piece", every_events=3)
    assert rows_of(merge(paths[::-1], tmp_path / "out")) == rows_of(source)


def test_a_slice_of_pieces_can_be_saved(tmp_path):
    pieces = Ticks().ticks([1, 2, 3]).build().split(every_events=1)
    paths = pieces[1:].save(tmp_path / "piece").paths
    assert [rows_of(path)[0][2] for path in paths] == [2, 3]
