"""A window of time: as it was asked for, and as it falls on one trace."""

from collections.abc import Callable
from typing import NamedTuple

from tracekit.errors import UsageError
from tracekit.model.times import LAST_TIME, Moment, Time, Timescale


class Window(NamedTuple):
    """Displayed times, both ends included."""

    start: int = 0
    end: int = LAST_TIME

    def show(self, scale: Timescale) -> str:
        start = scale.show(self.start) if self.start else "the start"
        return f"{start} to {scale.show(self.end) if self.end < LAST_TIME else 'the end'}"


class Landmarks(NamedTuple):
    """Times of a trace that a window can hang on. Each is found only if it is needed."""

    first: Callable[[], int]
    last: Callable[[], int]
    common_start: Callable[[], int]


class WindowRequest(NamedTuple):
    start: Time | None = None
    end: Time | None = None
    duration: Time | None = None
    last: Time | None = None
    common_span: bool = False

    def flags(self) -> list[str]:
        return [
            f"--{name.replace('_', '-')}"
            for name, value in self._asdict().items()
            if value is not None and value is not False
        ]

    def check(self) -> None:
        flags = self.flags()
        if not flags:
            raise UsageError("give a window: --start, --end, --duration, --last or --common-span")
        if (
            len(flags) > 2
            or (self.last is not None and len(flags) > 1)
            or (self.common_span and self.start is not None)
        ):
            hint = "; --duration counts back from --end" * (flags == ["--end", "--last"])
            raise UsageError(f"{', '.join(flags[:-1])} and {flags[-1]} contradict each other{hint}")

    def resolve(self, scale: Timescale, marks: Landmarks) -> Window:
        self.check()
        if self.last is not None:
            length = scale.duration(self.last, "--last")
            return Window(max(0, marks.last() - length))

        def absolute(time: Time | None, flag: str) -> Moment | None:
            moment = None if time is None else scale.moment(time, flag)
            return Moment(marks.first() + moment.value) if moment and moment.relative else moment

        start, end = absolute(self.start, "--start"), absolute(self.end, "--end")
        if start and end and end.value + end.late < start.value + start.early:
            raise UsageError(
                f"--end {scale.show(end.value)} is before --start {scale.show(start.value)}"
            )
        if self.common_span:
            start = Moment(marks.common_start())
        if self.duration is not None:
            length = scale.duration(self.duration, "--duration")
            if end:
                start = Moment(end.value - length)
            else:
                start = start or Moment(marks.first())
                end = Moment(start.value + length)
        return Window(
            min(max(0, start.value + start.early), LAST_TIME) if start else 0,
            min(end.value + end.late, LAST_TIME) if end else LAST_TIME,
        )
