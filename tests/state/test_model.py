"""What each kind of event does to the state, on traces small enough to follow by hand."""

import pytest

import tracekit

from support.scheduling import THREAD, Scene, modes, running, task


def test_a_task_sleeps_wakes_and_runs():
    scene = Scene().switch(100, 0, 10).switch(200, 10, 20, "D")
    scene.does(300, 20, "sched_waking", pid=10).does(310, 20, "sched_wakeup", pid=10)
    trace = scene.switch(400, 20, 10, "R+").switch(450, 10, 0).build()
    keys = ("status", "letter", "since", "cpu_time")
    assert task(trace, 99, 10, *keys) is None
    assert task(trace, 100, 10, *keys) == ("running", None, 100, 0)
    assert task(trace, 199, 10, *keys) == ("running", None, 100, 99)
    assert task(trace, 299, 10, *keys) == ("blocked", "D", 200, 100)
    assert task(trace, 399, 10, *keys) == ("runnable", "R", 300, 100)
    assert task(trace, 450, 10, *keys) == ("blocked", "S", 450, 150)
    assert task(trace, 450, 20, *keys) == ("runnable", "R+", 400, 200)
    assert [running(trace, time)[0] for time in (99, 100, 200, 450)] == [None, 10, 20, 0]


def test_waking_a_task_that_never_slept_changes_nothing():
    scene = Scene().switch(100, 0, 10).does(150, 20, "sched_waking", 1, pid=10)
    trace = scene.switch(200, 10, 0).does(210, 20, "sched_wakeup", 1, pid=10).build()
    assert task(trace, 150, 10, "status", "since") == ("running", 100)
    assert task(trace, 210, 10, "status", "since") == ("runnable", 210)


def test_the_first_event_of_a_cpu_names_its_task_but_not_since_when():
    trace = Scene().marker(100, "hello", 1, 20).switch(200, 0, 10).build()
    assert running(trace, 150) == [None, 20]
    assert task(trace, 150, 20, "comm", "since", "modes", "kind") == ("twenty", None, [], None)


def test_time_past_the_end_is_charged_to_nobody():
    trace = Scene().switch(100, 0, 10).marker(200, "last", 0, 10).build()
    assert task(trace, 10**9, 10, "cpu_time") == 100
    assert "ends at 0.000000200" in trace.state_at(10**9).notes[0]
    assert "starts at 0.000000100" in trace.state_at(5).notes[0]
    assert trace.state_at(200).notes == []


def test_forks_give_parents_groups_and_kinds():
    scene = Scene().switch(100, 0, 10).fork(110, 10, 11).fork(120, 10, 12, THREAD)
    scene.switch(200, 10, 11).fork(210, 11, 13, THREAD).fork(220, 2, 40, 0x800700, cpu=1)
    trace = scene.build()
    keys = ("parent", "tgid", "kind", "created", "status")
    assert task(trace, 111, 11, *keys) == (10, 11, "user", 110, "new")
    assert task(trace, 300, 12, *keys) == (10, None, "user", 120, "runnable")
    assert task(trace, 300, 13, *keys) == (11, 11, "user", 210, "runnable")
    assert task(trace, 300, 40, *keys) == (2, 40, "kernel", 220, "runnable")
    assert [t["pid"] for t in trace.state_at(300, pids=10)["tasks"]] == [10, 12]
    assert [t["pid"] for t in trace.state_at(300, pids=11)["tasks"]] == [11, 13]


def test_a_task_may_sleep_after_its_exit_event_and_goes_when_freed():
    scene = Scene().switch(100, 0, 10).does(110, 10, "sched_process_exit", pid=10)
    scene.switch(120, 10, 0, "D").switch(130, 0, 10).switch(140, 10, 0, "Z")
    trace = scene.does(150, 0, "sched_process_free", pid=10).build()
    assert task(trace, 120, 10, "status", "exiting") == ("blocked", True)
    assert task(trace, 140, 10, "status", "letter", "cpu_time") == ("exited", "Z", 30)
    assert task(trace, 150, 10, "status") is None


def test_a_reused_pid_is_a_new_task_which_the_old_ones_free_leaves_alone():
    scene = Scene().switch(100, 0, 10).switch(200, 10, 20, "X").fork(300, 20, 10)
    trace = scene.does(400, 20, "sched_process_free", pid=10).build()
    assert task(trace, 400, 10, "status", "cpu_time", "created") == ("runnable", 0, 300)


@pytest.mark.parametrize("witnessed", [False, True])
def test_exec_from_a_thread_takes_over_the_leaders_pid(witnessed):
    scene = Scene().switch(50, 0, 30).switch(100, 30, 10).fork(110, 10, 11, THREAD)
    scene.switch(200, 0, 11, cpu=1).does(210, 11, "sys_enter", 1, id=59).switch(300, 10, 0, "Z")
    if witnessed:
        scene.does(390, 10, "task_rename", 1, pid=10, newcomm="fresh")
    scene.does(400, 10, "sched_process_exec", 1, pid=10, old_pid=11)
    trace = scene.does(500, 0, "sched_process_free", pid=10).build()
    assert [running(trace, time) for time in (350, 500)] == [[0, 11], [0, 10]]
    assert task(trace, 500, 11, "status") is None
    assert task(trace, 500, 10, "tgid", "created", "since", "cpu_time") == (10, 110, 200, 300)
    assert modes(trace, 500, 10)[-1] == ("syscall", 59, 210)
    assert task(trace, 500, 30, "status") == "blocked"
    assert not witnessed or task(trace, 500, 10, "comm") == "fresh"


def test_names_follow_switches_and_renames_even_with_no_pid_field():
    scene = Scene().format("task:task_rename", {"oldcomm": "char[16]", "newcomm": "char[16]"})
    scene.switch(100, 0, 10, next_comm="first").does(110, 10, "task:task_rename", newcomm="second")
    trace = scene.switch(120, 10, 0, prev_comm=b"th\xffird").build()
    names = [task(trace, time, 10, "comm") for time in (100, 110, 120)]
    assert names == ["first", "second", "th\udcffird"]


def test_modes_nest_and_stay_with_their_task():
    scene = Scene().switch(100, 0, 10).does(110, 10, "sys_exit").does(120, 10, "sys_enter", id=7)
    scene.does(130, 10, "softirq_entry", vec=3)
    scene.event(140, "irq_handler_entry", {"irq": 24, "name": "disk"}, pid=10)
    scene.does(150, 10, "irq_handler_exit").does(160, 10, "softirq_exit").switch(170, 10, 0)
    scene.does(180, 0, "softirq_entry", vec=1).does(185, 0, "softirq_exit")
    trace = scene.switch(190, 0, 10).does(200, 10, "sys_exit").build()
    stack = [("user", None, 110), ("syscall", 7, 120), ("softirq", "NET_RX", 130)]
    assert modes(trace, 105, 10) == []
    assert modes(trace, 140, 10) == [*stack, ("irq", "disk", 140)]
    assert modes(trace, 150, 10) == stack
    assert modes(trace, 180, 10) == stack[:2]
    assert modes(trace, 200, 10) == [("user", None, 200)]
    shown = [trace.state_at(time)["cpus"][0]["mode"] for time in (105, 140, 170, 180, 190)]
    assert shown == [None, "irq", "idle", "softirq", "syscall"]


def test_a_syscall_that_is_traced_twice_counts_once_and_gains_its_name():
    scene = Scene().format("syscalls:sys_enter_read", {"__syscall_nr": "int"})
    scene.format("irq_vectors:local_timer_entry", {"vector": "int"}).switch(100, 0, 10)
    scene.does(110, 10, "sys_enter", id=0).does(111, 10, "sys_enter_read")
    trace = scene.does(120, 10, "local_timer_entry", vector=236).build()
    assert modes(trace, 120, 10)[1:] == [("syscall", "read", 110), ("irq", "local_timer", 120)]


def test_syscalls_whose_exits_were_not_recorded_are_not_shown():
    scene = Scene().switch(100, 0, 10).does(110, 10, "sys_enter").does(120, 10, "sys_enter")
    assert modes(scene.build(), 120, 10) == []


def test_instances_add_up_and_their_copies_count_once():
    scene = Scene().instance("a").instance("b").switch(100, 0, 10).switch(101, 0, 10, instance="a")
    scene.does(110, 10, "sys_enter", 0, "b", id=3)
    trace = scene.switch(200, 10, 20).switch(201, 10, 20, instance="a").build()
    assert [running(trace, time) for time in (100, 200, 201)] == [[10, None], *[[20, None]] * 2]
    assert task(trace, 201, 10, "status", "since", "cpu_time") == ("blocked", 200, 100)
    assert modes(trace, 201, 10)[-1] == ("syscall", 3, 110)


def test_lost_events_void_their_cpu_and_whatever_could_have_run_there():
    scene = Scene().switch(50, 0, 30).switch(60, 0, 20, cpu=1).switch(100, 30, 10)
    scene.lost(500, 7).marker(500, "back", 0, 10).switch(600, 10, 30)
    trace = scene.build()
    assert [running(trace, time) for time in (100, 101, 500)] == [[10, 20], [None, 20], [10, 20]]
    assert task(trace, 100, 30, "status") == "blocked"
    assert task(trace, 300, 30, "status", "letter", "since") == ("unknown", None, None)
    assert task(trace, 600, 10, "status", "cpu_time") == ("blocked", 100)


def test_an_event_of_another_task_proves_that_switches_are_missing():
    scene = Scene().switch(50, 0, 30).switch(100, 30, 10).marker(150, "here", 0, 10)
    trace = scene.marker(200, "not ten", 0, 20).switch(300, 20, 10).switch(400, 10, 0).build()
    shown = [running(trace, time)[0] for time in (149, 150, 151, 200, 201, 300)]
    assert shown == [10, 10, None, 20, None, 10]
    assert [task(trace, time, 30, "status") for time in (150, 151)] == ["blocked", "unknown"]
    assert task(trace, 199, 10, "status", "cpu_time") == ("unknown", 50)
    assert task(trace, 250, 10, "status", "cpu_time") == ("unknown", 50)
    assert task(trace, 250, 20, "status") == task(trace, 250, 30, "status") == "unknown"


def test_where_switches_keep_missing_a_task_that_left_unseen_is_not_believed():
    scene = Scene(cpus=1)
    for time, before in ((100, 0), (200, 20), (300, 30), (400, 0)):  # only those of task 10
        scene.switch(time, before, 10).switch(time + 50, 10, 0)
    assert [running(scene.build(), time)[0] for time in (320, 370, 420, 470)] == [10, None] * 2
    for time in range(500, 1500):
        scene.switch(time * 10, 0, 10).switch(time * 10 + 5, 10, 0)
    assert running(scene.build(), 14_997) == [0]


def test_a_task_that_turns_up_elsewhere_has_left_its_cpu():
    trace = Scene().switch(100, 0, 10).switch(200, 0, 10, cpu=1).build()
    assert running(trace, 200) == [None, 10]


def test_events_in_the_middle_of_a_switch_contradict_nothing():
    scene = Scene().format("tlb:tlb_flush", {"pages": "int"}).switch(100, 10, 20)
    scene.stack(101, ["schedule"], 0, 10).does(102, 10, "tlb_flush", common_flags=1)
    trace = scene.marker(200, "end", 0, 20).build()
    assert running(trace, 150)[0] == 20
    assert task(trace, 150, 10, "status") == "blocked"


def test_a_coarse_clock_may_put_an_arrival_before_the_departure():
    scene = Scene().switch(100, 0, 10, cpu=1).switch(200, 0, 10).switch(200, 10, 0, "R", cpu=1)
    scene.switch(300, 10, 0).switch(400, 0, 20)
    trace = scene.switch(400, 0, 20, cpu=1).switch(400, 20, 0, "R", cpu=1).build()
    assert running(trace, 250) == [10, 0]
    assert task(trace, 300, 10, "cpu_time") == 200
    assert running(trace, 400) == [20, 0]


def test_many_tasks_and_names_outgrow_the_first_tables():
    scene = Scene(cpus=1).switch(1, 0, 1)
    for pid in range(1, 2500):
        scene.switch(pid + 1, pid, pid + 1, prev_comm=f"task-{pid}")
        if pid % 3 == 0:
            scene.does(pid + 1, pid + 1, "sched_process_free", pid=pid - 1)
    tasks = scene.build().state_at(9999)["tasks"][:-1]
    left = [pid for pid in range(1, 2500) if pid % 3 != 2]
    assert [(t["pid"], t["comm"]) for t in tasks] == [(pid, f"task-{pid}") for pid in left]


def test_only_the_latest_exited_tasks_stay_where_none_is_freed():
    scene = Scene(cpus=1)
    for pid in range(1, 32_770):
        scene.switch(pid, pid, pid + 1, "X")
    found = scene.build().state_at(10**6, tids="1,16384,16385,32769")["tasks"]
    assert [each["pid"] for each in found] == [16_385, 32_769]


def test_a_choice_narrows_both_tables():
    scene = Scene().switch(100, 0, 10).switch(100, 30, 20, cpu=1)
    trace = scene.build()

    def chosen(**choice):
        state = trace.state_at(100, **choice)
        return [cpu["cpu"] for cpu in state["cpus"]], [each["pid"] for each in state["tasks"]]

    assert chosen(cpus=1) == ([1], [20, 30])
    assert chosen(pids="10") == ([0], [10])
    assert chosen(comms="t[wh]*") == ([1], [20, 30])
    assert chosen(cpus=0, comms="twenty") == ([], [])


def test_a_choice_of_cpus_passes_over_tasks_that_have_not_run():
    trace = Scene().switch(100, 0, 10).does(110, 10, "sched_waking", pid=20).build()
    assert [each["pid"] for each in trace.state_at(110, cpus=0)["tasks"]] == [10]
    assert "nothing matches the selection" in trace.state_at(110, cpus=9).notes[0]


def test_a_trace_without_the_scheduler_names_what_to_record():
    trace = Scene().format("sched_switch").marker(100, "only this", 0, 10).build()
    with pytest.raises(tracekit.UnsupportedError, match=r"no scheduler events.*sched:sched_switch"):
        trace.state_at(100)
