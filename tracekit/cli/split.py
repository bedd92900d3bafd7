"""Cut a recording into pieces that stand alone, named OUT.0001 and so on.

Each event is in exactly one piece, and `tracekit merge` joins them again.

examples:
  tracekit split trace.dat piece --every 10s
  tracekit split trace.dat piece --every-bytes 20MB --compression zstd --strip
  tracekit split trace.dat piece --by cpu
"""

from argparse import ArgumentParser, Namespace

from tracekit.cli import console, flags, pipeline
from tracekit.io.output import check_target
from tracekit.model.pieces import SplitRequest

USAGE = "IN OUT RULE [flags]"


def add_flags(parser: ArgumentParser) -> None:
    flags.add_paths(parser, about="the file to read, and the start of the pieces' names")
    group = parser.add_argument_group("rule")
    group.add_argument("--every", metavar="D", help="cut after each D from the first event")
    group.add_argument("--every-events", type=int, metavar="N", help="cut after each N events")
    group.add_argument(
        "--every-bytes", metavar="SIZE", help="cut into files of up to SIZE, such as 20MB"
    )
    group.add_argument(
        "--by", choices=("cpu", "instance"), help="give each CPU or buffer its own piece"
    )
    pipeline.add_groups(parser, pipeline.OUTPUT | {"keep_state"})


def run(args: Namespace) -> None:
    request = SplitRequest(args.every, args.every_events, args.every_bytes, args.by)
    request.check()
    keep = flags.keeps_state(args)
    _, stem = flags.paths(args)
    check_target(f"{stem}.0001", args.force)
    with flags.open_input(args) as whole, console.progress_bar(args) as progress:
        trace = flags.shaped(flags.narrowed(whole, args), args, progress)
        pieces = trace.split(**request._asdict(), aux=args.aux, keep_state=keep, progress=progress)
        saved = (pieces.strip() if args.strip else pieces).save(
            stem, force=args.force, progress=progress
        )
    console.summarize(saved, args)
