"""A short seeded run of the fuzzer, and proof that it would notice a fault."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tracekit.io.raw import COMPILED

from fuzz import seeds, targets, trial
from support.needs import ROOT, need_tool


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def fuzz(folder, *flags, before=""):
    paths = [*filter(None, [os.environ.get("PYTHONPATH")]), str(ROOT), str(ROOT / "tests")]
    code = f"{before}\nimport fuzz.__main__"
    command = [sys.executable, "-P", "-c", code, "--folder", folder, *flags]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_no_case_finds_a_fault(folder):
    need_tool("trace-cmd")
    need_tool("perf")
    done = fuzz(folder, "--cases", "1800" if COMPILED else "600")
    reports = "\n".join(path.read_text() for path in folder.glob("faults/*/fault.txt"))
    assert done.returncode == 0, done.stdout + done.stderr + reports
    assert done.stdout.endswith(f"{'compiled' if COMPILED else 'interpreted'}: 0 faults\n")


@pytest.mark.parametrize(
    ("misdeed", "kind"),
    [
        ("[][0]", "IndexError"),
        ("os.abort()", "crash"),
        ("sum(range(10**12))", "hang"),
        ("bytearray(600 << 20)", "MemoryError"),
        ("open('.stray', 'w').close()", "files were left behind"),
    ],
)
def test_each_kind_of_fault_is_noticed(folder, misdeed, kind):
    before = (
        "import os, fuzz.trial, tracekit.cli.events\n"
        f"fuzz.trial.SECONDS = 0.3; tracekit.cli.events.run = lambda _: {misdeed}"
    )
    done = fuzz(folder, "where", "--cases", "2", before=before)
    assert done.returncode == 1
    assert f"     2  {kind}" in done.stdout


def test_each_command_works_on_some_whole_seed(folder, tmp_path, monkeypatch):
    """One that always refused its flags would fuzz nothing."""
    monkeypatch.chdir(tmp_path)
    loaded = seeds.load(folder / "seeds")

    def works(seed, command):
        trial.clear()
        Path("in").write_bytes(seed.data)
        Path("seed").write_bytes(seed.data)
        if "later" in command:
            Path("later").write_bytes(targets.later(seed))
        return trial.works(command)

    for command in {tuple(c) for commands in targets.COMMANDS.values() for c in commands}:
        fitting = [seed for seed in loaded if list(command) in targets.COMMANDS[seed.is_perf]]
        assert not fitting or any(works(seed, command) for seed in fitting), command
