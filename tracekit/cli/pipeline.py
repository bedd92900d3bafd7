"""`convert`, `trim`, `filter` and `strip` are this one pipeline, with different required flags."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from tracekit.cli import console, flags
from tracekit.io.output import check_target

if TYPE_CHECKING:
    from tracekit.api import Trace


def add_flags(parser: ArgumentParser) -> None:
    flags.add_paths(parser)
    flags.add_running(parser)
    flags.add_window(parser)
    flags.add_selection(parser)
    flags.add_output(parser)


def rewrite(args: Namespace, defaults: Callable[[Trace], Trace] = lambda trace: trace) -> None:
    """`defaults` gives the trace the form that it has when no flag says otherwise."""
    _, target = flags.paths(args)
    check_target(target, args.force)
    with flags.open_input(args) as trace, console.progress_bar(args) as progress:
        result = flags.shaped(defaults(flags.narrowed(trace, args)), args)
        saved = result.save(target, force=args.force, progress=progress)
    console.summarize(saved, args)
