"""Print a line for each event, in time order.

examples:
  tracekit events trace.dat --last 10ms
  tracekit events trace.dat --event sched_switch --json
"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext

from tracekit.cli import console, flags

USAGE = "IN [flags]"


def add_flags(parser: ArgumentParser) -> None:
    flags.add_paths(parser, "IN")
    flags.add_json(parser, "print one JSON object a line")
    flags.add_running(parser)
    flags.add_window(parser)
    flags.add_selection(parser)


def run(args: Namespace) -> None:
    # A bar would be drawn among the lines, or over a pager.
    bar = console.progress_bar(args) if sys.stdout.seekable() else nullcontext()
    with flags.open_input(args) as whole, bar as progress:
        trace = flags.narrowed(whole, args)
        notes = trace.write_events(sys.stdout.buffer, json=args.json, progress=progress)
    sys.stdout.flush()
    for note in notes:
        console.tell(note, args)
