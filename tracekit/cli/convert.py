"""Write a recording in another container, version or compression.

Unless flags say otherwise, a trace.dat becomes version 7 with zstd, and a
perf.data an uncompressed file. An OUT ending in .dat means a trace.dat.

examples:
  tracekit convert old.dat new.dat
  tracekit convert new.dat old.dat --file-version 6
  tracekit convert perf.data small.data --compression zstd
  tracekit convert perf.data trace.dat --event sched
"""

from argparse import Namespace

from tracekit.cli import flags, pipeline

USAGE = "IN OUT [flags]"
add_flags = pipeline.add_flags
_ENDINGS = {".dat": "trace.dat", "perf.data": "perf.data"}


def run(args: Namespace) -> None:
    _, target = flags.paths(args)
    to = args.to or next((kind for end, kind in _ENDINGS.items() if target.endswith(end)), None)
    pipeline.rewrite(args, lambda trace: (trace.convert(to=to) if to else trace).convert())
