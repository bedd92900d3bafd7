"""Read everything in a recording, and list any damage with what it costs.

The exit status is 0 if none is found. Lost-event marks and unknown options are
not damage.

examples:
  tracekit check trace.dat
  tracekit check perf.data --json
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import tracekit
from tracekit.cli import console, flags
from tracekit.cli.console import counted
from tracekit.model.text import printable, show_size

if TYPE_CHECKING:
    from tracekit.model.times import Timescale
    from tracekit.rescue.findings import Problem, Report

USAGE = "IN [flags]"


def add_flags(parser: ArgumentParser) -> None:
    flags.add_paths(parser, "IN")
    flags.add_json(parser)
    flags.add_running(parser)


def run(args: Namespace) -> int:
    (path,) = flags.paths(args)
    with console.progress_bar(args) as progress:
        report = tracekit.check(path, threads=args.threads, progress=progress)
    with suppress(BrokenPipeError):
        if args.json:
            console.print_json(report.as_dict())
        else:
            for line in (*findings(report), *_verdict(report)):
                print(printable(line))
    return 0 if report.ok else 1


def findings(report: Report) -> Iterator[str]:
    for problem in report.problems:
        file = "" if problem.file == report.file else f"{problem.file}: "
        yield f"{file}offset {problem.offset}: {problem.cause}"
        if problem.loses_events:
            yield f"  lost: {_cost(problem, report.timescale)}"
    yield from (f"inferred: {note}" for note in report.inferred)
    yield from (f"note: {note}" for note in report.facts)


def _cost(problem: Problem, scale: Timescale) -> str:
    start, end = (None if t is None else scale.show(t) for t in (problem.start, problem.end))
    where = "" if problem.cpu is None else f" of CPU {problem.cpu}"
    where += f" of instance {problem.instance}" if problem.instance else ""
    when = f" after {start}" * bool(start) + " and" * bool(start and end)
    when += f" before {end}" * bool(end)
    return f"events{where}{when}" + (f" ({show_size(problem.size)})" if problem.size else "")


def _verdict(report: Report) -> Iterator[str]:
    if report.unchecked:
        yield f"no checksum to test: {', '.join(report.unchecked)}"
    held = counted(report.events, "event")
    held += f" and {counted(report.marks, 'lost-event mark')}" * bool(report.marks)
    if report.ok:
        yield f"{report.file}: no damage found: {report.form}, {held}"
    else:
        keeps = f"; tracekit repair can keep {held}" * bool(report.events)
        yield f"{report.file}: {counted(len(report.problems), 'problem')}{keeps}"
