"""Splitting, merging and stripping perf.data, beside `perf inject`, which only copies."""

import subprocess

import tracekit

from benchmarks.harness import TRACEKIT, Job, python
from benchmarks.jobs.perf import MEMORY, PERF, large


def jobs(inputs):
    small = inputs.corpus("x86_64-multi-event.perf.data")
    for label, source in (("large", large(inputs)), ("1 MB", small)):
        with tracekit.open(source) as trace:
            info = trace.info()
        tenth = f"{(info['end'] - info['start']) // 10 + 1}ns"
        split = [*TRACEKIT, "split", "-q", source]

        def make(folder, split=split, tenth=tenth):
            folder.mkdir()
            subprocess.run([*split, folder / "piece", "--every", tenth], check=True)

        pieces = sorted(inputs.made(f"{source.name}.pieces", make).iterdir())
        api = f"tracekit.open(sys.argv[1]).split('{tenth}').save('p')"
        commands = {
            "split into ten": [*split, "p", "--every", tenth],
            "split into ten, API": python(api, source),
            "split by size": [*split, "p", "--every-bytes", info["bytes"] // 10],
            "split by CPU": [*split, "p", "--by", "cpu"],
            "merge of ten": [*TRACEKIT, "merge", *pieces, "-o", "out"],
            "strip": [*TRACEKIT, "strip", source, "out"],
        }
        inject = [*PERF, "inject", "-f", "-i", source, "-o", "out"]
        for name, command in commands.items():
            yield Job(f"{name}, {label}", command, inject, None, MEMORY)
