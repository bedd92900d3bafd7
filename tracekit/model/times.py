"""Times and durations as users write them. None of them passes through a float."""

import re
from typing import NamedTuple, SupportsIndex

from tracekit.errors import UsageError

Time = str | SupportsIndex  # an int, or one of numpy's
LAST_TIME = 2**64 - 1
SECOND = 10**9

_UNITS = {
    **dict.fromkeys(("ns", "nsec"), 1),
    **dict.fromkeys(("us", "usec", "\N{GREEK SMALL LETTER MU}s"), 10**3),
    **dict.fromkeys(("ms", "msec"), 10**6),
    **dict.fromkeys(("s", "sec"), SECOND),
    **dict.fromkeys(("m", "min"), 60 * SECOND),
    "h": 3600 * SECOND,
}
# A report puts a colon after the time, which is easily copied with it.
_SYNTAX = r"(\+?)\s*(?=\.?[0-9])([0-9]{0,30})(?:\.([0-9]{0,30}))?\s*([^\W\d]*):?"


class Moment(NamedTuple):
    """A parsed time. It stands for `value + early` to `value + late` if it was printed rounded."""

    value: int
    relative: bool = False  # counted from the first event
    early: int = 0
    late: int = 0


class Timescale(NamedTuple):
    """How the real tool shows a trace's times."""

    clock: str = "local"
    nanoseconds: bool = True  # else bare counts, which take no unit
    in_seconds: bool = True  # else printed as an integer
    rounds: bool = True  # six decimals are rounded (trace-cmd), or truncated (perf)

    def show(self, time: int) -> str:
        return f"{time // SECOND}.{time % SECOND:09}" if self.in_seconds else str(time)

    def show_duration(self, duration: int) -> str:
        if not self.nanoseconds:
            return f"{duration} counts"
        for unit in ("s", "ms", "us"):
            if duration >= _UNITS[unit]:
                return f"{duration / _UNITS[unit]:.3f} {unit}"
        return f"{duration} ns"

    def moment(self, time: Time, what: str = "time") -> Moment:
        if isinstance(time, str):
            moment = self._parse(time, what)
        elif hasattr(time, "__index__") and not isinstance(time, bool):
            moment = Moment(time.__index__())
        else:
            hint = "; a float cannot hold every time exactly" if isinstance(time, float) else ""
            raise UsageError(
                f"{what} {time!r} must be a string such as '1.5' or '+200ms', or an int in the "
                f"unit of event.time{hint}"
            )
        if not 0 <= moment.value <= LAST_TIME:
            hint = "; a number with no unit is seconds" if isinstance(time, str) else ""
            raise UsageError(f"{what} {time!r} is out of range{hint if self.in_seconds else ''}")
        return moment

    def duration(self, duration: Time, what: str = "duration") -> int:
        return self.moment(duration, what).value

    def _parse(self, text: str, what: str) -> Moment:
        match = re.fullmatch(_SYNTAX, text.strip().casefold())
        if not match or (match[4] and match[4] not in _UNITS):
            example = "12.5, +1.5s or +200ms" if self.nanoseconds else "123456 or +1000"
            comma = ", with a point for decimals and no separators" if "," in text else ""
            raise UsageError(f"cannot read {what} {text!r}: write it like {example}{comma}")
        plus, whole, decimals, unit = match.groups("")
        if not self.nanoseconds and (unit or decimals):
            raise UsageError(
                f"{what} {text!r}: the {self.clock} clock has no unit, so give a bare count"
            )
        scale = _UNITS[unit] if unit else SECOND if self.in_seconds or decimals else 1
        value, rest = divmod(int(whole + decimals) * scale, 10 ** len(decimals))
        if rest:
            raise UsageError(f"{what} {text!r} is finer than a nanosecond")
        if len(decimals) == 6 and not plus and not unit and self.in_seconds:
            return Moment(value, False, -500, 499) if self.rounds else Moment(value, False, 0, 999)
        return Moment(value, bool(plus))
