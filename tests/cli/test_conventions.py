import gzip
import json
import lzma
import os
import sys

import lz4.frame
import pytest
import zstandard

import tracekit

from support.command import refused, run
from support.judges import report
from support.needs import SAMPLES
from support.traces import Ticks

SAMPLE = SAMPLES / "v6.dat"
WRAPPERS = {"gzip": gzip, "xz": lzma, "zstd": zstandard, "lz4": lz4.frame}


def form(path):
    info = json.loads(run("info", path, "--json").stdout)
    return info["version"], info["compression"]


def test_the_readme_conversion(tmp_path):
    done = run("convert", SAMPLE, "v7.dat", cwd=tmp_path)
    assert done.stdout == b""
    assert done.stderr.startswith("wrote v7.dat: trace.dat v7 zstd, ")
    assert len(done.stderr.splitlines()) == 1
    assert report(tmp_path / "v7.dat") == report(SAMPLE)


@pytest.mark.parametrize(
    ("command", "flags", "expected"),
    [
        ("convert", [], (7, "zstd")),
        ("convert", ["--file-version", "7"], (7, "zstd")),
        ("convert", ["--compression", "none"], (7, "none")),
        ("convert", ["--file-version", "6", "--compression", "any"], (6, "none")),
        ("trim", ["--last", "1s"], (6, "none")),
        ("trim", ["--last", "1s", "--file-version", "7"], (7, "none")),
        ("trim", ["--last", "1s", "--compression", "zlib", "--level", "1"], (7, "zlib")),
    ],
)
def test_the_form_of_the_output(command, flags, expected, tmp_path):
    assert run(command, SAMPLE, *flags, tmp_path / "out", "--quiet").stderr == ""
    assert form(tmp_path / "out") == expected


def test_lz4_comes_with_a_warning(tmp_path):
    told = run("convert", SAMPLE, tmp_path / "out", "--compression", "lz4").stderr
    assert "trace-cmd cannot read lz4" in told


def test_the_api_refuses_a_contradiction_in_either_order():
    with tracekit.open(SAMPLE) as trace:
        with pytest.raises(tracekit.UsageError, match="contradict"):
            trace.convert(version=6).compress("zstd")
        with pytest.raises(tracekit.UsageError, match="contradict"):
            trace.compress("zstd").convert(version=6)
    with pytest.raises(tracekit.TraceError, match="closed"):
        trace.info()


@pytest.mark.parametrize("paths", [["-i", "a", "b"], ["a", "-o", "b"], ["-o", "b", "-i", "a"]])
def test_flags_may_replace_the_positionals(paths, tmp_path):
    Ticks().saved(tmp_path / "a")
    run("convert", *paths, cwd=tmp_path)
    assert form(tmp_path / "b") == (7, "zstd")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["convert", "trace.dat"], "missing OUT"),
        (["convert", "-o", "out"], "missing IN"),
        (["convert", "a", "b", "c"], "one path too many: c"),
        (["trim", "a", "b"], "give a window"),
        (["convert", SAMPLE, "b", "--level", "99"], "zstd has no level 99"),
        (["trim", SAMPLE, "b", "--last", "1s", "--level", "1"], "--level needs a compression"),
        (["convert", SAMPLE, "b", "--threads", "0"], "number of threads"),
        (["convert", "a", "b", "--threads", "x"], "--threads 'x': give a whole number"),
        (["convert", "a", "b", "--compress=zstd"], "--compress; did you mean --compression?"),
        (["convert", "a", "b", "--compression", "gzip"], "--compression 'gzip': give one of"),
        (["trim", "a", "b", "--start"], "--start needs a value"),
        (["info", "a", "--aux", "drop"], "no flag --aux; tracekit info --help lists them"),
        (["state", "a"], "missing --at"),
        (["merge", "a", "b", "c"], "missing OUT: give it as -o OUT"),
        (["diff", "a", "b", "c"], "one word too many: c"),
        (["build", "--suite", "a", "--workload", "sched"], "--suite and --workload contradict"),
        (["build", "--suite", "a", "--strip"], "no other path or form"),
        (["convert", "-i", "a", "-i", "b", "-o", "c"], "-i a and -i b contradict"),
        (["trim", "a", "b", "--end", "1", "--end", "2"], "--end 1 and --end 2 contradict"),
        (["convert", SAMPLE, "b", "--rename", "top=x,top=y"], "top=x and top=y contradict"),
        (["convert", SAMPLE, "b.parquet"], "comes from tracekit export"),
        (["split", SAMPLE, "./", "--by", "cpu"], "names a directory"),
        (["--threads", "2", "info", "a"], "the command comes before its flags"),
    ],
)
def test_bad_usage(args, cause, tmp_path):
    assert cause in refused(*args, status=2, cwd=tmp_path)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrappers_open_directly_and_must_be_whole(wrapper, tmp_path):
    data = SAMPLE.read_bytes()
    packed = WRAPPERS[wrapper].compress(data[:5000]) + WRAPPERS[wrapper].compress(data[5000:])
    expected = run("convert", SAMPLE, "-").stdout
    (tmp_path / "in").write_bytes(packed)
    assert run("convert", tmp_path / "in", "-").stdout == expected
    assert run("convert", "-", "-", input=packed).stdout == expected
    assert f"{wrapper} wrapper is truncated" in refused("convert", "-", "-", input=packed[:-2])


def test_the_library_reports_progress_and_prints_nothing(tmp_path, capfd):
    seen = []
    with tracekit.open(SAMPLE) as trace:
        trace.compress().save(tmp_path / "out", progress=lambda *both: seen.append(both))
    assert seen == sorted(seen)
    assert seen[-1][0] == seen[-1][1] > 0
    assert capfd.readouterr() == ("", "")


def test_paths_after_two_dashes_may_start_with_one(tmp_path):
    run("convert", "--", SAMPLE, "-out", cwd=tmp_path)
    assert form(tmp_path / "-out") == (7, "zstd")


@pytest.mark.parametrize(("name", "magic"), [("out.dat", b"\x17\x08D"), ("out.data", b"PERFILE2")])
def test_an_output_named_like_a_trace_dat_is_one(name, magic, tmp_path):
    tracekit.PerfBuilder().sample(1, "sched_switch", {}).build().save(tmp_path / "in")
    run("strip", "in", name, cwd=tmp_path)
    assert (tmp_path / name).read_bytes().startswith(magic)


def test_the_api_takes_any_kind_of_path_and_refuses_a_file(tmp_path):
    with tracekit.open(os.fsencode(SAMPLE)) as trace:
        trace.drop(["kallsyms"]).save(os.fsencode(tmp_path / "out"))
        with pytest.raises(tracekit.UsageError, match="a path is needed"):
            trace.save(sys.stdout)
    assert form(tmp_path / "out") == (6, "none")


@pytest.mark.parametrize("write", [tracekit.Trace.write_events, tracekit.write_spec])
@pytest.mark.parametrize("file", [sys.stdout, "out.txt"], ids=["text", "path"])
def test_the_api_writes_text_only_to_a_binary_file(write, file):
    with tracekit.open(SAMPLE) as trace, pytest.raises(tracekit.UsageError, match="'wb'"):
        write(trace, file)
