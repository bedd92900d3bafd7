"""Print the TOML spec that builds the same events, times and options.

It holds only the formats, symbols, strings and tasks that its events need.

examples:
  tracekit spec trace.dat --start 5031.284611 --duration 50us > bug.toml
  tracekit spec trace.dat --last 1ms --event sched_switch
"""

import sys
from argparse import ArgumentParser, Namespace

import tracekit
from tracekit.cli import flags

USAGE = "IN [flags]"


def add_flags(parser: ArgumentParser) -> None:
    flags.add_paths(parser, output=False)
    flags.add_running(parser)
    flags.add_window(parser)
    flags.add_selection(parser)
    summary = "leave out parts, such as btf or hostname"
    parser.add_argument("--drop", action="append", default=[], metavar="PART", help=summary)


def run(args: Namespace) -> None:
    with flags.open_input(args) as whole:
        tracekit.write_spec(flags.narrowed(whole, args).drop(*args.drop), sys.stdout.buffer)
