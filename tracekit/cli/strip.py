"""Drop the formats, symbols, printk strings and task names that no event uses.

A perf.data loses the maps, names and build ids of tasks that have no sample.
A report of the result is the same. --drop also removes whole parts, which can
change it. Events still hold the task names, paths and text that they recorded.

examples:
  tracekit strip trace.dat small.dat
  tracekit strip trace.dat public.dat --drop kallsyms,hostname,procmaps
  tracekit strip perf.data public.data --drop stacks,registers,hostname,cmdline
"""

from argparse import ArgumentParser, Namespace

from tracekit.cli import pipeline

USAGE = "IN OUT [flags]"


def add_flags(parser: ArgumentParser) -> None:
    pipeline.add_flags(parser, pipeline.OUTPUT - {"strip"})


def run(args: Namespace) -> None:
    args.strip = True
    pipeline.rewrite(args)
