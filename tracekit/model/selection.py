"""A selection of events, as it was asked for. `events.match` applies it to a trace.

Different parts must all match; the values of one part are alternatives.
"""

import operator
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tracekit.errors import UsageError

Names = str | Iterable[str]
Ids = int | str | Iterable[int | str | range]

TOP = "top"  # what users call the buffer with no name
LARGEST_ID = 2**31 - 1


class Numbers:
    """A set of integers. Iterating gives it as sorted ranges that do not touch."""

    def __init__(self, ranges: Iterable[range] = ()) -> None:
        merged: list[range] = []
        for span in sorted(filter(None, ranges), key=lambda span: span.start):
            if merged and span.start <= merged[-1].stop:
                merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
            else:
                merged.append(span)
        self._ranges = tuple(merged)

    @classmethod
    def each(cls, numbers: Iterable[int]) -> "Numbers":
        return cls(range(number, number + 1) for number in numbers)

    def __iter__(self) -> Iterator[range]:
        return iter(self._ranges)

    def __bool__(self) -> bool:
        return bool(self._ranges)

    def __contains__(self, number: int) -> bool:
        index = bisect_right(self._ranges, number, key=lambda span: span.start)
        return index > 0 and number in self._ranges[index - 1]

    def __str__(self) -> str:
        return ",".join(f"{s[0]}-{s[-1]}" if len(s) > 1 else str(s[0]) for s in self)


class Selection(NamedTuple):
    """An empty part selects on nothing. The whole is false if every part is empty."""

    events: tuple[str, ...] = ()
    exclude_events: tuple[str, ...] = ()
    cpus: Numbers = Numbers()
    pids: Numbers = Numbers()
    tids: Numbers = Numbers()
    comms: tuple[str, ...] = ()
    instances: tuple[str, ...] = ()
    where: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        *,
        events: Names | None = None,
        exclude_events: Names | None = None,
        cpus: Ids | None = None,
        pids: Ids | None = None,
        tids: Ids | None = None,
        comms: Names | None = None,
        instances: Names | None = None,
        where: Names | None = None,
    ) -> "Selection":
        """From what users pass. None leaves a part out.

        An empty list is refused: it is most often a search that found nothing, and to take it
        for "no condition" would keep everything.
        """
        names = _texts(comms, "--comm")
        buffers = tuple(name or TOP for name in _texts(instances, "--instance"))
        return cls(
            _listed(_texts(events, "--event"), "--event"),
            _listed(_texts(exclude_events or None, "--exclude-event"), "--exclude-event"),
            _numbers(cpus, "--cpu"),
            _numbers(pids, "--pid"),
            _numbers(tids, "--tid"),
            tuple(dict.fromkeys(_listed(names, "--comm") + names)),  # a name may hold a comma
            _listed(buffers, "--instance"),
            _texts(where, "--where"),
        )

    def __bool__(self) -> bool:
        return any(self)

    def check(self) -> None:
        if not self:
            raise UsageError(f"give a selection: {', '.join(map(_flag, self._fields))}")

    @property
    def names_tasks(self) -> bool:
        return bool(self.pids or self.tids or self.comms)

    def __str__(self) -> str:
        """As flags of the command."""
        import shlex

        words = []
        for name, part in self._asdict().items():
            for value in [str(part)] * bool(part) if isinstance(part, Numbers) else part:
                words += [_flag(name), value]
        return shlex.join(words)


def _flag(part: str) -> str:
    return "--" + part.removesuffix("s").replace("_", "-")


def _values(given: object, flag: str) -> tuple[object, ...]:
    if given is None:
        return ()
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        return (given,)
    if values := tuple(given):
        return values
    raise UsageError(f"{flag} was given an empty list")


def _texts(given: object, flag: str) -> tuple[str, ...]:
    texts = []
    for value in _values(given, flag):
        if not isinstance(value, str):
            raise UsageError(f"{flag} takes text, not {value!r}")
        texts.append(value)
    return tuple(texts)


def _listed(texts: tuple[str, ...], flag: str) -> tuple[str, ...]:
    """The items of comma lists."""
    items = [item.strip() for text in texts for item in text.split(",") if item.strip()]
    if texts and not items:
        raise UsageError(f"{flag} was given no name")
    return tuple(dict.fromkeys(items))


def _numbers(given: object, flag: str) -> Numbers:
    values = (given,) if isinstance(given, range) and given else _values(given, flag)
    ranges = [span for value in values for span in _ranges(value, flag)]
    if values and not any(ranges):
        raise UsageError(f"{flag} was given no number")
    for span in filter(None, ranges):
        if span[0] < 0 or span[-1] > LARGEST_ID:
            number = span[0] if span[0] < 0 else span[-1]
            raise UsageError(f"{flag} {number} is not from 0 to {LARGEST_ID}")
    return Numbers(ranges)


def _ranges(value: object, flag: str) -> list[range]:
    if isinstance(value, range):
        return [value] if value.step == 1 else list(Numbers.each(value))
    if hasattr(value, "__index__") and not isinstance(value, bool):
        return list(Numbers.each([operator.index(value)]))
    hint = "; --comm selects a task by its name" if flag != "--cpu" else ""
    unreadable = UsageError(f"cannot read {flag} {value!r}: write it like 2 or 0-3,7{hint}")
    if not isinstance(value, str):
        raise unreadable
    ranges = []
    # Spaces and newlines separate too, as in the output of pidof and pgrep.
    for item in "-".join(side.strip() for side in value.split("-")).replace(",", " ").split():
        match = re.fullmatch(r"([0-9]{1,20})(?:-([0-9]{1,20}))?", item)
        if not match:
            raise unreadable
        first, last = int(match[1]), int(match[2] or match[1])
        if last < first:
            raise UsageError(f"{flag} {item} runs backwards")
        ranges.append(range(first, last + 1))
    return ranges
