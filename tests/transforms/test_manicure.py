"""perf-manicured's command line."""

import pytest

from tracekit import PerfBuilder, UsageError
from tracekit.perfdata.layout import Record

from support.command import refused, run
from support.perf import listed, perf_file, records, script

MS = 10**6
BASE = 5000 * MS
OFFSETS = (-1, 0, 10 * MS - 1, 10 * MS, 21 * MS, 21 * MS + 1)


def recording():
    """The base is the first COMM with a time in the file, though another is earlier."""
    builder = PerfBuilder().task(1, "perf-exec").task(1, "program", time=BASE, exec=True)
    builder.task(2, "other", time=BASE - MS)
    for offset in OFFSETS:
        builder.sample(BASE + offset, pid=1)
    return builder.build()


@pytest.mark.parametrize(
    ("times", "kept"),
    [
        ({}, OFFSETS[1:]),
        ({"start": 77}, OFFSETS[1:]),
        ({"begin": 10 * MS, "end": 20 * MS}, OFFSETS[3:5]),
        ({"start": 900 * MS, "begin": 910 * MS, "end": 920 * MS}, OFFSETS[3:5]),
        ({"start": 9000 * MS, "end": 9020 * MS}, OFFSETS[1:5]),
    ],
)
def test_the_window_hangs_on_the_base(times, kept):
    assert tuple(event.time - BASE for event in recording().manicure(**times).events()) == kept


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ({"start": 5, "begin": 4}, "-b 4 is before the program's start"),
        ({"start": 5, "end": 4}, "-e 4 is before the program's start"),
        ({"begin": 5, "end": 4}, "-e 4 is before -b 5"),
        ({"begin": "1.5"}, "whole number of nanoseconds"),
        ({"end": 1e9}, "whole number of nanoseconds"),
    ],
)
def test_wrong_times_are_refused(times, cause):
    with pytest.raises(UsageError, match=cause):
        recording().manicure(**times)


def test_the_command_has_the_defaults_and_shows_the_window(tmp_path):
    recording().save(tmp_path / "perf.data")
    told = run("manicure", "-b", 10 * MS, "-e", 20 * MS, cwd=tmp_path).stderr
    assert "5.010000000 to 5.021000000" in told
    assert "no -s" in told
    assert [row[0] for row in listed(tmp_path / "perf.data.manicured")] == ["program"] * 2


def test_a_real_cut_prints_as_its_window(tmp_path):
    source, out = perf_file("x86_64-cpu-clock"), tmp_path / "out"
    base = next(time for kind, time, _ in records(source) if kind == Record.COMM and time)
    run("manicure", "-i", source, "-o", out, "-s", 7, "-b", 7 + 100 * MS, "-e", 7 + 300 * MS)
    window = ",".join("{}.{:09}".format(*divmod(base + n * MS, 10**9)) for n in (100, 301))
    assert script(out) == script(source, "--time", window) != []


def test_a_file_with_no_base_is_refused(tmp_path):
    PerfBuilder().task(1, "old").sample(5).build().save(tmp_path / "perf.data")
    assert "no COMM record with a time" in refused("manicure", cwd=tmp_path)
    assert not (tmp_path / "perf.data.manicured").exists()
