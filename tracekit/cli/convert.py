"""Write a recording in another container, version or compression.

A trace.dat becomes version 7 with zstd unless flags say otherwise.

examples:
  tracekit convert old.dat new.dat
  tracekit convert new.dat old.dat --file-version 6
"""

from argparse import Namespace

from tracekit.cli import pipeline

USAGE = "IN OUT [flags]"
add_flags = pipeline.add_flags


def run(args: Namespace) -> None:
    pipeline.rewrite(args, lambda trace: trace.convert())
