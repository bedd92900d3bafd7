"""Which events the model follows, and the fields that it reads of each.

Every rule has the same six places for fields, so the loop finds one by adding to the rule's start.
"""

from enum import IntEnum
from typing import NamedTuple

from tracekit.model.formats import Field, Format, Place, Shape

# Rows of these kinds tell of a task without being events. A container may put them among its own.
NAMED = 0xFFFF_FFFD  # the payload is the task's new name
FORKED = 0xFFFF_FFFC  # the payload is the parent's pid


class Op(IntEnum):
    OTHER = 0  # only shows who is running
    SKIP = 1
    GAP = 2
    NAMED = 3
    FORKED = 4
    # Those of the scheduler:
    SWITCH = 5
    WAKE = 6
    FORK = 7
    EXEC = 8
    RENAME = 9
    EXIT = 10
    FREE = 11
    # Those of modes:
    SYSCALL_ENTRY = 12
    SYSCALL_EXIT = 13
    SOFTIRQ_ENTRY = 14
    SOFTIRQ_EXIT = 15
    IRQ_ENTRY = 16
    IRQ_EXIT = 17


class Role(IntEnum):
    ACTOR = 0  # the task that was running
    SUBJECT = 1  # the pid or number that the event is about
    NAME = 2  # the subject's
    ACTOR_NAME = 3
    DETAIL = 4
    ACTOR_GROUP = 5


class Rule(NamedTuple):
    """An op, and the field of each role."""

    op: Op
    subject: str = ""
    name: str = ""
    detail: str = ""
    actor_name: str = ""
    actor: str = "common_pid"
    label: str = ""  # the subject's name, where the event's own name gives it


_WAKE = Rule(Op.WAKE, "pid", "comm")
_OTHER = Rule(Op.OTHER, detail="common_flags")
_RULES = {
    "sched": {
        "sched_switch": Rule(
            Op.SWITCH, "next_pid", "next_comm", "prev_state", "prev_comm", "prev_pid"
        ),
        "sched_waking": _WAKE,
        "sched_wakeup": _WAKE,
        "sched_wakeup_new": _WAKE,
        "sched_process_fork": Rule(
            Op.FORK, "child_pid", "child_comm", "", "parent_comm", "parent_pid"
        ),
        "sched_process_exec": Rule(Op.EXEC, "pid", detail="old_pid"),
        "sched_process_exit": Rule(Op.EXIT, "pid", "comm"),
        "sched_process_free": Rule(Op.FREE, "pid"),
    },
    "task": {
        "task_newtask": Rule(Op.FORK, "pid", "comm", "clone_flags"),
        "task_rename": Rule(Op.RENAME, "pid", "newcomm"),
    },
    "raw_syscalls": {"sys_enter": Rule(Op.SYSCALL_ENTRY, "id"), "sys_exit": Rule(Op.SYSCALL_EXIT)},
    "irq": {
        "irq_handler_entry": Rule(Op.IRQ_ENTRY, "irq", "name"),
        "irq_handler_exit": Rule(Op.IRQ_EXIT),
        "softirq_entry": Rule(Op.SOFTIRQ_ENTRY, "vec"),
        "softirq_exit": Rule(Op.SOFTIRQ_EXIT),
    },
    # The stacks of a switch follow it, and still bear the old task's pid.
    "ftrace": {"kernel_stack": Rule(Op.SKIP), "user_stack": Rule(Op.SKIP)},
}
_TEXTS = (Role.NAME, Role.ACTOR_NAME)
_ABSENT = Field("", Shape.INTEGER, Place.FIXED, 2**31 - 1, 1)  # lies outside every record
SPECIAL = {
    NAMED: (Op.NAMED, Role.NAME, Field("", Shape.STRING, Place.TAIL, 0, 0)),
    FORKED: (Op.FORKED, Role.DETAIL, Field("", Shape.INTEGER, Place.FIXED, 0, 4, True)),
}


def rule_of(system: str, event: str) -> Rule:
    if system == "perf":
        return Rule(Op.SKIP)  # a sample may fall in the middle of a switch
    if system == "syscalls" and event.startswith("sys_enter_"):
        return Rule(Op.SYSCALL_ENTRY, "__syscall_nr", label=event.removeprefix("sys_enter_"))
    if system == "syscalls" and event.startswith("sys_exit_"):
        return Rule(Op.SYSCALL_EXIT)
    if system == "irq_vectors" and event.endswith("_entry"):
        return Rule(Op.IRQ_ENTRY, "vector", label=event.removesuffix("_entry"))
    if system == "irq_vectors" and event.endswith("_exit"):
        return Rule(Op.IRQ_EXIT)
    return _RULES.get(system, {}).get(event, _OTHER)


def fields_of(kind: int, rule: Rule, form: Format | None) -> list[Field]:
    """The field of each role, in order."""
    fields = [_ABSENT] * len(Role)
    if kind in SPECIAL:
        _, role, fields[role] = SPECIAL[kind]
    names = (rule.actor, rule.subject, rule.name, rule.actor_name, rule.detail, "perf_tgid")
    for role, name in zip(Role, names, strict=True):
        # The syscall's number was `nr` before Linux 4.6.
        field = form and name and (form.field(name) or form.field(name.removeprefix("__syscall_")))
        if field and field.shape == (Shape.STRING if role in _TEXTS else Shape.INTEGER):
            fields[role] = field
    return fields
