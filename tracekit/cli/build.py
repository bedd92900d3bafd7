"""Make a trace from a TOML spec or a workload, or write a suite of hard cases.

examples:
  tracekit build bug.toml bug.dat
  tracekit build --workload sched --events 1000000 --cpus 8 --seed 1 big.dat
  tracekit build --suite cases/
"""

from argparse import ArgumentParser, Namespace

import tracekit
from tracekit.cli import console, flags
from tracekit.errors import UsageError
from tracekit.io.output import check_target, spool_directory

USAGE = """SPEC OUT [flags]
       tracekit build --workload sched OUT [flags]
       tracekit build --suite DIR [--force]"""
_WORKLOAD = {"events": 100_000, "cpus": 4, "seed": 0}


def add_flags(parser: ArgumentParser) -> None:
    flags.add_paths(parser, "SPEC OUT")
    flags.add_running(parser)
    source = parser.add_argument_group("in place of a spec")
    choice = source.add_mutually_exclusive_group()
    choice.add_argument(
        "--suite", metavar="DIR", help="write hard cases, each with its events as JSON"
    )
    choice.add_argument(
        "--workload", choices=("sched",), help="simulate tasks that fork, wake, switch and exit"
    )
    for name, default in _WORKLOAD.items():
        summary = f"set the workload's {name}; default: {default}"
        # Under other names than the selection flags that shared code looks for.
        source.add_argument(
            f"--{name}", dest=f"workload_{name}", type=int, metavar="N", help=summary
        )
    flags.add_output(parser, flags.FORM | {"force"})


def run(args: Namespace) -> None:
    sizes = {name: n for name in _WORKLOAD if (n := getattr(args, f"workload_{name}")) is not None}
    if sizes and not args.workload:
        raise UsageError(f"--{next(iter(sizes))} needs --workload")
    if args.suite is not None:
        shaped = args.level is not None or any(getattr(args, name) for name in flags.FORM)
        if args.paths or args.input or args.output or shaped:
            raise UsageError("--suite takes its directory and no other path or form")
        console.summarize(tracekit.write_suite(args.suite, force=args.force), args)
        return
    if args.workload:
        targets = [*args.paths, *filter(None, [args.output])]
        if args.input or len(targets) != 1:
            raise UsageError("--workload takes one path: OUT")
        spec, target = None, targets[0]
    else:
        spec, target = flags.paths(args)
    check_target(target, args.force)
    spool_dir = spool_directory(target)
    if spec is None:
        sizes = _WORKLOAD | sizes
        builder = tracekit.TraceBuilder(cpus=sizes.pop("cpus"), spool_dir=spool_dir)
        flags.shaped(builder.build(), args)  # refuses a wrong form before the long part
        trace = builder.workload(args.workload, **sizes).build()
    else:
        trace = tracekit.from_spec(spec, spool_dir=spool_dir)
    with console.progress_bar(args) as progress:
        result = flags.shaped(trace, args, progress)
        saved = result.save(target, force=args.force, threads=args.threads, progress=progress)
    console.summarize(saved, args)
