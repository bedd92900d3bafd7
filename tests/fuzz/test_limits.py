"""The limits are as the manual says, and small files that ask for much get little."""

import re
import resource
import tracemalloc

import pytest
import zstandard

import tracekit
from tracekit import limits

from fuzz import extremes
from support.command import refused
from support.needs import ROOT, SAMPLES

UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(data, folder):
    (folder / "in").write_bytes(data)
    return folder / "in"


def test_the_manual_states_each_limit_once():
    rows = re.findall(r"\| ([\d,]+) ?(\w*) \| `(\w+)` \|", (ROOT / "docs/limits.md").read_text())
    stated = [(name, int(number.replace(",", "")) * UNITS[unit]) for number, unit, name in rows]
    assert sorted(stated) == sorted(item for item in vars(limits).items() if item[0].isupper())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (extremes.wrapper_of_zeros, "the zstd wrapper expands over the limit of 2048 to 1"),
        (extremes.section_of_zeros, "the sections expand over the limit"),
        (extremes.one_section_many_times, "the sections expand over the limit"),
        (extremes.empty_formats, "120000 formats is over the limit"),
    ],
)
def test_input_past_a_limit_is_refused(make, cause, tmp_path):
    path = written(make(), tmp_path)
    with pytest.raises(tracekit.LimitError, match=cause), tracekit.open(path) as trace:
        list(trace.events())


def test_a_wrapper_around_much_padding_is_within_the_limit(tmp_path):
    data = (SAMPLES / "demo.dat").read_bytes() + bytes(limits.EXPANSION_GRACE_BYTES // 2)
    with tracekit.open(written(zstandard.compress(data), tmp_path)) as trace:
        assert not tracekit.diff(trace, SAMPLES / "demo.dat")


def test_a_format_with_too_many_fields_is_not_decoded(tmp_path):
    with tracekit.open(written(extremes.wide_format(), tmp_path)) as trace:
        *_, event = trace.events()
        assert event.time == 2000
        assert "f0" not in event.fields


def test_sparse_pages_of_many_cpus_are_not_held(tmp_path):
    with tracekit.open(written(extremes.largest_pages(), tmp_path), threads=1) as trace:
        tracemalloc.start()
        try:
            events = [(event.cpu, event.fields["next_pid"]) for event in trace.events()]
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert events == [(cpu, 1) for cpu in range(100)]
    assert peak < 10 * limits.PAGE_BYTES


def test_running_out_of_memory_is_one_error(tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (24 << 20, 24 << 20))

    path = written(extremes.task_lines(), tmp_path)
    assert (
        refused("convert", path, "out", "--file-version=6", preexec_fn=cap)
        == "tracekit: convert ran out of memory"
    )
    assert sorted(file.name for file in tmp_path.iterdir()) == ["draft", "in"]
