"""`convert`, `trim`, `filter` and `strip` are this one pipeline, with different required flags."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from tracekit.cli import console, flags
from tracekit.errors import UsageError
from tracekit.export.targets import implied_by
from tracekit.io.output import check_target

if TYPE_CHECKING:
    from tracekit.api import Trace

OUTPUT = flags.FORM | {"aux", "force"}
_ENDINGS = {".dat": "trace.dat", "perf.data": "perf.data"}


def add_flags(parser: ArgumentParser, output: Collection[str] = OUTPUT) -> None:
    flags.add_paths(parser)
    add_groups(parser, output)


def add_groups(parser: ArgumentParser, output: Collection[str] = OUTPUT) -> None:
    flags.add_running(parser)
    flags.add_window(parser)
    flags.add_selection(parser)
    flags.add_output(parser, output)


def rewrite(args: Namespace, defaults: Callable[[Trace], Trace] = lambda trace: trace) -> None:
    """`defaults` gives the trace the form that it has when no flag says otherwise."""
    source, target = flags.paths(args)
    if not os.path.isdir(source):  # else OUT may be a directory too, which the writer checks
        check_target(target, args.force)
    with flags.open_input(args) as trace:
        finish(flags.narrowed(trace, args), target, args, defaults)


def finish(
    trace: Trace,
    target: str,
    args: Namespace,
    defaults: Callable[[Trace], Trace] = lambda trace: trace,
) -> None:
    if not args.to and implied_by(target):
        raise UsageError(f"{target}: a file of that kind comes from tracekit export")
    to = args.to or next((kind for end, kind in _ENDINGS.items() if target.endswith(end)), None)
    if to and (args.to or to != trace.container):
        trace = trace.convert(to=to)
    with console.progress_bar(args) as progress:
        result = flags.shaped(defaults(trace), args, progress)
        saved = result.save(target, force=args.force, progress=progress)
    console.summarize(saved, args)
