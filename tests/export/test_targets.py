import os
import resource
import signal
import subprocess
import sys

import pytest

from tracekit import TraceBuilder, UsageError
from tracekit.export.targets import choose

from support.command import refused
from support.needs import SAMPLES
from support.trace_processor import need_package

TARGETS = {"out.parquet": ("pyarrow", "arrow"), "out.pftrace": ("perfetto", "perfetto")}


@pytest.fixture
def source(tmp_path):
    TraceBuilder(cpus=2, version=6).workload(events=20_000).build().save(tmp_path / "in.dat")
    return tmp_path / "in.dat"


@pytest.mark.parametrize(
    ("path", "to", "target"),
    [
        ("a.parquet", None, "parquet"),
        ("a.PARQUET/", None, "parquet"),
        ("a.pftrace", None, "perfetto"),
        ("a.b.perfetto-trace", "perfetto", "perfetto"),
        ("-", "perfetto", "perfetto"),
        ("tables", "parquet", "parquet"),
    ],
)
def test_the_target_comes_from_the_flag_or_the_suffix(path, to, target):
    assert choose(path, to) == target


@pytest.mark.parametrize(("path", "to"), [("a.csv", None), ("a.parquet", "perfetto"), ("a", "csv")])
def test_an_unclear_target_is_refused(path, to):
    with pytest.raises(UsageError, match="parquet"):
        choose(path, to)


@pytest.mark.parametrize("name", TARGETS)
def test_a_missing_library_gives_the_install_command(name, source):
    library, extra = TARGETS[name]
    code = f"import sys; sys.modules[{library!r}] = None; from tracekit.cli.main import run; run()"
    command = [sys.executable, "-P", "-c", code, "export", source, source.with_name(name)]
    done = subprocess.run(command, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, os.listdir(source.parent)) == (1, ["in.dat"])
    assert line.endswith(f"pip install 'linux-tracekit[{extra}]'")


@pytest.mark.parametrize("name", TARGETS)
def test_damage_late_in_the_input_leaves_nothing(name, source):
    need_package(TARGETS[name][0])
    data = bytearray(source.read_bytes())
    data[-4096 + 8 : -4096 + 12] = (5000).to_bytes(4, "little")
    source.write_bytes(data)
    assert f"offset {len(data) - 4096}" in refused("export", source, source.with_name(name))
    assert os.listdir(source.parent) == ["in.dat"]


@pytest.mark.parametrize("name", TARGETS)
def test_a_full_disk_leaves_nothing(name, source):
    need_package(TARGETS[name][0])

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    assert "cannot write" in refused("export", source, source.with_name(name), preexec_fn=limit)
    assert os.listdir(source.parent) == ["in.dat"]


def test_the_working_directory_is_not_replaced(tmp_path):
    flags = ["--to", "parquet", "--force"]
    assert "working directory" in refused("export", SAMPLES / "v6.dat", ".", *flags, cwd=tmp_path)
