import os
import resource
import struct
from functools import partial

import pytest

import tracekit
from tracekit import OutputError, TraceBuilder

from support import tables
from support.command import refused, run
from support.corpus import corpus_file, corpus_names
from support.perf import perf_files
from support.tables import expected_rows, package, some_of, table_files


@pytest.fixture(autouse=True)
def parquet():
    return package("pyarrow.parquet")


@pytest.fixture
def source(tmp_path):
    builder = TraceBuilder(cpus=2, clock="mono").option("uname", "Linux box 6.1.0 x86_64")
    builder.workload(events=3000).build().save(tmp_path / "in.dat")
    return tmp_path / "in.dat"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


READ = (
    "arm32-dyn",
    "arm64-bprint",
    "kprobe",
    "s390x",
    "user32.v7",
    "hybrid",
    "many-sample",
    "uprobe",
)


@pytest.mark.parametrize("name", some_of(corpus_names(".dat") + perf_files(), *READ))
def test_every_reader_finds_exactly_the_events(name, tmp_path):
    with tracekit.open(corpus_file(name)) as trace:
        trace.export(tmp_path / "out.parquet")
        expected, found = expected_rows(trace), trace.to_arrow()
    assert {name: tables.arrow_rows(table) for name, table in found.items()} == expected
    files = table_files(tmp_path / "out.parquet")
    assert files.keys() == {"tracekit:gaps", *expected}
    for name, table in found.items():
        for reader, read in tables.as_each_reader_sees(files[name], table.schema).items():
            assert read.equals(table), (name, reader)


def test_row_groups_join_up_whatever_the_threads(small_piles, parquet, tmp_path):
    TraceBuilder(cpus=2).workload(events=30_000).build().save(tmp_path / "in.dat")
    for threads in (1, 4):
        with tracekit.open(tmp_path / "in.dat", threads=threads) as trace:
            saved = trace.export(tmp_path / str(threads), to="parquet")
            expected = {"tracekit:gaps": []} | expected_rows(trace)
    assert contents(tmp_path / "1") == contents(tmp_path / "4")
    assert saved.size == sum(map(len, contents(tmp_path / "4").values()))
    files = table_files(tmp_path / "4")
    assert parquet.read_metadata(files["sched:sched_switch"]).num_row_groups > 2
    assert {table: tables.polars_rows(file) for table, file in files.items()} == expected


def test_the_clock_and_machine_are_in_the_metadata(source, tmp_path):
    run("export", source, tmp_path / "out.parquet")
    file = str(tmp_path / "out.parquet" / "sched.sched_switch.parquet")
    sql = "select key::text, value::text from parquet_kv_metadata(?)"
    metadata = dict(package("duckdb").execute(sql, [file]).fetchall())
    assert metadata["tracekit.clock"] == "mono"
    assert metadata["tracekit.time_unit"] == "ns"
    assert metadata["tracekit.machine"] == "Linux box 6.1.0 x86_64"


def test_flags_narrow_the_export(source, tmp_path):
    flags = "--event", "sched_switch", "--cpu", "1", "--start", "+1ms"
    run("export", source, f"{tmp_path}/out/", "--to", "parquet", *flags)
    with tracekit.open(source) as trace:
        expected = expected_rows(trace.trim("+1ms").filter(events="sched_switch", cpus=[1]))
    found = {name: tables.polars_rows(file) for name, file in table_files(tmp_path / "out").items()}
    assert found == expected | {"tracekit:gaps": []}


def test_names_from_the_trace_stay_inside_the_folder(tmp_path):
    names = [("../..", "../x"), ("/etc", "y"), ("a", "b_c"), ("a", "b/c"), ("A", "B_C")]
    names += [("", "*"), ("long" * 99, "é" * 300), ("a.b", "c"), ("a", "b.c"), ("s", "\udcff")]
    builder = TraceBuilder()
    for kind, (system, name) in enumerate(names, 900):
        builder.format_text(system, f"name: {name}\nID: {kind}\nformat:\n")
        builder.record(kind, struct.pack("<HHi", kind, 0, 1))
    out = tmp_path / "deep" / "er" / "out.parquet"
    out.parent.mkdir(parents=True)
    builder.build().export(out)

    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {out}
    files = table_files(out)
    assert len({file.name.lower() for file in files.values()}) == len(names) + 1
    assert all(file.name[0].isalnum() and file.name.count(".") == 2 for file in files.values())
    assert files["A:B_C"].name == "A.B_C.parquet"
    for kind, (system, name) in enumerate(names, 900):
        assert tables.duckdb_rows(files[tables.as_stored(f"{system}:{name}")])[0][0] == kind


def test_hundreds_of_tables_need_few_descriptors(tmp_path):
    builder = TraceBuilder()
    for n in range(300):
        builder.format(f"demo:e{n}", {"n": "u16"}).event(n + 1, f"demo:e{n}", {"n": n})
    builder.build().save(tmp_path / "in.dat")
    limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (16, 16))
    for flags in ([], ["--force"]):
        run("export", tmp_path / "in.dat", tmp_path / "out.parquet", *flags, preexec_fn=limit)
    assert len(os.listdir(tmp_path / "out.parquet")) == 301
    assert tables.polars_rows(tmp_path / "out.parquet" / "demo.e299.parquet")[0][-1] == 299


def test_force_replaces_an_export_whole(source, tmp_path):
    out = tmp_path / "out.parquet"
    with tracekit.open(source) as trace:
        trace.export(out)
        with pytest.raises(OutputError, match="--force"):
            trace.export(out)
        trace.filter(events="sched_switch").export(out, force=True)
    assert sorted(os.listdir(out)) == ["sched.sched_switch.parquet", "tracekit.gaps.parquet"]
    assert sorted(os.listdir(tmp_path)) == ["in.dat", "out.parquet"]


@pytest.mark.parametrize("name", ["notes.txt", "my.slice.parquet", "sched.sched_switch.parquet"])
def test_force_never_deletes_a_users_file(name, source, parquet, tmp_path):
    out = tmp_path / "out.parquet"
    with tracekit.open(source) as trace:
        trace.export(out)
        mine = parquet.read_table(out / "sched.sched_switch.parquet").slice(0, 5)
        if name == "notes.txt":
            (out / name).write_text("mine")
        else:
            parquet.write_table(mine, out / name)
        before = contents(out)
        with pytest.raises(OutputError, match=name):
            trace.export(out, force=True)
    assert contents(out) == before


def test_tables_are_no_more_readable_than_the_trace(source, tmp_path):
    source.chmod(0o600)
    run("export", source, tmp_path / "out.parquet")
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / "out.parquet").iterdir()} == {0o600}


def test_a_folder_cannot_go_to_standard_output(source):
    assert "needs a path" in refused("export", source, "-", "--to", "parquet")
