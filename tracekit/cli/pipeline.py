"""`convert`, `trim`, `filter` and `strip` are this one pipeline, with different required flags."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from tracekit.cli import console, flags
from tracekit.io.output import check_target

if TYPE_CHECKING:
    from tracekit.api import Trace

OUTPUT = flags.FORM | {"aux", "force"}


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
        finish(defaults(flags.narrowed(trace, args)), target, args)


def finish(trace: Trace, target: str, args: Namespace) -> None:
    with console.progress_bar(args) as progress:
        result = flags.shaped(trace, args, progress)
        saved = result.save(target, force=args.force, progress=progress)
    if target.endswith(".dat") and saved.form.startswith("perf") and not vars(args).get("to"):
        saved = saved._replace(notes=[*saved.notes, "--to trace.dat writes a trace.dat instead"])
    console.summarize(saved, args)
