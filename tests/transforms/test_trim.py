import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracekit
from tracekit.io.source import Source

from support.command import refused, run
from support.corpus import corpus_file, corpus_names
from support.judges import readable, report, reported_events
from support.traces import Ticks, pages_of, rows_of

BULK = bytes(1000)  # makes a stream of several blocks from few events


def trimmed(source, *bounds, **request):
    target = source.with_name("cut")
    with tracekit.open(source) as trace:
        trace.trim(*bounds, **request).save(target, force=True)
    return target


def times(path):
    return [payload if payload[0] == "lost" else time for _, _, time, payload in rows_of(path)]


@pytest.mark.parametrize("name", corpus_names(".dat"))
def test_a_cut_reports_the_window_of_the_input(name, tmp_path):
    source = readable(corpus_file(name), tmp_path)
    events = reported_events(source)
    first, last = (events[len(events) * n // 7][0] if events else 5 for n in (2, 3))
    for nudge in (-1, 0, 1):
        start, end = first + nudge, last + nudge
        with tracekit.open(corpus_file(name)) as trace:
            cut = trace.trim(start, end, allow_empty=not events)
            cut.compress("none" if "zlib" in name else None).save(tmp_path / "cut", force=True)
        assert reported_events(tmp_path / "cut") == [e for e in events if start <= e[0] <= end]


@pytest.fixture(scope="module", params=["none", "zstd"])
def large(request, tmp_path_factory):
    builder = Ticks(cpus=2, compression=request.param)
    builder.ticks((n // 7 * 10 for n in range(5600)), tail=BULK).ticks(range(5, 8000, 50), cpu=1)
    path = builder.saved(tmp_path_factory.mktemp("large") / "t")
    return path, rows_of(path)


@given(st.integers(0, 8100), st.integers(0, 4500))
def test_bisection_finds_exactly_the_window(large, start, length):
    source, rows = large
    cut = trimmed(source, start, duration=length, allow_empty=True)
    assert rows_of(cut) == [row for row in rows if start <= row[2] <= start + length]


def test_what_lies_outside_is_not_read(tmp_path, monkeypatch):
    source = Ticks().ticks(range(30_000), tail=BULK).saved(tmp_path / "t")
    sizes = []
    read = Source.read
    monkeypatch.setattr(Source, "read", lambda s, at, n, *w: sizes.append(n) or read(s, at, n, *w))
    cut = trimmed(source, 10_000, 10_100, allow_empty=True)
    assert sum(sizes) < source.stat().st_size / 5
    assert times(cut) == list(range(10_000, 10_101))


def test_only_edge_pages_are_repacked_and_no_dropped_byte_stays(tmp_path):
    builder = Ticks().ticks(range(100), tail=b"SECRET..").ticks(range(100, 900))
    source = builder.ticks(range(900, 1000), tail=b"SECRET..").saved(tmp_path / "t")
    cut = trimmed(source, 100, 899)
    assert b"SECRET" not in cut.read_bytes()
    inner = pages_of(cut)["", 0][4096:-4096]
    assert inner
    assert inner in pages_of(source)["", 0]


@pytest.mark.parametrize("clock", ["tai", "local"])
@pytest.mark.parametrize("tail", [b"", BULK])
def test_time_that_steps_back_is_scanned(clock, tail, tmp_path):
    source = Ticks(clock=clock).ticks([*range(3000), *range(3000)], tail=tail).saved(tmp_path / "t")
    assert times(trimmed(source, 1000, 1100)) == [*range(1000, 1101)] * 2


def test_one_stray_time_is_found_under_a_clock_that_can_be_stepped(tmp_path):
    stamps = [*range(2000), 7, *range(2000, 4000)]
    source = Ticks(clock="tai").ticks(stamps, tail=BULK).saved(tmp_path / "t")
    assert times(trimmed(source, 7, 7)) == [7, 7]


@pytest.mark.parametrize("clock", ["local", "tai"])
@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (0, 19, [10]),
        (0, 20, [10, 20, ("lost", 4)]),
        (30, 40, [("lost", 4)]),
        (30, 50, [("lost", 4), 50]),
        (50, 60, [("lost", 4), 50, 60]),
        (51, 60, [60]),
    ],
)
def test_a_mark_stays_when_its_gap_touches_the_window(clock, start, end, expected, tmp_path):
    source = Ticks(clock=clock).ticks([10, 20]).lost(50, 4).ticks([50, 60]).saved(tmp_path / "t")
    cut = trimmed(source, start, end, allow_empty=True)
    assert times(cut) == expected
    assert any("4 EVENTS DROPPED" in line for line in report(cut)) == (50 in expected)


@pytest.mark.parametrize("last", [63, 64, 65, 1023, 1024, 1025])
def test_a_mark_just_past_the_window_is_found_across_blocks(last, tmp_path):
    builder = (
        Ticks().ticks(range(1, last + 1), tail=BULK).lost(5000).ticks(range(5000, 9500), tail=BULK)
    )
    assert times(trimmed(builder.saved(tmp_path / "t"), last, 4000)) == [last, ("lost", None)]


def test_common_span_counts_only_cpus_that_wrapped(tmp_path):
    def stats(cpu, overrun):
        return f"CPU: {cpu}\nentries: 5\noverrun: {overrun}\ncommit overrun: 7\n\0".encode()

    def start(*options):
        builder = Ticks(cpus=3).instance("x").ticks(range(0, 100, 10))
        builder.lost(20, cpu=1).ticks([20, 95], cpu=1).ticks([80], cpu=2)
        builder.ticks([40], cpu=2, instance="x")
        for data in options:
            builder.option(2, data)
        return builder.build().trim(common_span=True).info()["start"]

    assert start(stats(2, 0)) == 20
    assert start(stats(2, 9)) == 80
    assert start(stats(2, 0), b"\nBuffer: x\n\n\0", stats(2, 9)) == 40


def test_common_span_keeps_all_where_nothing_wrapped(tmp_path):
    source = Ticks(cpus=2).ticks([1, 2]).ticks([9], cpu=1).saved(tmp_path / "t")
    assert times(trimmed(source, common_span=True)) == [1, 2, 9]


def test_a_time_from_a_default_report_covers_all_events_printed_so(tmp_path):
    source = Ticks().ticks(10**9 + n for n in (499, 500, 1499, 1500)).saved(tmp_path / "t")
    run("trim", source, tmp_path / "cut", "--start", "1.000001", "--end", "1.000001")
    assert times(tmp_path / "cut") == [10**9 + 500, 10**9 + 1499]


def test_trims_chain_and_leave_their_input_as_it_was(tmp_path):
    whole = Ticks().ticks(range(100, 200)).build()
    cut = whole.trim("+10ns").trim(last=30).trim(duration=2)
    assert (
        [event.time for event in cut.events()] == [169, 170, 171] == [e.time for e in cut.events()]
    )
    assert len(list(whole.events())) == 100


def test_an_empty_window_shows_what_the_trace_holds(tmp_path):
    source = Ticks().ticks([10**9, 3 * 10**9]).saved(tmp_path / "t")
    error = refused("trim", source, tmp_path / "cut", "--start", "5")
    assert "runs from 1.000000000 to 3.000000000 (2.000 s)" in error
    assert not (tmp_path / "cut").exists()
    run("trim", source, tmp_path / "cut", "--start", "5", "--allow-empty")
    assert report(tmp_path / "cut") == ["cpus=1"]


def test_latency_text_cannot_be_trimmed():
    with pytest.raises(tracekit.UnsupportedError, match="latency"):
        Ticks().latency(b"text").build().trim(last="1s")


@pytest.mark.parametrize("count", [200, 6000])
@pytest.mark.parametrize("step_at", [100, 127, 128])
def test_a_small_step_back_at_an_edge_is_found(count, step_at, tmp_path):
    stamps = [10 * n - 25 * (n >= step_at) for n in range(count)]
    source = Ticks().ticks(stamps, tail=BULK).saved(tmp_path / "t")
    bound = stamps[step_at - 1] - 2
    assert times(trimmed(source, start=bound)) == [time for time in stamps if time >= bound]
    assert times(trimmed(source, end=bound)) == [time for time in stamps if time <= bound]
