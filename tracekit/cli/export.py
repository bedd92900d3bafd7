"""Write the events for another tool.

parquet   a folder with one file for each type of event, SYSTEM.NAME.parquet
perfetto  a trace that the Perfetto UI and its trace processor open

examples:
  tracekit export trace.dat trace.parquet
  tracekit export perf.data last.pftrace --last 2s
"""

from argparse import ArgumentParser, Namespace

from tracekit.cli import console, flags
from tracekit.export import targets

USAGE = "IN OUT [flags]"


def add_flags(parser: ArgumentParser) -> None:
    flags.add_paths(parser, about="the file to read, and the folder or file to write")
    flags.add_running(parser)
    flags.add_window(parser)
    flags.add_selection(parser)
    group = parser.add_argument_group("output")
    group.add_argument(
        "--to",
        choices=("parquet", "perfetto"),
        metavar="KIND",
        help="write parquet or perfetto; default: by OUT's suffix, .parquet or .pftrace",
    )
    group.add_argument("--force", action="store_true", help="replace an earlier export")


def run(args: Namespace) -> None:
    _, path = flags.paths(args)
    targets.check(path, args.to, args.force)
    with flags.open_input(args) as whole, console.progress_bar(args) as progress:
        trace = flags.narrowed(whole, args)
        saved = trace.export(path, to=args.to, force=args.force, progress=progress)
    console.summarize(saved, args)
