import json
import os

import pytest

import tracekit
from tracekit.tracedat import chunks

from support.command import run
from support.corpus import corpus_file, corpus_names
from support.judges import readable, reported_events
from support.traces import Ticks


@pytest.mark.parametrize("name", corpus_names(".dat", small=True))
def test_the_span_and_sizes_of_a_recording(name, tmp_path):
    path = corpus_file(name)
    events = reported_events(readable(path, tmp_path))
    with tracekit.open(path) as trace:
        info = trace.info()
    assert (info["start"], info["end"]) == (
        (events[0][0], events[-1][0]) if events else (None, None)
    )
    assert {c["cpu"] for b in info["buffers"] for c in b["cpus"]} == {cpu for _, cpu, _ in events}
    assert sum(section["bytes"] for section in info["sections"]) == path.stat().st_size


def test_the_text_and_the_json():
    path = corpus_file("x86_64-user32.v7zstd.dat")
    text = run("info", path).stdout.decode()
    info = json.loads(run("info", path, "--json").stdout)
    assert "trace.dat v7\ncompression  zstd, ratio " in text
    assert "little-endian, 64-bit kernel, 32-bit recorder" in text
    assert (info["long_size"], info["user_long_size"], info["clock"]) == (8, 4, "local")
    assert info["ratio"] == round(info["plain_bytes"] / path.stat().st_size, 2) > 1


def test_text_from_the_trace_cannot_drive_the_terminal(tmp_path):
    path = Ticks().option(5, b"Linux \x1b[2J\xff\0").instance("a\x07").saved(tmp_path / "t")
    text = run("info", path).stdout
    assert rb"Linux \x1b[2J\xff" in text
    assert rb"a\x07" in text


@pytest.mark.parametrize("compression", ["zstd", "zlib", "lz4"])
def test_a_long_stream_is_not_followed_to_its_end(compression, tmp_path, monkeypatch):
    builder = Ticks(compression=compression).ticks(range(128 * 200), tail=bytes(1000))
    path = builder.saved(tmp_path / "t")
    monkeypatch.setattr(chunks, "_QUICK_CHUNKS", 16)
    reads = []
    pread = os.pread
    monkeypatch.setattr(os, "pread", lambda *args: reads.append(args) or pread(*args))
    with tracekit.open(path) as trace:
        info = trace.info()
    assert len(reads) < 100
    assert (info["start"], info["end"]) == (0, 128 * 200 - 1)
    (data,) = (section for section in info["sections"] if section["name"] == "buffer top")
    assert (data["plain_bytes"], data["exact"]) == (200 << 17, False)
