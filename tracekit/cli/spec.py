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
    flags.add_paths(parser, "IN")
    flags.add_running(parser, talks=False)
    flags.add_window(parser)
    flags.add_selection(parser)
    flags.add_output(parser, {"drop", "aux"})


def run(args: Namespace) -> None:
    with flags.open_input(args) as whole:
        tracekit.write_spec(flags.shaped(flags.narrowed(whole, args), args), sys.stdout.buffer)
