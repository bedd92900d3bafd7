"""Displayed time, against trace-cmd's."""

import random
import struct

import pytest

import tracekit

from support.judges import reported_events
from support.traces import Ticks, rows_of

TIMES = [1000, 5_000_000, 5_000_001, 7_777_777_777, 2**40 + 12345, 2**52 + 1]


def time_shift(cpus, interpolate=True, fractions=True):
    """Each CPU is a list of (time, offset, scale, fraction)."""
    data = struct.pack("<QII", 1, interpolate, len(cpus))
    for samples in cpus:
        data += struct.pack("<I", len(samples))
        for column, code in enumerate("QqQ"):
            data += b"".join(struct.pack(f"<{code}", sample[column]) for sample in samples)
    if fractions:
        data += b"".join(struct.pack("<Q", sample[3]) for samples in cpus for sample in samples)
    return 12, data


def samples(seed):
    rng = random.Random(seed)
    return [(rng.randrange(2**41), rng.randrange(-(10**6), 10**9), 3, 1) for _ in range(9)]


OPTIONS = {
    "dates add up": [(1, b"0x10\0"), (1, b"-010\0"), (7, b" +25ns\0"), (7, b"junk\0")],
    "below zero": [(7, b"-6000000\0")],
    "tsc2nsec": [(14, struct.pack("<IIQ", 1_651_910_498, 31, 999))],
    "tsc2nsec of 0": [(14, struct.pack("<IIQ", 0, 31, 0))],
    "one sample": [time_shift([[(10, -500, 7, 2)]])],
    "falling offset": [time_shift([[(10**6, 900, 1, 0), (10**7 + 1, -7, 1, 0)]], fractions=False)],
    "many samples": [time_shift([samples(1), samples(2)])],
    "steps": [time_shift([samples(3), samples(4)], interpolate=False)],
    "all three": [(7, b"5\0"), time_shift([samples(5)]), (14, struct.pack("<IIQ", 3, 1, 0))],
}


@pytest.mark.parametrize("name", OPTIONS)
def test_times_are_those_of_trace_cmd(name, tmp_path):
    builder = Ticks(cpus=2).instance("other")
    for option in OPTIONS[name]:
        builder.option(*option)
    path = (
        builder.ticks(TIMES)
        .ticks(TIMES, cpu=1)
        .ticks(TIMES, instance="other")
        .saved(tmp_path / "t")
    )
    theirs = {text.split("n=")[-1]: time for time, _, text in reported_events(path)}
    assert [row[2] for row in rows_of(path)] == [theirs[str(n)] for n in range(18)]


@pytest.mark.parametrize("clock", ["local", "mono_raw", "tai", "boot", "counter", "x86-tsc", None])
@pytest.mark.parametrize("version", [6, 7])
def test_times_are_shown_as_trace_cmd_shows_them(clock, version, tmp_path):
    path = Ticks(clock=clock, version=version).ticks([1_500_000_000]).saved(tmp_path / "t")
    with tracekit.open(path) as trace:
        assert f" {trace.timescale.show(1_500_000_000)}: " in reported_events(path)[0][2]
