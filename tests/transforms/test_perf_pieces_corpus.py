"""Splitting, merging and stripping real perf.data files, judged by perf."""

from collections import Counter

import pytest

import tracekit
from tracekit.perfdata.layout import Record

from support.corpus import corpus_file
from support.perf import corpus_script, perf_file, perf_files, records, script

FLAGS = ("--no-itrace",)
# Their samples have no times, or there are none.
UNTIMED = ("no-timestamp", "perffile-oldest")
FILES = [name for name in perf_files(small=True) if "stat-record" not in str(name)]


def samples(path):
    return [record for record in records(path) if record[0] == Record.SAMPLE]


def split_and_merge(source, folder, **rule):
    with tracekit.open(source) as trace:
        paths = trace.split(**rule, aux="keep").save(folder / "piece").paths
    pieces = [tracekit.open(path) for path in paths]
    with tracekit.merge(pieces) as merged:
        merged.save(folder / "merged")
    return paths, folder / "merged"


def third(source):
    """The rule that cuts it in three by time, if it has times."""
    times = [time for _, time, _ in samples(source) if time < 2**63] or [0]
    return {"every": (max(times) - min(times)) // 3 + 1}


@pytest.mark.parametrize("name", FILES)
def test_pieces_stand_alone_and_merge_into_the_original(name, tmp_path):
    source = corpus_file(name)
    untimed = any(word in name for word in UNTIMED)
    rule = {"every_events": len(samples(source)) // 3 + 1} if untimed else third(source)
    paths, merged = split_and_merge(source, tmp_path, **rule)
    assert Counter(records(merged)) == Counter(records(source))
    assert tracekit.diff(merged, source, events_only=True) == []
    if (whole := corpus_script(name, *FLAGS)) is not None:
        shown = [line for path in paths for line in script(path, *FLAGS)]
        # perf widens some columns as it goes.
        assert sorted(map(str.split, shown)) == sorted(map(str.split, whole))
        assert script(merged, *FLAGS) == whole


@pytest.mark.parametrize("name", FILES)
def test_strip_leaves_the_script_as_it_was(name, tmp_path):
    with tracekit.open(corpus_file(name)) as trace:
        trace.strip().save(tmp_path / "out")
    assert samples(tmp_path / "out") == samples(corpus_file(name))
    if (whole := corpus_script(name, *FLAGS)) is not None:
        assert script(tmp_path / "out", *FLAGS) == whole


@pytest.mark.parametrize("rule", [{"by": "cpu"}, {"every_events": 397}, {"every_bytes": "200K"}])
@pytest.mark.parametrize("stem", ["x86_64-group-leader", "x86_64-pipe-tracepoints"])
def test_every_rule_merges_back(stem, rule, tmp_path):
    source = perf_file(stem)
    paths, merged = split_and_merge(source, tmp_path, **rule)
    assert len(paths) > 1
    assert Counter(records(merged)) == Counter(records(source))
    assert script(merged) == script(source)
