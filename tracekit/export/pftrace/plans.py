"""Which Perfetto message each kind of kernel event becomes.

Perfetto draws tracks only from its own message for an event, so that is used for the events of
`_TRACKS`, and for any other whose fields all fit. The rest are generic events, which name their
fields. An event that Perfetto knows under another name is written twice: as itself, and as a twin
for the track.
"""

import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from typing import Any

from tracekit.events import styles
from tracekit.events.kinds import Derived, Kind
from tracekit.export.pftrace import schema
from tracekit.export.pftrace.schema import nested, number, tag
from tracekit.export.pftrace.steps import CLOSE, Op, Program, Step
from tracekit.export.text import as_utf8, name_as_utf8
from tracekit.model.batch import Batch
from tracekit.model.formats import Catalog, Field, Shape

# The fields that each track needs. Any that the message has no place for are left out.
_TRACKS = {
    "ftrace:funcgraph_entry": {"func"},
    "ftrace:funcgraph_exit": {"func"},
    "ftrace:print": {"buf"},
    "irq:irq_handler_entry": {"irq"},
    "irq:irq_handler_exit": {"irq"},
    "irq:softirq_entry": {"vec"},
    "irq:softirq_exit": {"vec"},
    "power:cpu_frequency": {"state", "cpu_id"},
    "power:cpu_idle": {"state", "cpu_id"},
    "raw_syscalls:sys_enter": {"id"},
    "raw_syscalls:sys_exit": {"id"},
    "sched:sched_process_free": {"pid"},
    "sched:sched_switch": {"prev_pid", "next_pid"},
    "sched:sched_waking": {"pid"},
    "task:task_newtask": {"pid", "comm"},
    "task:task_rename": {"pid", "newcomm"},
}
# Perfetto takes wakeups from sched_waking alone, which many traces lack.
_WAKEUPS = ("sched:sched_wakeup", "sched:sched_wakeup_new")
# A viewer silently drops messages that are newer than itself.
_NEWEST_MESSAGE = "funcgraph_exit"
# Perfetto takes these for the ids of interned names.
_FUNCTIONS = ("func", "function", "caller", "shrink")
# Any other marker would count as an error.
_ATRACE = re.compile(
    rb"(?s)B\|\d{1,9}\|.*|E(\|\d{1,9}(\|.*)?|\|)?|[SF]\|\d{1,9}\|[^|]+\|-?\d{1,18}"
    rb"|C\|\d{1,9}\|[^|]+\|-?\d{1,18}(\|.*)?|I\|\d{1,9}\|[^|]+|N\|\d{1,9}\|[^|]+\|[^|]+"
    rb"|G\|\d{1,9}\|[^|]+\|[^|]+\|-?\d{1,18}|H\|\d{1,9}\|[^|]+(\|[^|]+)?\|-?\d{1,18}"
)
_STATE = "SchedSwitchFtraceEvent.prev_state"
_VALUE = "GenericFtraceEvent.Field"
_REMEMBERED = 1 << 16  # addresses
_NOTHING = Program(())


class Plans:
    """`present` has the full names of the trace's events, `translate` takes a task's state, and
    `intern` takes fields of `InternedData`."""

    def __init__(
        self,
        catalog: Catalog,
        translate: Callable[[int], int],
        present: Collection[str],
        intern: Callable[[bytes], None],
    ) -> None:
        self._catalog, self._present, self._intern = catalog, present, intern
        self._state = lru_cache(256)(lambda state: number(_STATE, translate(state)))
        self._style = styles.Text(catalog)
        self._symbol = lru_cache(_REMEMBERED)(self._name_of)
        self._symbol_value = lru_cache(_REMEMBERED)(lambda address: _text(self._symbol(address)))
        self._symbol_id = lru_cache(_REMEMBERED)(self._interned)

    def programs(self, kind: Kind, instance: str, drawn: bool) -> list[Program]:
        """An event that is not `drawn` feeds no track."""
        if not drawn:
            return [self._generic(kind, instance)]
        generic = self._generic(kind, "")
        own = self._typed(kind, kind.name, _TRACKS.get(kind.full_name))
        programs = [Program(own, fallback=generic) if own else generic]
        if twin := self._twin(kind):
            programs.append(Program(twin, fallback=_NOTHING))
        return programs

    def _twin(self, kind: Kind) -> Sequence[Step] | None:
        if kind.full_name in _WAKEUPS and "sched:sched_waking" not in self._present:
            return self._typed(kind, "sched_waking", {"pid"})
        call = re.match(r"syscalls:(sys_enter|sys_exit)_", kind.full_name)
        if not call or f"raw_syscalls:{call[1]}" in self._present or not kind.fields:
            return None
        first, *rest = kind.fields
        rest = [field for field in rest if field.shape == Shape.INTEGER]
        if first.name not in ("__syscall_nr", "nr"):
            return None
        name = "args" if call[1] == "sys_enter" else "ret"
        fields = first._replace(name="id"), *(field._replace(name=name) for field in rest)
        return self._typed(kind._replace(fields=fields), call[1], {"id"})

    def _typed(self, kind: Kind, name: str, needed: set[str] | None) -> Sequence[Step] | None:
        """None unless the `needed` fields fit the message `name`; by default, all of them."""
        messages = schema.protos.FtraceEvent.DESCRIPTOR.fields_by_name
        slot = messages.get(name) if name.isascii() else None
        if not slot or not slot.message_type or name == "generic" or kind.derived:
            return None
        steps = [self._typed_step(slot.message_type, field) for field in kind.fields]
        fitting = {step.field.name for step in steps if step and step.field}
        if needed is None:
            is_namesake = any(full.endswith(f":{name}") for full in _TRACKS)
            is_new = slot.number > messages[_NEWEST_MESSAGE].number
            if is_namesake or is_new or not steps or not all(steps):
                return None
        elif not needed <= fitting:
            return None
        return _event(f"FtraceEvent.{name}", [step for step in steps if step])

    def _typed_step(self, message: Any, field: Field) -> Step | None:
        slot = message.fields_by_name.get(field.name) if field.name.isascii() else None
        is_text = field.shape == Shape.STRING
        if not slot or slot.type not in (schema.TEXT_TYPES if is_text else schema.VARINT_TYPES):
            return None
        path = f"{message.name}.{field.name}"
        if field.shape == Shape.ARRAY:
            return Step(tag(path), Op.EACH, field) if slot.is_repeated else None
        if path == "PrintFtraceEvent.buf":
            return Step(b"", Op.VALUE, field, _marker)
        if path == _STATE:
            return Step(b"", Op.VALUE, field, self._state)
        if field.name in _FUNCTIONS and not is_text:
            return Step(b"", Op.VALUE, field, partial(self._symbol_id, path))
        return Step(tag(path), Op.STRING if is_text else Op.INTEGER, field)

    def _generic(self, kind: Kind, instance: str) -> Program:
        """It shows what `tracekit events` does, with code addresses as symbols."""
        values = [
            (step.field.name, self._generic_step(step.field, step.op == styles.Op.SYMBOL))
            for step in self._style.steps(kind)
            if step.field
        ]
        if kind.derived:
            values.append(
                (kind.derived.name, Step(b"", Op.ROW, ask=partial(_derive, kind.derived)))
            )
        if instance:
            values.append(("common_instance", Step(_text(name_as_utf8(instance)), Op.NOTHING)))
        if not values:  # Perfetto would show the fields of the trace's first event
            values.append(("common_pid", Step(tag(f"{_VALUE}.uint_value"), Op.PID)))
        shown = kind.full_name if kind.system == "unknown" else kind.name
        steps = [Step(nested("GenericFtraceEvent.event_name", name_as_utf8(shown)), Op.NOTHING)]
        for label, step in values:
            name = Step(nested(f"{_VALUE}.name", name_as_utf8(label)), Op.NOTHING)
            steps += Step(tag("GenericFtraceEvent.field"), Op.OPEN), name, step, CLOSE
        return Program(_event("FtraceEvent.generic", steps))

    def _generic_step(self, field: Field, is_code: bool) -> Step:
        if field.shape == Shape.STRING:
            return Step(tag(f"{_VALUE}.str_value"), Op.STRING, field)
        if field.shape == Shape.ARRAY:
            show: Callable[[int], bytes] = self._symbol if is_code else b"%d".__mod__
            return Step(b"", Op.VALUE, field, lambda at: _text(b"[%b]" % b",".join(map(show, at))))
        if is_code:
            return Step(b"", Op.VALUE, field, self._symbol_value)
        return Step(tag(f"{_VALUE}.{'' if field.signed else 'u'}int_value"), Op.INTEGER, field)

    def _name_of(self, address: int) -> bytes:
        return name_as_utf8(self._catalog.symbol(address) or f"{address:#x}")

    def _interned(self, path: str, address: int) -> bytes:
        self._intern(schema.interned_string("kernel_symbols", address, self._symbol(address)))
        return number(path, address)


def _event(path: str, steps: Sequence[Step]) -> list[Step]:
    return [
        Step(tag("FtraceEventBundle.event"), Op.OPEN),
        Step(tag("FtraceEvent.timestamp"), Op.TIME),
        Step(tag("FtraceEvent.pid"), Op.PID),
        Step(tag(path), Op.OPEN),
        *steps,
        CLOSE,
        CLOSE,
    ]


def _text(value: bytes) -> bytes:
    return nested(f"{_VALUE}.str_value", value)


def _marker(text: bytes) -> bytes | None:
    fits = _ATRACE.fullmatch(text.rstrip(b"\n"))
    return nested("PrintFtraceEvent.buf", as_utf8(text)) if fits else None


def _derive(derived: Derived, batch: Batch, row: int) -> bytes | None:
    text = derived.compute(batch.payload(row))
    return None if text is None else _text(as_utf8(text))
