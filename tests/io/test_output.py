import os
import resource
import signal
import subprocess
import sys
import threading

import construct
import pytest

import tracekit
from tracekit.io.sink import Sink
from tracekit.io.source import Access

from support.command import refused, run
from support.traces import Ticks


@pytest.fixture
def source(tmp_path):
    return Ticks().ticks(range(3000), tail=bytes(1000)).saved(tmp_path / "in")


def copy(source, target, **options):
    with tracekit.open(source) as trace:
        trace.save(target, **options)


def test_a_slot_left_unpatched_is_an_error(tmp_path):
    with open(tmp_path / "file", "wb") as file:
        sink = Sink(file.fileno(), "file")
        with (
            pytest.raises(AssertionError, match="never patched"),
            sink.reserve(construct.Int8ul, 0),
        ):
            sink.write(b"body")


@pytest.mark.parametrize(("mode", "expected"), [(0o600, 0o600), (0o640, 0o640), (0o777, 0o644)])
def test_output_is_no_more_readable_than_its_input(mode, expected, source, tmp_path):
    source.chmod(mode)
    run("convert", source, tmp_path / "out", umask=0o022)
    assert (tmp_path / "out").stat().st_mode & 0o777 == expected


def test_another_group_gets_only_what_everyone_had():
    assert Access(0o640, 5).mode_in(6) == 0o600
    assert Access(0o664, 5).mode_in(6) == 0o644


def test_a_replaced_file_does_not_become_more_readable(source, tmp_path):
    (tmp_path / "out").touch(0o600)
    copy(source, tmp_path / "out", force=True)
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize(
    ("owner", "mode", "expected"),
    [(7, 0o640, (7, 8, 0o640)), (0, 0o644, (7, 8, 0o640)), (0, 0o600, (0, 8, 0o600))],
)
def test_a_replaced_file_keeps_an_owner_who_could_read_the_input(
    owner, mode, expected, source, tmp_path
):
    target = tmp_path / "out"
    target.touch(0o640)
    os.chown(target, 7, 8)
    os.chown(source, owner, 8)
    source.chmod(mode)
    run("convert", source, target, "--force", umask=0o022)
    status = target.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == expected


def test_a_symlink_is_followed(source, tmp_path):
    (tmp_path / "link").symlink_to("real")
    copy(source, tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_bytes() == source.read_bytes()


def test_a_fifo_is_written_through(source, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    received = []
    reader = threading.Thread(target=lambda: received.append((tmp_path / "fifo").read_bytes()))
    reader.start()
    copy(source, tmp_path / "fifo")
    reader.join()
    assert received == [source.read_bytes()]
    assert (tmp_path / "fifo").is_fifo()


def test_a_file_that_appears_meanwhile_is_not_replaced(source, tmp_path):
    with pytest.raises(tracekit.OutputError, match="already exists"):
        copy(source, tmp_path / "out", progress=lambda *_: (tmp_path / "out").write_text("theirs"))
    assert sorted(os.listdir(tmp_path)) == ["in", "out"]
    assert (tmp_path / "out").read_text() == "theirs"


@pytest.mark.parametrize("unnamed_files", [True, False])
def test_a_failure_leaves_nothing(unnamed_files, source, tmp_path, monkeypatch):
    if not unnamed_files:
        monkeypatch.delattr(os, "O_TMPFILE")
    with pytest.raises(ZeroDivisionError):
        copy(source, tmp_path / "out", progress=lambda *_: 1 / 0)
    assert os.listdir(tmp_path) == ["in"]


def test_a_full_disk_leaves_the_target_whole(source, tmp_path):
    def small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    before = source.read_bytes()
    error = refused(
        "convert", source, source, "--file-version", "6", "--force", preexec_fn=small_files
    )
    assert error == f"tracekit: {source}: cannot write: File too large"
    assert (os.listdir(tmp_path), source.read_bytes()) == (["in"], before)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_the_target_whole(number, source, tmp_path):
    script = f"""
import os
from tracekit.cli import main
from tracekit.io.pool import Pool
Pool.advance = lambda *_: os.kill(os.getpid(), {int(number)})
main.run()
"""
    before = source.read_bytes()
    command = [sys.executable, "-P", "-c", script, "convert", source, source, "--force"]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stderr) == (-number, b"")
    assert (os.listdir(tmp_path), source.read_bytes()) == (["in"], before)


@pytest.mark.parametrize(
    ("target", "cause"), [(".", "names a directory"), ("no/out", "does not exist")]
)
def test_an_impossible_target(target, cause, source, tmp_path):
    assert cause in refused("convert", source, target, cwd=tmp_path)
