"""An index is used when it fits its trace, and never otherwise."""

import os
import shutil

import pytest

import tracekit
from tracekit.state import index

from support.scheduling import Scene

AT = "+300us"


def saved(path, seed=1):
    Scene().workload(events=600, seed=seed).build().save(path, force=True)
    return path


def state(path):
    with tracekit.open(path) as trace:
        return trace.state_at(trace.info()["end"] - 1)


@pytest.fixture
def indexed(tmp_path):
    path = saved(tmp_path / "t.dat")
    with tracekit.open(path) as trace:
        trace.index(every_events=100)
    return path


def sidecar(path):
    return path.with_name(path.name + ".tkidx")


def check_refused(path, words):
    found = state(path)
    (note,) = found.notes
    assert words in note
    assert "rebuild it with `tracekit index" in note
    sidecar(path).unlink()
    assert found == state(path)


def test_checkpoints_come_at_the_interval(indexed):
    with tracekit.open(indexed) as trace:
        made = trace.index(every_events=250)
        times = [event.time for event in trace.events()]
    assert [(c["events"], c["time"]) for c in made["checkpoints"]] == [
        (count, times[count - 1]) for count in (250, 500, 600)
    ]
    assert made["bytes"] == sidecar(indexed).stat().st_size


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_nothing_before_the_checkpoints_block_is_read(compression, tmp_path, monkeypatch):
    monkeypatch.setattr(index, "fingerprint", lambda *_: {"size": 0, "crc": 0, "modified": 0})
    path = tmp_path / "t.dat"
    scene = Scene(cpus=1)
    for n in range(1, 400):
        scene.switch(n * 10, n, n + 1).marker(n * 10 + 1, f"{n:04}" * 1000, 0, n + 1)
    scene.build().compress(compression).save(path)
    with tracekit.open(path) as trace:
        expected = trace.state_at(3900)
        trace.index(every_events=50)
        start = trace._recording.buffers[0].streams[0].blocks(None)[0].offset
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(b"\xff" * 16)
    with tracekit.open(path) as trace:
        assert trace.state_at(3900) == expected
        with pytest.raises(tracekit.FormatError):
            trace.state_at(20)


@pytest.mark.parametrize("change", ["trim", "compress", "replace", "edit"])
def test_a_changed_trace_makes_it_stale(indexed, change):
    before = indexed.stat()
    with tracekit.open(indexed) as trace:
        if change == "trim":
            trace.trim("+1us").save(indexed, force=True)
        elif change == "compress":
            trace.compress().save(indexed, force=True)
        elif change == "replace":
            saved(indexed, seed=2)
        else:
            indexed.write_bytes(indexed.read_bytes().replace(b"server", b"served"))
    os.utime(indexed, ns=(before.st_atime_ns, before.st_mtime_ns))
    check_refused(indexed, "is stale")


def test_a_large_trace_is_sampled_and_goes_by_its_time_of_change(indexed, monkeypatch):
    monkeypatch.setattr(index, "_READ_WHOLE", 0)
    with tracekit.open(indexed) as trace:
        trace.index()
    assert state(indexed).notes == []
    os.utime(indexed, (1, 1))
    check_refused(indexed, "is stale")


def test_streams_that_do_not_go_on_as_expected_void_it(indexed, monkeypatch):
    monkeypatch.setattr(index, "fingerprint", lambda *_: {"size": 0, "crc": 0, "modified": 0})
    with tracekit.open(indexed) as trace:
        trace.index(every_events=20)
    check = saved(indexed, seed=2)
    with tracekit.open(check) as trace:
        assert "does not fit" in trace.state_at(AT).notes[0]


def test_a_copy_keeps_its_index(indexed, tmp_path):
    shutil.copy(sidecar(indexed), tmp_path / "copy.tkidx")
    assert state(shutil.copy(indexed, tmp_path / "copy")).notes == []


def test_no_damage_changes_the_answer(indexed):
    whole, expected = sidecar(indexed).read_bytes(), state(indexed)
    spots = [*range(0, 72, 3), *range(72, len(whole), len(whole) // 25)]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in spots]
    noted = 0
    for data in (*flipped, b"", whole[:10], whole[:50], whole[:-1]):
        sidecar(indexed).write_bytes(data)
        found = state(indexed)
        assert found == expected
        noted += bool(found.notes)
    assert noted >= 28


def test_another_version_is_not_read(indexed):
    data = bytearray(sidecar(indexed).read_bytes())
    data[18] += 1
    sidecar(indexed).write_bytes(data)
    check_refused(indexed, "another version")


def test_a_stranger_in_its_place_is_kept_unless_forced(indexed):
    sidecar(indexed).write_text("my notes")
    assert "--force" in state(indexed).notes[0]
    with tracekit.open(indexed) as trace:
        with pytest.raises(tracekit.OutputError, match="already exists"):
            trace.index()
        assert sidecar(indexed).read_text() == "my notes"
        trace.index(force=True)
    assert state(indexed).notes == []


def test_a_transformed_trace_neither_uses_nor_gets_one(indexed):
    with tracekit.open(indexed) as trace:
        cut = trace.trim(last="20us")
        cut.save(indexed.with_name("cut.dat"))
        assert cut.state_at(trace.info()["end"] - 1) == state(indexed.with_name("cut.dat"))
        with pytest.raises(tracekit.UsageError, match="save it first"):
            cut.index()


def test_it_is_no_more_readable_than_its_trace(tmp_path):
    path = saved(tmp_path / "t.dat")
    path.chmod(0o600)
    with tracekit.open(path) as trace:
        trace.index()
    assert sidecar(path).stat().st_mode & 0o777 == 0o600
