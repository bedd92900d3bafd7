"""perf-manicured's window: times by the profiled program's own clock.

The program notes the time at the top of `main`. That instant is taken to be the first COMM record
that has a time, which is its exec.
"""

import re

from tracekit import containers
from tracekit.containers import Recording
from tracekit.errors import UnsupportedError, UsageError
from tracekit.io.pool import Pool
from tracekit.model.times import LAST_TIME, Time
from tracekit.model.window import Window, WindowRequest
from tracekit.perfdata.layout import Record
from tracekit.perfdata.model import PerfData
from tracekit.perfdata.records import history
from tracekit.perfdata.span import require_times
from tracekit.transforms.trim import trim

SLACK = 1_000_000  # nanoseconds, at the end only


def manicure(
    recording: Recording,
    start: Time,
    begin: Time | None,
    end: Time | None,
    pool: Pool,
    allow_empty: bool,
    aux: str | None,
) -> Recording:
    zero = _nanoseconds(start, "-s")
    low = zero if begin is None else _nanoseconds(begin, "-b")
    high = None if end is None else _nanoseconds(end, "-e")
    for flag, value in (("-b", low), ("-e", high)):
        if value is not None and value < zero:
            raise UsageError(f"{flag} {value} is before the program's start, -s {zero}")
    if high is not None and high < low:
        raise UsageError(f"-e {high} is before -b {low}")
    if not isinstance(recording, PerfData):
        raise UnsupportedError(f"{recording.name}: is not a perf.data; `tracekit trim` cuts it")
    shift = _base(recording, pool) - zero
    last = LAST_TIME if high is None else high + shift + SLACK
    window = Window(min(low + shift, LAST_TIME), min(last, LAST_TIME))
    notes = [f"the window is {window.show(containers.timescale(recording))}"]
    if low and not zero:
        notes.append("with no -s, -b and -e count from the program's exec")
    noted = recording._replace(notes=(*recording.notes, *notes))
    return trim(noted, WindowRequest(*window), pool, allow_empty, aux)


def _nanoseconds(value: Time, flag: str) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,20}\s*", str(value)):
        raise UsageError(f"{flag} takes a whole number of nanoseconds, not {value!r}")
    return int(value)


def _base(perf: PerfData, pool: Pool) -> int:
    require_times(perf)
    base = next((said.time for said in history(perf, pool, Record.COMM) if said.time), None)
    if base is None:
        raise UnsupportedError(
            f"{perf.name}: has no COMM record with a time, so nothing tells when the program "
            "started; `tracekit trim` cuts by the recording's own times"
        )
    return base
