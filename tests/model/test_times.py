import numpy
import pytest

from tracekit import UsageError
from tracekit.model.times import LAST_TIME, Timescale
from tracekit.model.window import Landmarks, WindowRequest

SECONDS = Timescale()
BOOT = Timescale("boot", True, False)
COUNTS = Timescale("x86-tsc", False, False)
MARKS = Landmarks(lambda: 10**9, lambda: 9 * 10**9, lambda: 4 * 10**9)


def window(scale=SECONDS, **request):
    return tuple(WindowRequest(**request).resolve(scale, MARKS))


@pytest.mark.parametrize(
    ("scale", "text", "time"),
    [
        (SECONDS, "1700000000.123456789", 1700000000_123456789),
        (SECONDS, " 12.5: ", 12_500_000_000),
        (SECONDS, "12", 12 * 10**9),
        (SECONDS, 12, 12),
        (SECONDS, numpy.uint64(2**63 + 1), 2**63 + 1),
        (SECONDS, "+1.5s", 2_500_000_000),
        (SECONDS, "+200 ms", 1_200_000_000),
        (SECONDS, "+3\N{MICRO SIGN}s", 1_000_003_000),
        (SECONDS, "+.5", 1_500_000_000),
        (SECONDS, "+0.000001", 1_000_001_000),
        (BOOT, "1234", 1234),
        (BOOT, "+2ms", 1_002_000_000),
        (COUNTS, "+77", 1_000_000_077),
    ],
)
def test_times_are_read_exactly(scale, text, time):
    assert window(scale, start=text, end=text) == (time, time)


def test_six_decimals_cover_all_that_prints_so():
    assert window(start="2.000001", end="2.000001") == (2_000_000_500, 2_000_001_499)
    truncated = Timescale(rounds=False)
    assert window(truncated, start="2.000001", end="2.000001") == (2_000_001_000, 2_000_001_999)


def test_windows_hang_on_either_end():
    assert window(start="2", duration="1s") == (2 * 10**9, 3 * 10**9)
    assert window(end="2", duration="5s") == (0, 2 * 10**9)
    assert window(duration="1s") == (10**9, 2 * 10**9)
    assert window(last="1s") == (8 * 10**9, LAST_TIME)
    assert window(common_span=True, duration=5) == (4 * 10**9, 4 * 10**9 + 5)


@pytest.mark.parametrize(
    ("scale", "request_", "cause"),
    [
        (SECONDS, {}, "give a window"),
        (SECONDS, {"start": 1.5}, "a float cannot hold every time exactly"),
        (SECONDS, {"start": "1,5"}, "with a point for decimals"),
        (SECONDS, {"start": "1e9"}, "cannot read --start"),
        (SECONDS, {"start": "-1s"}, "cannot read --start"),
        (SECONDS, {"start": "0.0000000001"}, "finer than a nanosecond"),
        (SECONDS, {"start": "1700000000123456789"}, "a number with no unit is seconds"),
        (SECONDS, {"start": "3", "end": "2"}, "is before --start"),
        (SECONDS, {"start": "1", "end": "2", "duration": "1"}, "contradict"),
        (SECONDS, {"last": "1s", "end": "2"}, "--end and --last contradict"),
        (SECONDS, {"start": 0, "common_span": True}, "contradict"),
        (COUNTS, {"last": "1ms"}, "the x86-tsc clock has no unit"),
    ],
)
def test_bad_windows_name_their_cause(scale, request_, cause):
    with pytest.raises(UsageError, match=cause):
        window(scale, **request_)
