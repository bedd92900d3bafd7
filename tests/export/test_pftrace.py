"""Perfetto's trace processor reads each export. It starts slowly, so a test asks much at once."""

import re
import struct
from collections import Counter

import pytest

import tracekit
from tracekit import TraceBuilder, UnsupportedError

from support.command import run
from support.corpus import corpus_file, corpus_names
from support.judges import readable, report
from support.tables import some_of
from support.trace_processor import need_package, query

ERRORS = "select name, sum(value) from stats where severity = 'error' and value group by name"
EVENTS = "select ts, cpu, tid, e.name from ftrace_event e join thread using (utid)"
SCHED = "select cpu, ts, tid, dur, end_state from sched join thread using (utid) order by sched.id"
SLICES = "select name, ts, dur, depth from slice order by ts, depth"
ARGS = """select e.name, key, ifnull(int_value, string_value) from ftrace_event e
          join args using (arg_set_id) order by e.id, args.id"""
TWINS = {"sched_waking", "sys_enter", "sys_exit"}
SWITCH = re.compile(
    r"\[(\d+)\](?: [^\s\d]\S{4})? *([\d.]+): sched_switch: .*prev_pid=(\d+) .*next_pid=(\d+) "
)


@pytest.fixture(autouse=True)
def library():
    need_package("perfetto")


def machine(**options):
    return TraceBuilder(**options).option("uname", "Linux box 6.1.0 x86_64")


def exported(trace, folder, **statements):
    trace.export(folder / "out.pftrace")
    found = query(folder / "out.pftrace", errors=ERRORS, **statements)
    assert found.pop("errors") == []
    return found


def switch(builder, time, prev, following, state="S", **options):
    fields = {"prev_pid": prev, "next_pid": following, "prev_state": state}
    fields |= {"prev_comm": f"t{prev}", "next_comm": f"t{following}"}
    builder.event(time, "sched_switch", fields, pid=prev, **options)


def reported_switches(path):
    """By CPU, each switch as its time, the task before and the task after."""
    switches = {}
    for match in filter(None, map(SWITCH.search, report(path))):
        cpu, *rest = (int(number.replace(".", "")) for number in match.groups())
        switches.setdefault(cpu, []).append(tuple(rest))
    return switches


JUDGED = "arm32-sched", "raspberrypi", "s390x-lost", "stacks-6.9", "tsc2nsec", "all-events"


@pytest.mark.parametrize("name", some_of(corpus_names(".dat"), *JUDGED))
def test_no_event_is_missing_and_sched_agrees_with_trace_cmd(name, tmp_path):
    with tracekit.open(corpus_file(name)) as trace:
        trace.export(tmp_path / "out.pftrace")
        events = Counter((e.time, e.cpu, e.pid, e.name) for e in trace.events())
        instances = {e.instance for e in trace.events() if e.name == "sched_switch"}
    found = query(tmp_path / "out.pftrace", errors=ERRORS, events=EVENTS, sched=SCHED)
    twins = TWINS - {key[3] for key in events}
    assert Counter(row for row in found["events"] if row[3] not in twins) == events

    assert len(instances) <= 1
    expected, breaks = [], 0
    for cpu, switches in reported_switches(readable(corpus_file(name), tmp_path)).items():
        for (time, _, task), after in zip(switches, [*switches[1:], None], strict=True):
            joins = after and after[1] == task
            expected.append((cpu, time, task, after[0] - time if joins else -1))
            breaks += bool(after) and not joins
    assert sorted(row[:4] for row in found["sched"]) == sorted(expected)
    # Where the recording lost or filtered out a switch, Perfetto says so.
    assert found["errors"] == [("mismatched_sched_switch_tids", breaks)] * bool(breaks)


@pytest.mark.parametrize("options", [{}, {"byte_order": "big", "long_size": 4}])
def test_kernel_events_become_tracks(options, tmp_path):
    builder = machine(cpus=2, **options).task(30, "quiet")
    builder.symbol(0x1000, "outer").symbol(0x2000, "inner").symbol(0x3000, "_etext")
    switch(builder, 100, 0, 10, "R")
    builder.event(110, "irq_handler_entry", {"irq": 5, "name": "eth0"}, pid=10)
    builder.event(120, "irq_handler_exit", {"irq": 5, "ret": 1}, pid=10)
    builder.event(130, "softirq_entry", {"vec": 1}, pid=10)
    builder.event(140, "softirq_exit", {"vec": 1}, pid=10)
    builder.event(150, "sys_enter", {"id": 0, "args": [1, 2, 3, 4, 5, 6]}, pid=10)
    builder.event(160, "sys_exit", {"id": 0, "ret": -11}, pid=10)
    builder.marker(170, "B|10|draw", pid=10).marker(180, "E|10", pid=10)
    builder.marker(181, "C|10|queue|3", pid=10).marker(182, "Begin, in words", pid=10)
    for time, side, function in [(190, "entry", 1), (191, "entry", 2), (193, "exit", 2)]:
        builder.event(time, f"funcgraph_{side}", {"func": function << 12}, pid=10)
    builder.event(199, "funcgraph_exit", {"func": 0x1000}, pid=10)
    switch(builder, 200, 10, 0)
    builder.event(210, "cpu_frequency", {"state": 800_000, "cpu_id": 1}, cpu=1, pid=30)
    builder.event(220, "cpu_idle", {"state": 2, "cpu_id": 1}, cpu=1)
    builder.event(230, "sched_wakeup", {"pid": 10, "comm": "t10"}, cpu=1, pid=30)
    switch(builder, 250, 0, 10, "R")
    found = exported(
        builder.build(),
        tmp_path,
        slices=SLICES,
        counters="select name, ts, value from counter join track t on t.id = track_id order by ts",
        names="select tid, name from thread where tid > 0 order by tid",
        states="""select s.ts, s.state, waker.tid from thread_state s join thread t using (utid)
                  left join thread waker on waker.utid = waker_utid where t.tid = 10 order by 1""",
        args=ARGS,
    )
    assert found["slices"] == [
        ("IRQ (eth0)", 110, 10, 0),
        ("TIMER", 130, 10, 0),
        ("sys_read", 150, 10, 0),
        ("draw", 170, 10, 0),
        ("outer", 190, 9, 0),
        ("inner", 191, 2, 1),
    ]
    assert found["counters"] == [("queue", 181, 3), ("cpufreq", 210, 800_000), ("cpuidle", 220, 2)]
    assert found["names"] == [(10, "t10"), (30, "quiet")]
    assert found["states"] == [
        (100, "Running", None),
        (200, "S", None),
        (230, "R", 30),
        (250, "Running", None),
    ]
    assert {("sys_exit", "ret", -11), ("print", "buf", "Begin, in words\n")} < set(found["args"])


def test_other_events_show_their_fields(tmp_path):
    fields = {"n": "s8", "big": "u64", "text": "string", "list": "s16[]", "call_site": "pointer"}
    builder = machine().format("demo:all", fields, id=900).format("demo:bare", {})
    builder.format("mine:sched_switch", {"next_pid": "int"})  # a namesake draws nothing
    builder.symbol(0x1000, "outer").symbol(0x2000, "inner").symbol(0x3000, "_etext")
    values = {"n": -3, "big": 2**63 - 1, "text": "é\udcff" * 99, "list": [-1, 2]}
    builder.event(1, "demo:all", values | {"call_site": 0x1004}).stack(2, ["inner", "outer"])
    builder.event(3, "demo:bare").event(4, "mine:sched_switch", {"next_pid": 1})
    builder.record(5, struct.pack("<HHii", 900, 0, 0, 7)).record(6, struct.pack("<HHi", 901, 0, 0))
    trace = builder.build()
    found = exported(trace, tmp_path, args=ARGS, events=EVENTS, sched=SCHED)
    assert [row for row in found["args"] if row[1] != "size"] == [
        ("all", "n", -3),
        ("all", "big", 2**63 - 1),
        ("all", "text", "é\\xff" * 99),
        ("all", "list", "[-1,2]"),
        ("all", "call_site", "outer"),
        ("kernel_stack", "caller", "[inner,outer]"),
        ("bare", "common_pid", 0),
        ("sched_switch", "next_pid", 1),
        ("all", "n", 7),
        ("unknown:901", "raw", "8503000000000000"),
    ]
    assert (len(found["events"]), found["sched"]) == (6, [])
    assert trace.export(tmp_path / "again.pftrace").notes == [
        "fields that lie outside their record are left out: 4"
    ]


def test_only_markers_that_perfetto_can_parse_are_given_to_it(tmp_path):
    good = ["B|1|a|b", "E|1|a", "B|1|c", "E", "S|1|job|7", "F|1|job|7", "I|1|now", "N|1|lane|now"]
    good += ["G|1|lane|g|2", "H|1|lane|2", "C|1|level|-1"]
    bad = [
        "B|x|a",
        "B|1",
        "B|9999999999|a",
        "C|1|a|1.5",
        "S|1|job|x",
        "Eh",
        "|",
        "",
        "N|1|a",
        "H|1",
    ]
    builder = machine()
    for time, text in enumerate(good + bad, 1):
        builder.marker(time, text, pid=1)
    found = exported(builder.build(), tmp_path, slices=SLICES, args=ARGS)
    assert [row[0] for row in found["slices"]] == ["a|b", "c", "job", "now", "now", "g"]
    assert [row[2] for row in found["args"] if row[1] == "buf"] == [f"{t}\n" for t in good + bad]


def test_events_of_one_system_call_become_slices(tmp_path):
    builder = machine().format("syscalls:sys_enter_close", {"__syscall_nr": "int", "fd": "u64"})
    builder.format("syscalls:sys_exit_close", {"__syscall_nr": "int", "ret": "long"})
    builder.event(1, "sys_enter_close", {"__syscall_nr": 3, "fd": 9}, pid=1)
    builder.event(5, "sys_exit_close", {"__syscall_nr": 3, "ret": -9}, pid=1)
    found = exported(builder.build(), tmp_path, slices=SLICES, args=ARGS)
    assert found["slices"] == [("sys_close", 1, 4, 0)]
    assert {("sys_enter_close", "fd", 9), ("sys_exit_close", "ret", -9)} < set(found["args"])


def test_a_switch_recorded_by_two_instances_is_drawn_once(tmp_path):
    builder = machine().instance("copy")
    for time, prev, following in [(10, 0, 1), (20, 1, 2), (30, 2, 0)]:
        switch(builder, time, prev, following)
        switch(builder, time + 1, prev, following, instance="copy")
    found = exported(builder.build(), tmp_path, sched=SCHED, args=ARGS)
    assert [row[1:4] for row in found["sched"]] == [(10, 1, 10), (20, 2, 10), (30, 0, -1)]
    assert found["args"].count(("sched_switch", "common_instance", "copy")) == 3


@pytest.mark.parametrize("uname", [None, "Linux box 4.9.0 armv7l", "Linux box 6.1.0 x86_64"])
def test_states_follow_the_format_whatever_the_release(uname, tmp_path):
    builder = TraceBuilder().option("uname", uname) if uname else TraceBuilder()
    states = ["R", "R+", "S", "D", "T", "P", "I", "Z"]
    for task, state in enumerate(["R", *states]):
        switch(builder, task + 1, task, task + 1, state)
    found = exported(builder.build(), tmp_path, sched=SCHED)
    assert [row[4] for row in found["sched"]] == [*states, None]


def test_lost_events_are_flagged(tmp_path):
    builder = machine(cpus=3).lost(5, 12, cpu=2).marker(5, "a", cpu=2).lost(9).marker(9, "b")
    flagged = "select idx from stats where name = 'ftrace_cpu_has_data_loss' and value"
    assert exported(builder.build(), tmp_path, slices=SLICES, flagged=flagged) == {
        "slices": [("12 events lost on CPU 2", 5, 0, 0), ("Some events lost on CPU 0", 9, 0, 0)],
        "flagged": [(0,), (2,)],
    }


def test_what_perfetto_would_drop_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match="--cpu 0-1023"):
        TraceBuilder(cpus=1025).marker(1, "a", cpu=1024).build().export(tmp_path / "a.pftrace")
    with pytest.raises(UnsupportedError, match=r"9223372036\.854775808"):
        TraceBuilder().marker(2**63, "a").build().export(tmp_path / "a.pftrace")
    assert not list(tmp_path.iterdir())


def test_the_command_narrows_and_pipes_whatever_the_threads(tmp_path):
    machine(cpus=2).workload(events=20_000).build().save(tmp_path / "in.dat")
    flags = "--cpu", "1", "--start", "+1ms"
    run("export", tmp_path / "in.dat", tmp_path / "out.perfetto-trace", *flags, "--threads", "1")
    piped = run("export", tmp_path / "in.dat", "-", "--to", "perfetto", *flags, "--threads", "4")
    assert piped.stdout == (tmp_path / "out.perfetto-trace").read_bytes()
    with tracekit.open(tmp_path / "in.dat") as trace:
        kept = [(e.time, 1, e.pid, e.name) for e in trace.trim("+1ms").events() if e.cpu == 1]
    assert query(tmp_path / "out.perfetto-trace", events=EVENTS)["events"] == kept
