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

from tracekit.cli import pipeline

USAGE = "IN OUT [flags]"
add_flags = pipeline.add_flags


def run(args: Namespace) -> None:
    pipeline.rewrite(args, lambda trace: trace.convert())
