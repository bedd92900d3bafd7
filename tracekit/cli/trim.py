"""Keep a window of time.

The version and compression stay unless flags say otherwise.

examples:
  tracekit trim trace.dat cut.dat --start +1.5s --duration 200ms
  tracekit trim trace.dat cut.dat --start 5031.284611 --end 5031.3
  tracekit trim trace.dat cut.dat --last 2s --compression zstd
  tracekit trim trace.dat bug.dat --end 5031.3 --duration 200ms --strip
"""

from argparse import ArgumentParser, Namespace

from tracekit.cli import flags, pipeline
from tracekit.model.window import WindowRequest

USAGE = "IN OUT WINDOW [flags]"


def add_flags(parser: ArgumentParser) -> None:
    pipeline.add_flags(parser, pipeline.OUTPUT | {"keep_state"})


def run(args: Namespace) -> None:
    WindowRequest(**flags.window(args)).check()
    pipeline.rewrite(args)
