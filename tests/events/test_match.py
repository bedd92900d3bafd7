import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracekit.errors import UsageError
from tracekit.events.match import Follower, Matcher
from tracekit.events.roster import CLONE_THREAD, Census
from tracekit.model.selection import Selection

from support.toy_events import row, toy_batch, toy_catalog

CATALOG = toy_catalog()
HARDIRQ, SOFTIRQ = 0x08, 0x10


def kept(rows, saved=None, process_field=None, **selection):
    batch = toy_batch(rows)
    census = Census(CATALOG)
    census.add(batch)
    matcher = Matcher(CATALOG, Selection.of(**selection), census.roster(saved), process_field)
    return [index for index, keep in enumerate(matcher.mask(batch)) if keep]


EVENTS = [row("sched_switch"), row("sched_wakeup"), row("tick"), row("no format")]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("sched_switch", [0]),
        ("sched:sched_switch", [0]),
        ("sched/sched_switch", [0]),
        ("sched", [0, 1]),
        ("sched:", [0, 1]),
        ("sched:*", [0, 1]),
        ("*:*wake*", [1]),
        ("tick,sched_w?keup", [1, 2]),
    ],
)
def test_event_patterns(pattern, expected):
    assert kept(EVENTS, events=pattern) == expected
    assert kept(EVENTS, exclude_events=pattern) == [i for i in range(4) if i not in expected]


def test_exclusion_wins():
    assert kept(EVENTS, events="sched", exclude_events="sched_switch") == [1]


@pytest.mark.parametrize(
    ("selection", "hint"),
    [
        ({"events": "sched_swich"}, "did you mean sched_switch"),
        ({"events": "tick,shed:sched_wakeup"}, "did you mean sched:sched_wakeup"),
        ({"exclude_events": "TICK"}, "--exclude-event: toy.dat .* did you mean tick"),
        ({"instances": "nett"}, "did you mean net"),
        ({"instances": "zzz"}, "it has 'top', 'net'"),
        ({"events": "tick", "where": "u8 == 1"}, "no selected event .* has a field 'u8'"),
    ],
)
def test_misspelt_names(selection, hint):
    with pytest.raises(UsageError, match=hint):
        kept([], **selection)


def test_marks_stay_on_selected_streams():
    rows = [
        row("lost"),
        row("tick"),
        row("lost", cpu=1),
        row("lost", buffer=1),
        row("lost", cpu=-1),
    ]
    assert kept(rows, events="numbers", tids=9, where="u8 == 1") == [0, 2, 3, 4]
    assert kept(rows, cpus=0, instances="top") == [0, 1, 4]


def test_switches_and_wakeups_that_name_the_task_stay():
    rows = [
        row("tick", 5),
        row("tick", 6),
        row("sched_wakeup", 6, pid=5),
        row("sched_switch", 6, prev_pid=6, next_pid=5),
        row("sched_switch", 6, prev_pid=6, next_pid=7),
        row("task_newtask", 6, pid=5),
    ]
    assert kept(rows, tids=5) == kept(rows, pids=5) == [0, 2, 3]
    assert kept(rows, {5: b"five"}, comms="fi*") == [0, 2, 3]
    assert kept(rows, tids=5, events="sched_wakeup") == [2]


def test_a_process_has_its_threads_until_their_ids_are_used_again():
    rows = [
        row("tick", 13),
        row("task_newtask", 10, pid=11, clone_flags=CLONE_THREAD | 0x100),
        row("task_newtask", 11, pid=12, clone_flags=CLONE_THREAD),
        row("task_newtask", 10, pid=20, clone_flags=0x100),
        row("tick", 12),
        row("tick", 20),
        row("tick", 13),
        row("user_stack", 13, tgid=10),
        row("task_newtask", 20, pid=12),
        row("tick", 12),
        row("words", 30, tgid=10),
    ]
    assert kept(rows, pids=10) == [0, 1, 2, 3, 4, 6, 7]
    assert kept(rows, pids=10, process_field="tgid")[-1] == 10
    assert kept(rows, tids=10) == [1, 3]


def test_a_task_has_its_listed_name_throughout_and_others_while_they_last():
    rows = [
        row("tick", 5),
        row("sched_wakeup", 1, pid=5, comm=b"sh"),
        row("tick", 5),
        row("sched_wakeup", 1, pid=5, comm=b"ls"),
        row("tick", 5),
    ]
    assert kept(rows, {5: b"ls"}, comms="ls") == [0, 1, 2, 3, 4]
    assert kept(rows, {5: b"ls"}, comms="sh") == [0, 1, 2]
    assert kept(rows, {5: b"ls"}, where="COMM == sh") == [0, 2]
    assert kept(rows, comms="ls") == [3, 4]


@pytest.mark.parametrize("name", ["gnome-terminal-server", "[pool]", "a,b", "file writer"])
def test_task_names_as_users_know_them(name):
    assert kept([row("tick", 5), row("tick", 6)], {5: name.encode()[:15]}, comms=name) == [0]


def test_many_tasks():
    rows = [row("sched_wakeup", pid=tid, comm=b"t%d" % (tid % 7)) for tid in range(2, 700)]
    assert kept(rows, comms="t3") == [tid - 2 for tid in range(2, 700) if tid % 7 == 3]


STACKED = [
    row("kernel_stack"),
    row("tick"),
    row("kernel_stack"),
    row("user_stack"),
    row("numbers"),
    row("kernel_stack"),
    row("user_stack"),
]


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({"events": "tick"}, [1, 2, 3]),
        ({"exclude_events": "tick"}, [0, 4, 5, 6]),
        ({"events": "*", "exclude_events": "tick"}, [0, 4, 5, 6]),
        ({"where": "u8 == 0"}, [4, 5, 6]),
        ({"events": "tick", "exclude_events": "kernel_stack"}, [1, 3]),
        ({"events": "kernel_stack"}, [0, 2, 5]),
        ({"events": "tick,user_stack"}, [1, 2, 3, 6]),
        ({"where": "size == 0"}, [0, 2, 5]),
    ],
)
def test_stacks_follow_their_events(selection, expected):
    assert kept(STACKED, **selection) == expected


def test_an_interrupt_may_come_between_an_event_and_its_stack():
    rows = [
        row("tick"),
        row("numbers", common_flags=HARDIRQ),
        row("kernel_stack", common_flags=HARDIRQ),
        row("kernel_stack"),
    ]
    assert kept(rows, events="tick") == [0, 3]
    assert kept(rows, events="numbers") == [1, 2]


def test_a_stack_after_a_gap_has_no_owner():
    assert kept([row("tick"), row("lost"), row("kernel_stack")], events="tick") == [0, 1]


ROWS = st.builds(
    row,
    st.sampled_from(["tick", "numbers", "kernel_stack", "user_stack", "lost"]),
    st.sampled_from([1, 2]),
    common_flags=st.sampled_from([0, SOFTIRQ, HARDIRQ, 0x48]),
)


@given(
    st.lists(st.lists(ROWS, max_size=4), max_size=5),
    st.sampled_from([{"events": "tick"}, {"tids": 1}, {"events": "tick,user_stack", "tids": 2}]),
)
def test_where_batches_end_does_not_matter(pieces, selection):
    matcher, follower = Matcher(CATALOG, Selection.of(**selection)), Follower()
    masks = [follower.mask(matcher.judge(toy_batch(rows))) for rows in pieces]
    assert b"".join(masks) == matcher.mask(toy_batch([r for rows in pieces for r in rows]))


def test_a_name_ends_where_an_earlier_one_returns():
    names = [b"a", b"b", b"a", b"c"]
    rows = [r for name in names for r in (row("sched_wakeup", pid=5, comm=name), row("tick", 5))]
    assert kept(rows, comms="b") == [2]
    assert kept(rows, comms="c") == [6, 7]
