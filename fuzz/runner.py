"""Runs numbered cases in a capped child process, which is replaced if a case kills it.

A case follows from the run's seed and its number alone, so any one of them can be run again.
"""

import faulthandler
import mmap
import os
import random
import re
import resource
import shlex
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from fuzz import trial

CAP_BYTES = 512 << 20
_KEPT = 20
_STUCK_SECONDS = 600  # on the clock, for a wait that uses no CPU time


class Plan(NamedTuple):
    seeds: tuple
    targets: list  # case n goes to the next of these, round and round
    seed: int
    numbers: range
    judge_all: bool
    faults: Path  # gets a folder for each case that is kept
    sanitized: bool = False  # AddressSanitizer is slower, and caps memory itself

    def case(self, number):
        turn, place = divmod(number, len(self.targets))
        target = self.targets[place]
        own = turn * self.targets.count(target) + self.targets[:place].count(target)
        return target(self.seeds, random.Random(f"{self.seed} {number}"), own)


def run(plan):
    """How often each kind of fault was met."""
    with (
        tempfile.TemporaryDirectory(prefix="fuzz-") as scratch,
        mmap.mmap(-1, 8) as shared,
        memoryview(shared).cast("q") as current,
    ):
        log, kinds, work = (Path(scratch, name) for name in ("log", "kinds", "work"))
        work.mkdir()
        kinds.touch()
        current[0] = plan.numbers.start
        while current[0] < plan.numbers.stop:
            if not (child := os.fork()):
                _child(plan, current, log, kinds, work)
            if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
                text = log.read_text(errors="replace")
                place = re.search(r"SUMMARY: (.*)|File (.*)", text)
                ending = "hang" if status in (-signal.SIGPROF, -signal.SIGALRM) else "crash"
                kind = f"{ending} {place[place.lastindex].split('/')[-1] if place else status}"
                _keep(plan, current[0], kind, text, kinds, work)
                current[0] += 1
        return Counter(kinds.read_text().splitlines())


def _child(plan, current, log, kinds, work):
    try:
        os.chdir(work)
        _confine(plan, log)
        for number in range(current[0], plan.numbers.stop):
            current[0] = number
            signal.alarm(_STUCK_SECONDS)
            _attempt(plan, number, kinds, work)
        current[0] = plan.numbers.stop
        os._exit(0)
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    finally:
        os._exit(1)


def _confine(plan, log):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
        faulthandler.register(number, file=2, chain=True)
    resource.setrlimit(resource.RLIMIT_FSIZE, (CAP_BYTES, CAP_BYTES))
    if not plan.sanitized:
        faulthandler.enable(2)
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))


def _attempt(plan, number, kinds, work):
    line = ""
    try:
        case = plan.case(number)
        seconds = trial.SECONDS * (1 + 3 * plan.sanitized)
        for command in trial.run(case, plan.judge_all or case.judged, seconds):
            line = f"tracekit {shlex.join(command)}\n"
            os.ftruncate(2, 0)
            os.write(2, line.encode(errors="replace"))
    except Exception as error:
        signal.setitimer(signal.ITIMER_PROF, 0)
        frames = traceback.extract_tb(error.__traceback__)
        last = [frames[0], *(f for f in frames if re.search("(tracekit|fuzz)/[^.]", f.filename))][
            -1
        ]
        kind = f"{type(error).__name__} {Path(last.filename).stem} {last.name}"
        if isinstance(error, trial.FaultError):
            kind = re.sub(r"\d+", "N", str(error))[:70]
        _keep(plan, number, kind, line + traceback.format_exc(), kinds, work)


def _keep(plan, number, kind, text, kinds, work):
    """Count a fault, and keep its files if it is among the first of its kind."""
    with kinds.open("a") as file:
        print(ascii(kind)[1:-1], file=file)
    name = re.sub(r"\W+", "-", kind, flags=re.ASCII)
    folder = plan.faults / f"{name}.{number}"
    if len(list(plan.faults.glob(f"{name}.*"))) < _KEPT:
        shutil.copytree(work, folder, ignore=shutil.ignore_patterns("out?*", ".*"))
        (folder / "fault.txt").write_text(f"case {number}\n{text}", errors="replace")
        print(f"case {number}: {folder}", file=sys.__stdout__, flush=True)
