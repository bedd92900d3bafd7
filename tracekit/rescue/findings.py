"""What one pass over a file finds."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tracekit.containers import Recording
from tracekit.errors import FormatError, TruncatedError
from tracekit.model.times import Timescale


class Problem(NamedTuple):
    """One stretch of damage, and what it costs."""

    file: str
    offset: int
    cause: str
    size: int = 0  # bytes of the file that are lost with it; 0 if none, or not known
    loses_events: bool = False
    instance: str | None = None  # "" is the top buffer
    cpu: int | None = None
    start: int | None = None  # the time of the last good event before it, if there is one
    end: int | None = None  # and of the first after it


class Report(NamedTuple):
    file: str
    form: str  # such as "trace.dat v7 zstd"
    problems: list[Problem]
    events: int  # that can be trusted
    marks: int  # of lost events, which the recorder left
    inferred: list[str]  # what had to be guessed, made up or borrowed
    facts: list[str]  # what is unusual, but no damage
    unchecked: list[str]  # the parts that have no checksum
    timescale: Timescale

    @property
    def ok(self) -> bool:
        return not self.problems

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        fields = {"ok": self.ok, **self._asdict(), "problems": [p._asdict() for p in self.problems]}
        del fields["timescale"]
        return fields


class Salvage(NamedTuple):
    recording: Recording  # to be drained once
    finish: Callable[[], None] = lambda: None  # for what can be judged only after that


class Findings:
    """Collects a report. Only the job's own thread adds to it."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.events = self.marks = 0
        self.inferred: list[str] = []
        self.facts: list[str] = []
        self.unchecked: dict[str, None] = {}
        self._seen: set[tuple[str, int | None]] = set()

    def fault(self, error: FormatError) -> None:
        """Note damage to headers or tables. A file ends only once, however often that is met."""
        key = error.file, None if isinstance(error, TruncatedError) else error.offset
        if key not in self._seen:
            self._seen.add(key)
            self.problems.append(problem(error))

    @property
    def cut(self) -> bool:
        """Whether the file has been found to end too soon."""
        return any(offset is None for _, offset in self._seen)

    def report(self, file: str, form: str, timescale: Timescale) -> Report:
        notes = self.inferred, self.facts, list(self.unchecked)
        return Report(file, form, self.problems, self.events, self.marks, *notes, timescale)


def problem(error: FormatError) -> Problem:
    return Problem(error.file, error.offset, error.cause)
