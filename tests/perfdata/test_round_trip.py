import os
import struct

import pytest

import tracekit
from tracekit.perfdata.layout import Feature, Record, record

from support.command import refused, run
from support.corpus import corpus_file
from support.perf import (
    ROUND,
    corpus_script,
    perf,
    perf_file,
    perf_files,
    recording,
    records,
    sample,
    script,
    threads_directory,
    toy,
)

STORAGE = (Feature.COMPRESSED, Feature.AUXTRACE, Feature.SAMPLE_TIME)
# perf shows other columns for a pipe of unlike events. It reads no big-endian or foreign one, and
# one with a hardware trace only from standard input.
NO_PIPE = ("multi-event", "stat-record", "hiperf", "simpleperf", "s390x", "intel-pt")


def metadata(path):
    held = recording(path)
    features = {bit: body.load() for bit, body in held.features.items() if bit not in STORAGE}
    return held.attrs, features, held.event_types, held.old_magic


@pytest.mark.parametrize("name", perf_files())
def test_a_bare_save_gives_the_same_bytes(name, tmp_path):
    with tracekit.open(corpus_file(name)) as trace:
        trace.save(tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == corpus_file(name).read_bytes()


@pytest.mark.parametrize("name", perf_files())
def test_compressing_and_back_loses_nothing(name, tmp_path):
    source, packed, plain = corpus_file(name), tmp_path / "packed", tmp_path / "plain"
    with tracekit.open(source) as trace:
        trace.compress("zstd", 3).save(packed)
    with tracekit.open(packed) as trace:
        trace.compress("none").save(plain)
    assert records(plain) == records(packed) == records(source)
    assert (recording(packed).compression, recording(plain).compression) == ("zstd", "none")
    if recording(source).form == "file":
        assert metadata(plain) == metadata(source)


@pytest.mark.parametrize("stem", ["callchain-fp-3.16", "numa-3.3", "x86_64-pipe", "s390x-pipe"])
def test_a_file_without_slack_is_laid_out_as_perf_did(stem, tmp_path):
    tracekit.Trace(recording(perf_file(stem))._replace(original=None)).save(tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == perf_file(stem).read_bytes()


@pytest.mark.parametrize("name", perf_files(small=True))
def test_perf_prints_the_same_after_each_conversion(name, tmp_path):
    expected = corpus_script(name)
    if expected is None:
        pytest.skip("this perf cannot read the original")
    kinds = ["perf.data"] + ["perf.pipe"] * (not any(word in name for word in NO_PIPE))
    with tracekit.open(corpus_file(name)) as trace:
        for kind in kinds:
            for compression in ("none", "zstd"):
                trace.convert(to=kind).compress(compression).save(tmp_path / "out", force=True)
                assert script(tmp_path / "out") == expected, (kind, compression)


@pytest.mark.parametrize(
    "stem",
    [
        "compressed2",
        "pipe-compressed2-6.16",
        "group-read-lost-6.6",
        "user-events-6.6",
        "s390x-pipe",
    ],
)
def test_what_an_older_perf_refuses_converts_into_what_it_reads(stem, tmp_path):
    run("convert", perf_file(stem), tmp_path / "out")
    with tracekit.open(perf_file(stem)) as trace:
        count = sum(1 for _ in trace.events())
    assert len(script(tmp_path / "out", "-F", "tid", "-G")) == count > 0


def test_an_attr_keeps_the_new_fields_that_it_uses(tmp_path):
    held = toy([[sample(1)]])
    used = held.attrs[0].resized(144, "little")
    used = used._replace(data=used.data[:128] + b"\7" + bytes(15))
    tracekit.Trace(held._replace(attrs=(used,))).convert().save(tmp_path / "out")
    assert recording(tmp_path / "out").attrs[0].data[128:] == b"\7" + bytes(7)


def test_sched_timehist_reads_a_converted_pipe(tmp_path):
    run("convert", perf_file("x86_64-pipe-tracepoints"), tmp_path / "out")
    assert len(perf("sched", "-f", "-i", tmp_path / "out", "timehist").splitlines()) > 1000
    times = [time for kind, time, _ in records(tmp_path / "out") if kind == Record.SAMPLE]
    stated = recording(tmp_path / "out").feature(Feature.SAMPLE_TIME)
    assert (stated.first, stated.last) == (min(times), max(times))


@pytest.mark.parametrize("stem", ["intel-pt-4.14", "pipe-intel-pt-4.14", "simpleperf-etm"])
def test_the_index_points_at_each_hardware_trace_record(stem, tmp_path):
    run("convert", perf_file(stem), tmp_path / "out", "--compression", "zstd")
    data = (tmp_path / "out").read_bytes()
    index = recording(tmp_path / "out").features[Feature.AUXTRACE].load()
    expected = [body[:48] for kind, _, body in records(perf_file(stem)) if kind == Record.AUXTRACE]
    if "simpleperf" not in stem:
        assert index[:8] == struct.pack("<Q", len(expected))
        index = index[8:]
    assert [data[at : at + size] for at, size in struct.iter_unpack("<QQ", index)] == expected


def test_unknown_records_and_features_pass_through_every_form(tmp_path):
    strange = [record("little", 55, bytes(19)), record("little", 200, b"odd"), sample(5)]
    wide = struct.pack("<IHH", 32770, 0x20, 8) + bytes(2 << 20)  # simpleperf's, of over a block
    large = record("little", Record.SAMPLE, struct.pack("<iiQ", 1, 1, 9) + os.urandom(65504))
    held = toy([[*strange, wide, large]]).with_feature(200, b"mine")
    tracekit.Trace(held).convert(to="perf.pipe").compress().save(tmp_path / "pipe")
    run("convert", tmp_path / "pipe", tmp_path / "file")
    assert [body for _, _, body in records(tmp_path / "file")] == [*strange, wide, large]
    features = recording(tmp_path / "file").features
    assert {bit: body.load() for bit, body in features.items()} == {200: b"mine"}


@pytest.mark.parametrize("word", [4, 8])
def test_a_big_endian_bitmap_keeps_its_recorders_long(word, tmp_path):
    held = toy([[]], order="big").with_feature(Feature.HOSTNAME, "box")._replace(bitmap_word=word)
    tracekit.Trace(held).save(tmp_path / "out")
    assert (tmp_path / "out").read_bytes()[72:][:word] == (8).to_bytes(word, "big")
    assert recording(tmp_path / "out").feature(Feature.HOSTNAME) == "box"


def test_a_pipe_may_end_in_perfs_own_messages(tmp_path):
    data = perf_file("x86_64-pipe").read_bytes()
    chatter = b"[ perf record: Woken up 1 times to write data ]\n[ perf record: Captured - ]\n"
    (tmp_path / "in").write_bytes(data + chatter)
    assert records(tmp_path / "in") == records(perf_file("x86_64-pipe"))


def test_a_pipe_goes_through_standard_streams():
    data = perf_file("x86_64-pipe").read_bytes()
    assert run("convert", "-", "-", "--to", "perf.pipe", input=data).stdout == data


def test_the_output_does_not_depend_on_the_threads(tmp_path):
    with tracekit.open(perf_file("x86_64-dwarf")) as trace:
        for threads in (1, 4):
            trace.compress(level=9).save(tmp_path / str(threads), threads=threads)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "4").read_bytes()


def test_a_threads_directory_becomes_one_file(tmp_path):
    folder = threads_directory(tmp_path)
    run("convert", folder, tmp_path / "out")
    assert sorted(script(tmp_path / "out")) == sorted(script(folder)) != []
    assert "a part of" in refused("convert", folder, folder / "data", "--force", status=2)
    assert "name their directory" in refused("info", folder / "data")
    (folder / "data.1").unlink()
    assert "data.1: No such file" in refused("info", folder)


def test_a_kcore_directory_stays_one_and_replaces_only_its_like(tmp_path):
    folder, out = threads_directory(tmp_path), tmp_path / "out"
    expected = sorted(script(folder, "-F", "tid,time"))
    (folder / "kcore_dir").mkdir()
    (folder / "kcore_dir/kallsyms").write_text("ffffffff81000000 T _text\n")
    (folder / "kcore_dir/kallsyms").chmod(0o400)
    run("convert", folder, out)
    files = sorted(str(file.relative_to(out)) for file in out.rglob("*") if file.is_file())
    assert files == ["data", "kcore_dir/kallsyms"]
    assert (out / files[1]).read_text() == "ffffffff81000000 T _text\n"
    assert (out / files[1]).stat().st_mode & 0o077 == 0
    assert sorted(script(out, "-F", "tid,time")) == expected

    assert "--force" in refused("convert", folder, out)
    run("convert", out, out, "--force", "--compression", "zstd")
    assert sorted(script(out, "-F", "tid,time")) == expected
    (out / "notes.txt").write_text("mine")
    assert "notes.txt" in refused("convert", folder, out, "--force")
    assert "kcore_dir" in refused("convert", folder, tmp_path / "pipe", "--to", "perf.pipe")
    with open(folder / "data.2", "ab") as part:
        part.write(bytes(8))
    assert "data.2" in refused("convert", folder, tmp_path / "broken")
    assert sorted(os.listdir(tmp_path)) == ["out", folder.name]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--compression", "lz4"], "only with zstd"), (["--file-version", "6"], "--to trace.dat")],
)
def test_flags_of_trace_dat_are_refused(flags, cause, tmp_path):
    assert cause in refused("convert", perf_file("x86_64-pipe"), tmp_path / "o", *flags, status=2)


def with_opening_delayed(path, kinds, filler):
    """A pipe whose records of `kinds`, but for its first attr, come after `filler`."""
    data = path.read_bytes()
    at, prompt, delayed = 16, b"", b""
    while (kind := data[at]) in (Record.ATTR, Record.FEATURE, Record.TRACING_DATA):
        size, payload = struct.unpack_from("<HI", data, at + 6)
        end = at + size + payload * (kind == Record.TRACING_DATA)
        if kind in kinds and at > 16:
            delayed += data[at:end]
        else:
            prompt += data[at:end]
        at = end
    return data[:16] + prompt + filler + delayed + data[at:]


def test_attrs_and_formats_may_follow_other_records_in_a_pipe(tmp_path):
    path, late = perf_file("x86_64-pipe-tracepoints"), tmp_path / "late"
    late.write_bytes(with_opening_delayed(path, (Record.ATTR, Record.TRACING_DATA), ROUND))
    assert run("events", late).stdout == run("events", path).stdout
    for form in ("perf.data", "perf.pipe"):
        run("convert", late, tmp_path / form, "--to", form, "--compression", "zstd")
        assert len(recording(tmp_path / form).attrs) == 4
        assert script(tmp_path / form) == script(late) != []
    with tracekit.open(late) as trace:
        trace.save(tmp_path / "same")
    assert (tmp_path / "same").read_bytes() == late.read_bytes()


def test_an_attr_far_into_a_pipe_is_refused_and_never_taken_for_another(tmp_path):
    filler = record("little", 200, bytes(60_000)) * 80
    late = with_opening_delayed(perf_file("x86_64-pipe-tracepoints"), [Record.ATTR], filler)
    (tmp_path / "late").write_bytes(late)
    assert "past the limit" in refused("events", tmp_path / "late")


def test_perf_finds_the_compression_of_a_big_endian_file_with_no_features(tmp_path):
    body = struct.pack(">iiQ", 7, 7, 5000)
    trace = tracekit.Trace(toy([[record("big", Record.SAMPLE, body, 2)]], order="big"))
    trace.compress("zstd").save(tmp_path / "out")
    assert [line.split() for line in script(tmp_path / "out", "-F", "tid")] == [["7"]]


@pytest.mark.parametrize(
    ("stem", "flags", "note"),
    [
        ("hiperf-dwarf", ["--to", "perf.pipe"], "perf stops at hiperf's features"),
        ("s390x-callchain-tracepoints", ["--to", "perf.pipe"], "no such pipe"),
        ("x86_64-sched-record", ["--drop", "feature:1"], "perf refuses tracepoints"),
    ],
)
def test_the_summary_says_when_perf_cannot_read_what_was_asked_for(stem, flags, note, tmp_path):
    assert note in run("convert", perf_file(stem), tmp_path / "asked", *flags).stderr
    assert "perf " not in run("convert", perf_file(stem), "usual", cwd=tmp_path).stderr
