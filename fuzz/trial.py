"""One case: its commands run in this process, in the current folder, and their outcomes judged.

A command may work, or raise a `TraceError` and leave nothing behind. All else is a fault.
"""

import io
import os
import shutil
import signal
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path

import tracekit
from tracekit.cli.commands import command_parser, load
from tracekit.cli.main import _advice

from support.judges import trace_cmd
from support.perf import script

SECONDS = 10  # of CPU time, so that a busy machine finds the same faults


class FaultError(Exception):
    pass


_parser = cache(command_parser)


def run(case, judge=False, seconds=SECONDS):
    """Yields each command as it starts, so that the caller knows which one failed."""
    clear()
    for name, data in case.files.items():
        Path(name).write_bytes(data)
    for command in case.commands:
        yield command
        signal.setitimer(signal.ITIMER_PROF, seconds)
        worked = works(command)
        left = set(os.listdir()) - case.files.keys()
        if any(not worked or not name.startswith(("out", "in.")) for name in left):
            raise FaultError(f"files were left behind: {sorted(left)}")
        if worked and command[0] == "repair":
            _require_sound("out", judge)
        signal.setitimer(signal.ITIMER_PROF, 0)
        clear(keep=case.files)


def works(command):
    name, *words = command
    with io.TextIOWrapper(io.BytesIO()) as out, redirect_stdout(out), redirect_stderr(out):
        try:
            args = _parser(name).parse_intermixed_args(
                [*words, *["--threads=1"] * (name != "build")]
            )
            load(name).run(args)
        except SystemExit:  # argparse has refused a value
            return False
        except tracekit.TraceError as error:
            if isinstance(error, tracekit.OutputError):
                raise  # a small input has used up the room that it was given
            _advice(error, name)
            return False
    return True


def _require_sound(path, judge):
    report = tracekit.check(path, threads=1)
    if not report.ok:
        raise FaultError(f"repair left damage: {report.problems[0].cause}")
    if judge and _is_read("seed", report.form) and not _is_read(path, report.form):
        raise FaultError(f"the real tool cannot read a repaired {report.form}")


def _is_read(path, form):
    if form.startswith("perf"):
        return script(path) is not None
    try:
        trace_cmd("report", "-N", "-R", "-i", path)
    except AssertionError:
        return False
    return True


def clear(keep=()):
    for entry in os.scandir():
        if entry.name not in keep:
            (shutil.rmtree if entry.is_dir() else os.unlink)(entry.path)
