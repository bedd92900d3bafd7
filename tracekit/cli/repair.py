"""Write a sound file with every event of a damaged one that can be trusted.

Gaps become lost-event marks, and what was lost or had to be inferred is listed.
IN can also be the per-CPU files of a crashed `trace-cmd record`, or the name
that they start with.

examples:
  tracekit repair cut.dat whole.dat
  tracekit repair killed.data perf.data --metadata-from good.data
  tracekit repair trace.dat.cpu* joined.dat --metadata-from good.dat
"""

import sys
from argparse import ArgumentParser, Namespace

import tracekit
from tracekit.cli import check, console, flags
from tracekit.errors import UsageError
from tracekit.model.text import printable

USAGE = "IN... OUT [flags]"


def add_flags(parser: ArgumentParser) -> None:
    flags.add_paths(parser, about="the damaged file or files, and the file to write")
    parser.add_argument(
        "--metadata-from",
        metavar="OTHER",
        help="borrow lost formats, symbols or features from a recording of the same machine",
    )
    flags.add_json(parser, "print the report as one JSON object")
    flags.add_running(parser)
    flags.add_output(parser, {"file_version", "compression", "level", "force"})


def run(args: Namespace) -> None:
    # Any further paths are inputs, and come first.
    spare = max(len(args.paths) - [args.input, args.output].count(None), 0)
    more, args.paths = args.paths[:spare], args.paths[spare:]
    source, target = flags.paths(args)
    if args.json and target == "-":
        raise UsageError("--json and the output cannot both go to standard output")
    with console.progress_bar(args) as progress:
        saved, report = tracekit.repair(
            [*more, source],
            target,
            metadata_from=args.metadata_from,
            version=args.file_version,
            compression=args.compression,
            level=args.level,
            force=args.force,
            threads=args.threads,
            progress=progress,
        )
    if args.json:
        console.print_json(report.as_dict() | {"output": target})
    else:
        for line in check.findings(report):
            print(printable(line), file=sys.stderr if target == "-" else sys.stdout)
    found = console.counted(len(report.problems), "problem") if report.problems else "no damage"
    kept = f"found {found} and kept {console.counted(report.events, 'event')}"
    console.summarize(saved._replace(notes=[kept, *saved.notes]), args)
