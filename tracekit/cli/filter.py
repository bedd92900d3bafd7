"""Keep chosen events.

The version and compression stay unless flags say otherwise.

examples:
  tracekit filter trace.dat few.dat --event sched --exclude-event 'sched_stat*'
  tracekit filter trace.dat mine.dat --pid 4211 --last 2s
  tracekit filter trace.dat few.dat --where 'next_pid == 9 && prev_comm ~ "k*"'
"""

from argparse import Namespace

from tracekit.cli import flags, pipeline
from tracekit.model.selection import Selection

USAGE = "IN OUT SELECTION [flags]"
add_flags = pipeline.add_flags


def run(args: Namespace) -> None:
    Selection.of(**flags.selection(args)).check()
    pipeline.rewrite(args)
