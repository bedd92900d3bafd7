import re
import struct
import tracemalloc

import pytest

import tracekit
from tracekit.errors import EmptyError, UnsupportedError
from tracekit.ftrace.layout import Part
from tracekit.perfdata.catalog import tracing_data
from tracekit.perfdata.describe import with_tracing
from tracekit.perfdata.head import CONTEXT_USER_DEFERRED
from tracekit.perfdata.layout import Feature, Flag, Read, Record, Sample
from tracekit.perfdata.records import Comm, Fork, Map
from tracekit.perfdata.tasks import Tasks

from support.command import refused, run
from support.corpus import corpus_file
from support.perf import (
    TIMED,
    perf,
    perf_file,
    perf_files,
    recording,
    records,
    sample,
    script,
    side,
    toy,
)

UNCUT = ("stat-record", "no-timestamp", "oldest", "no-samples", "simpleperf-etm")


def seconds(time):
    return f"{time // 10**9}.{time % 10**9:09}"


def middle_third(trace):
    times = sorted(event.time for event in trace.events())
    return times[len(times) // 3], times[len(times) * 2 // 3]


@pytest.mark.parametrize("name", [n for n in perf_files() if not any(word in n for word in UNCUT)])
def test_a_cut_prints_what_perf_prints_of_the_window(name, tmp_path):
    whole, out = tmp_path / "whole", tmp_path / "out"
    with tracekit.open(corpus_file(name)) as trace:
        start, end = middle_third(trace)
        cut = trace.trim(start, end, aux="drop")
        inside = [(e.time, e.pid, e.fields) for e in trace.events() if start <= e.time <= end]
        assert [(e.time, e.pid, e.fields) for e in cut.events()] == inside
        trace.convert().save(whole)
        cut.convert().save(out)
    if stated := recording(out).feature(Feature.SAMPLE_TIME):
        assert (stated.first, stated.last) == (start, end)
    flags = ["--no-itrace"] * ("intel-pt" in name)
    expected = script(whole, "--time", f"{seconds(start)},{seconds(end)}", *flags)
    assert expected or "simpleperf" in name
    assert script(out, *flags) == expected


@pytest.mark.parametrize("stem", ["x86_64-pipe-zstd", "x86_64-zstd", "x86_64-pipe"])
def test_a_cut_keeps_the_form(stem, tmp_path):
    run("trim", perf_file(stem), tmp_path / "out", "--start", "+100ms", "--duration", "200ms")
    before, after = recording(perf_file(stem)), recording(tmp_path / "out")
    assert (after.form, after.compression) == (before.form, before.compression)
    start = min(t for kind, t, _ in records(perf_file(stem)) if kind == Record.SAMPLE) + 10**8
    window = f"{seconds(start)},{seconds(start + 2 * 10**8)}"
    assert script(tmp_path / "out") == script(perf_file(stem), "--time", window) != []


def test_an_empty_cut_is_refused_or_readable(tmp_path):
    path = perf_file("x86_64-cpu-clock")
    assert "the trace runs from" in refused("trim", path, tmp_path / "out", "--end", "1")
    run("trim", path, tmp_path / "out", "--end", "1", "--allow-empty")
    assert script(tmp_path / "out") == []
    tracekit.Trace(toy([[sample(9)]])).trim(end=1, allow_empty=True).save(tmp_path / "bare")
    assert script(tmp_path / "bare", "-F", "tid") == []


@pytest.mark.parametrize(
    ("stem", "flags", "cause"),
    [
        ("x86_64-stat-record", ["--start", "+1s"], "perf stat record"),
        ("x86_64-stat-record", ["--cpu", "0"], "perf stat record"),
        ("x86_64-no-timestamp", ["--end", "5"], "no times"),
        ("x86_64-cpu-clock", ["--cpu", "0"], "--sample-cpu"),
        ("intel-pt-4.14", ["--start", "+1ms"], "--aux keep"),
        ("pipe-intel-pt-4.14", ["--event", "cycles"], "--aux keep"),
    ],
)
def test_what_cannot_be_done_right_says_why(stem, flags, cause, tmp_path):
    assert cause in refused("convert", perf_file(stem), tmp_path / "out", *flags)


@pytest.mark.parametrize("stem", ["intel-pt-4.14", "pipe-intel-pt-4.14"])
def test_a_hardware_trace_stays_or_goes_whole(stem, tmp_path):
    def others(path):
        return [body for kind, _, body in records(path) if kind != Record.SAMPLE]

    window = ["--start", "+1ms"]
    done = run("trim", perf_file(stem), tmp_path / "kept", *window, "--aux", "keep")
    assert "kept whole" in done.stderr
    assert others(tmp_path / "kept") == others(perf_file(stem))
    run("trim", perf_file(stem), tmp_path / "dropped", *window, "--aux", "drop")
    kinds = {kind for kind, _, _ in records(tmp_path / "dropped")}
    assert not kinds & {Record.AUXTRACE, Record.AUXTRACE_INFO, Record.AUX}
    assert Feature.AUXTRACE not in recording(tmp_path / "dropped").features
    assert run("events", perf_file(stem), *window).stdout == run("events", tmp_path / "kept").stdout


def test_a_hardware_trace_can_be_dropped_with_no_window(tmp_path):
    run("convert", perf_file("intel-pt-4.14"), tmp_path / "out", "--aux", "drop")
    assert script(tmp_path / "out") == script(perf_file("intel-pt-4.14"), "--no-itrace") != []


def test_the_totals_of_perf_stat_are_not_listed_as_no_events():
    assert "perf stat record" in refused("events", perf_file("x86_64-stat-record"))


def test_the_common_span_starts_where_every_cpu_has_samples():
    with tracekit.open(perf_file("x86_64-overwrite")) as trace:
        firsts = {event.cpu: event.time for event in reversed(list(trace.events()))}
        assert next(trace.trim(common_span=True).events()).time == max(firsts.values())


def deferred(time, cookie):
    return side(Record.CALLCHAIN_DEFERRED, struct.pack("<QQQ", cookie, 1, 0x400), time)


@pytest.mark.parametrize("flags", [Flag.DEFER_CALLCHAIN, 0])
def test_a_deferred_chain_may_be_written_before_its_sample(flags, tmp_path):
    chained = [sample(time, 1, 2, CONTEXT_USER_DEFERRED, time * 100) for time in (5, 8)]
    listing = [[deferred(7, 500), deferred(9, 800)], chained]
    trace = tracekit.Trace(toy(listing, TIMED | Sample.CALLCHAIN, flags=flags))
    for each in (trace.trim(4, 6), trace.split(3)[0]):
        each.save(tmp_path / "out", force=True)
        assert [time for _, time, _ in records(tmp_path / "out")] == [7, 5]


def test_a_filter_drops_a_deferred_chain_with_its_sample(tmp_path):
    chained = [sample(time, time, 2, CONTEXT_USER_DEFERRED, time * 100) for time in (5, 8)]
    listing = [[chained[0], deferred(7, 500), chained[1], deferred(9, 800)]]
    trace = tracekit.Trace(toy(listing, TIMED | Sample.CALLCHAIN, flags=Flag.DEFER_CALLCHAIN))
    trace.filter(where="perf_tgid == 5").save(tmp_path / "out")
    assert [time for _, time, _ in records(tmp_path / "out")] == [5, 7]


def test_a_deferred_chain_follows_its_sample(tmp_path):
    chained = [sample(time, 1, 2, CONTEXT_USER_DEFERRED, time * 100) for time in (1, 5, 8)]
    listing = [chained[0], deferred(2, 100), chained[1], deferred(7, 500), chained[2]]
    held = toy([listing, [deferred(9, 800)]], TIMED | Sample.CALLCHAIN, flags=Flag.DEFER_CALLCHAIN)
    tracekit.Trace(held).trim(4, 6).save(tmp_path / "out")
    assert [time for _, time, _ in records(tmp_path / "out")] == [5, 7]


def test_inherited_counters_are_rebased_by_thread():
    readings = [(1, 1, 10), (2, 2, 3), (3, 1, 25), (4, 2, 7)]
    listing = [sample(time, tid, total, 77) for time, tid, total in readings]
    held = toy([listing], TIMED | Sample.READ, Read.ID, Flag.INHERIT, ids=[(77,)])
    assert [e.fields["perf_period"] for e in tracekit.Trace(held).trim(3).events()] == [15, 4]
    backward = toy([listing], TIMED | Sample.READ, Read.ID, Flag.WRITE_BACKWARD, ids=[(77,)])
    with pytest.raises(UnsupportedError, match="--overwrite"):
        tracekit.Trace(backward).trim(3)


def blocks(lines):
    """Each sample's line, with its call chain's."""
    return re.findall(r"^[^\t\n].*(?:\n\t.*)*", "\n".join(lines), re.M)


@pytest.mark.parametrize(
    ("stem", "selection", "flags"),
    [
        ("x86_64-callchain", {"cpus": "1,3"}, ["--cpu", "1,3"]),
        ("x86_64-callchain", {"comms": "busybox"}, ["--comms", "busybox"]),
        ("x86_64-zstd", {"comms": "pool:1"}, ["--comms", "pool:1"]),
        ("x86_64-group-leader", {"comms": "ping"}, ["--comms", "ping"]),
        ("x86_64-pipe", {"comms": "pool*"}, ["--comms", "pool,pool:0,pool:1,pool:2"]),
    ],
)
def test_a_filter_prints_what_perf_prints_of_the_selection(stem, selection, flags, tmp_path):
    with tracekit.open(perf_file(stem)) as trace:
        trace.filter(**selection).save(tmp_path / "out")
    assert script(tmp_path / "out") == script(perf_file(stem), *flags) != []


@pytest.mark.parametrize("stem", ["x86_64-callchain", "x86_64-group-leader", "i686-3.4"])
def test_each_process_and_thread_keeps_its_samples_as_they_were(stem, tmp_path):
    with tracekit.open(perf_file(stem)) as trace:
        tasks = sorted({(e.fields["perf_tgid"], e.pid) for e in trace.events() if e.pid > 0})
        pid, tid = max(tasks, key=lambda task: task[0] != task[1])
        for name, number in (("pid", pid), ("tid", tid)):
            trace.filter(**{f"{name}s": number}).save(tmp_path / name)
            assert script(tmp_path / name) == script(perf_file(stem), f"--{name}", number) != []


@pytest.mark.parametrize("stem", ["x86_64-group-leader", "x86_64-multi-event", "lost-samples-4.4"])
def test_each_event_can_be_kept_alone(stem, tmp_path):
    whole = blocks(script(perf_file(stem)))
    with tracekit.open(perf_file(stem)) as trace:
        names = [event.name for event in trace.events()]
        for name in set(names):
            trace.filter(re.split("[:/]", name)[0]).save(tmp_path / "out", force=True)
            expected = [text for text, each in zip(whole, names, strict=True) if each == name]
            assert blocks(script(tmp_path / "out")) == expected


def test_a_task_keeps_the_switches_that_name_its_threads(tmp_path):
    path = perf_file("x86_64-pipe-tracepoints")
    with tracekit.open(path) as trace:
        found = list(trace.events())
        pid = next(e.fields["perf_tgid"] for e in found if e.comm == "pool:1")
        threads = {e.pid for e in found if e.fields["perf_tgid"] == pid and e.pid > 0}
        trace.filter(pids=pid).save(tmp_path / "out")
    wanted = [
        e.fields["perf_tgid"] == pid
        or any(e.fields.get(name) in threads for name in ("prev_pid", "next_pid", "pid"))
        for e in found
    ]
    expected = [text for text, keep in zip(blocks(script(path)), wanted, strict=True) if keep]
    assert len(threads) > 1
    assert blocks(script(tmp_path / "out")) == expected


def test_a_task_filter_leaves_nothing_of_other_tasks(tmp_path):
    path, out = perf_file("x86_64-switch-namespaces"), tmp_path / "out"
    run("filter", path, out, "--comm", "ping")
    assert b"file writer" in path.read_bytes()
    assert b"file writer" not in out.read_bytes()
    switches = ["--show-switch-events", "-F", "comm,tid,time"]
    assert {line.split()[0] for line in script(out, *switches)} == {"ping"}
    before, after = (perf("buildid-list", "-f", "-i", each) for each in (path, out))
    assert after == before  # its ancestors ran all the other programs
    run("filter", path, out, "--pid", "1", "--allow-empty", "--force")
    paths = [line.split()[1] for line in perf("buildid-list", "-f", "-i", out).splitlines()]
    assert paths == ["[kernel.kallsyms]", "/bin/busybox", "[vdso]"]


def test_a_task_filter_also_prunes_the_names_in_the_tracing_data(tmp_path):
    path = perf_file("x86_64-lost")
    held = recording(path)
    tid = next(event.pid for event in tracekit.Trace(held).events() if event.comm == "ping")
    saved = tracing_data(held).replace(Part.CMDLINES, b"77777 secret\n%d ping\n" % tid)
    tracekit.Trace(with_tracing(held, saved)).filter(comms="ping").save(tmp_path / "out")
    assert tracing_data(recording(tmp_path / "out")).read(Part.CMDLINES) == b"%d ping\n" % tid
    assert script(tmp_path / "out") == script(path, "--comms", "ping") != []


def test_losses_outlive_the_events_around_them():
    with tracekit.open(perf_file("x86_64-lost")) as trace:
        assert trace.filter("cpu-clock").stats()["lost"] == trace.stats()["lost"]
        with pytest.raises(EmptyError):
            trace.filter(where="id == 99999")


def test_many_tasks_take_little_memory():
    tasks = Tasks()
    tracemalloc.start()
    for tid in range(1000, 6000):
        tasks.learn([Fork(tid, tid, tid, tid - 1, tid - 1), Comm(tid, tid, tid, b"cc")])
        tasks.learn(Map(tid, tid, 0, 1, 0, b"/lib/%d" % each, b"") for each in range(5))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 5000 * 120
    assert tasks.with_ancestors([1002]) == {999, 1000, 1001, 1002}


def test_a_task_filter_drops_the_symbols_that_simpleperf_stored_for_others(tmp_path):
    def sized(entries):
        return b"".join(struct.pack("<I", len(entry)) + entry for entry in entries)

    mine, other = b"/bin/mine", b"/secret" * 20
    older = [path + b"\0symbols" for path in (other, mine)]
    newer = [b"\n\x8c\1" + other + b"\x10\2", b"\n\x09" + mine + b"\x10\2"]
    builder = tracekit.PerfBuilder().feature(128, sized(older)).feature(132, sized(newer))
    builder.feature(129, b"simpleperf_version\0001\0")
    for pid, path in enumerate((mine, other), 1):
        builder.map(pid, path.decode(), 0x1000, 0x1000).sample(pid, pid=pid)
    builder.build().filter(pids=1).save(tmp_path / "out")
    features = recording(tmp_path / "out").features
    assert [features[bit].load() for bit in (128, 132)] == [sized(older[1:]), sized(newer[1:])]
    assert b"secret" not in (tmp_path / "out").read_bytes()
