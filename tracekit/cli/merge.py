"""Join pieces or recordings by time.

They must share a host, clock and time correction, and not overlap on any CPU of
one buffer (in a perf.data: with the same event and thread). The result has the
first one's version and compression.

examples:
  tracekit merge piece.* -o whole.dat
  tracekit merge monday.dat tuesday.dat -o both.dat --compression zstd
"""

import resource
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, suppress

import tracekit
from tracekit.cli import flags, pipeline
from tracekit.errors import UsageError
from tracekit.io.output import check_target, spool_directory

USAGE = "IN... -o OUT [flags]"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="IN...", help="the files to join, in any order")
    parser.add_argument(
        "-i", dest="inputs", action="append", metavar="IN", help="give an IN as a flag"
    )
    parser.add_argument(
        "-o", dest="output", metavar="OUT", help="the file to write; - is standard output"
    )
    pipeline.add_groups(parser)


def run(args: Namespace) -> None:
    paths = [*(args.inputs or ()), *args.paths]
    if not paths:
        raise UsageError("missing IN: give the files to join")
    if args.output is None:
        raise UsageError("missing OUT: give it as -o OUT, since every other path is read")
    check_target(args.output, args.force)
    with suppress(ValueError, OSError):  # every input stays open
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    spool_dir = spool_directory(args.output)
    with ExitStack() as stack:
        traces = [
            stack.enter_context(tracekit.open(path, spool_dir=spool_dir, threads=args.threads))
            for path in paths
        ]
        pipeline.finish(flags.narrowed(tracekit.merge(traces), args), args.output, args)
