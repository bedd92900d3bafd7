import re
import struct
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracekit
from tracekit.export.pftrace.spaces import Spaces
from tracekit.perfdata.layout import Feature, Mode
from tracekit.perfdata.records import Fork, Map

from support.corpus import corpus_file
from support.perf import perf, perf_files, script
from support.tables import some_of
from support.trace_processor import need_package, query

ERRORS = "select name from stats where severity = 'error' and value"
SAMPLES = "select ts, tid, callsite_id from perf_sample join thread using (utid)"
CALLSITES = """select c.id, parent_id, m.name, rel_pc, build_id from stack_profile_callsite c
    join stack_profile_frame f on f.id = frame_id join stack_profile_mapping m on m.id = mapping"""
# Perfetto's remark on a recording that has no build ids for its programs.
NO_BUILD_ID = ("symbolization_tmp_build_id_not_found",)


@pytest.fixture(autouse=True)
def library():
    need_package("perfetto")


@pytest.mark.parametrize("name", some_of(perf_files(), "armv7", "no-timestamp", "s390x-pipe"))
def test_no_sample_is_missing(name, tmp_path):
    with tracekit.open(corpus_file(name)) as trace:
        trace.export(tmp_path / "out.pftrace")
        events = list(trace.events())
    kernel = "select ts, name from ftrace_event"
    found = query(tmp_path / "out.pftrace", errors=ERRORS, samples=SAMPLES, kernel=kernel)
    assert set(found["errors"]) <= {NO_BUILD_ID}
    sampled = (e for e in events if e.system == "perf" or "perf_callchain" in e.fields)
    expected = Counter((event.time, event.pid % 2**32) for event in sampled)
    assert Counter((time, tid % 2**32) for time, tid, _ in found["samples"]) == expected
    assert all(callsite is not None for *_, callsite in found["samples"])
    assert Counter((e.time, e.name) for e in events if e.system != "perf") <= Counter(
        found["kernel"]
    )


@pytest.mark.parametrize(
    "name", ["x86_64-callchain.perf.data", "s390x-callchain-tracepoints.perf.data"]
)
def test_call_chains_agree_with_perf_script(name, tmp_path):
    path = corpus_file(name)
    with tracekit.open(path) as trace:
        trace.export(tmp_path / "out.pftrace")
        names = {event.pid: event.comm for event in trace.events() if event.pid > 0}
    threads = "select tid, name from thread where tid > 0"
    found = query(tmp_path / "out.pftrace", samples=SAMPLES, sites=CALLSITES, threads=threads)
    sites = {site[0]: site[1:] for site in found["sites"]}

    def frames(site):
        while site is not None:
            site, file, offset, _ = sites[site]
            yield offset, file.lstrip("/")

    ours = {(time, tid): list(frames(site)) for time, tid, site in found["samples"]}
    text = "\n".join(script(path, "--no-inline", "-F", "tid,time,ip,dso"))
    compared = 0
    for sample in text.strip().split("\n\n"):
        head, *lines = sample.strip().splitlines()
        tid, time = map(int, re.findall(r"-?\d+", head.replace(".", "")))
        chain = [re.fullmatch(r"\s*(\w+) \(/*(.*)\)", line).groups() for line in lines]
        if chain and tid >= 0:
            assert ours[time, tid] == [(signed(int(at, 16)), file) for at, file in chain]
            compared += 1
    assert compared > 1000
    assert {tid for tid, name in found["threads"] if name} >= names.keys()
    listed = {line.split()[0] for line in perf("buildid-list", "-i", path).splitlines()}
    assert set() < {site[3] for site in sites.values() if site[3]} <= listed


def signed(value):
    return value - (value >> 63 << 64)


PIDS = st.integers(1, 3)
RECORDS = st.one_of(
    st.builds(Map, st.integers(0, 9), PIDS, *[st.integers(0, 12)] * 3, st.just(b""), st.just(b"")),
    st.builds(Fork, st.integers(0, 9), PIDS, PIDS, PIDS, PIDS),
)


@given(st.lists(RECORDS, max_size=20))
def test_the_latest_map_of_a_process_or_its_parent_holds_an_address(records):
    spaces, model, seen = Spaces(records), {1: {}, 2: {}, 3: {}}, {}
    for time in range(10):
        for record in (record for record in records if record.time == time):
            if isinstance(record, Fork):
                model[record.pid] = model[record.parent_pid]
            else:
                covered = range(record.start, record.start + record.length)
                model[record.pid] = model[record.pid] | dict.fromkeys(covered, record)
        for pid, expected in model.items():
            version = spaces.advance(time, pid)
            assert [spaces.find(pid, at) for at in range(25)] == list(map(expected.get, range(25)))
            assert seen.setdefault(version, expected) == expected


@pytest.mark.parametrize("size", [8, 16, 35])
def test_a_build_id_entry_too_short_for_its_id_is_damage(size, tmp_path):
    entry = struct.pack("<IHH", 0, Mode.USER, size).ljust(size, b"\0")
    trace = tracekit.PerfBuilder().sample(1, pid=1).feature(Feature.BUILD_ID, entry).build()
    with pytest.raises(tracekit.FormatError, match=f"a build id has the impossible size {size}"):
        trace.export(tmp_path / "out.pftrace")
    trace.save(tmp_path / "perf.data")
    assert not tracekit.check(tmp_path / "perf.data").ok
