"""Splitting, merging and stripping trace.dat."""

import subprocess

import tracekit

from benchmarks.harness import TRACE_CMD, TRACEKIT, Job

MEMORY = 128


def jobs(inputs):
    for label, source in (("plain", inputs.plain), ("zstd", inputs.zstd), ("2 MB", inputs.small)):
        large = source != inputs.small
        with tracekit.open(source) as trace:
            info = trace.info()
        tenth = (info["end"] - info["start"]) // 10_000_000 + 1
        split = [*TRACEKIT, "split", "-q", source]
        peer = [*TRACE_CMD, "split", "-r", "-m", tenth, "-i", source, "-o", "piece"]
        by_time = ["--every", f"{tenth}ms"]
        yield Job(f"split into ten, {label}", [*split, "p", *by_time], peer, 5 * large, MEMORY)
        by_size = ["--every-bytes", info["bytes"] // 10]
        yield Job(f"split by size, {label}", [*split, "p", *by_size], peer, None, MEMORY)

        def make(folder, split=split, by_time=by_time):
            folder.mkdir()
            subprocess.run([*split, folder / "piece", *by_time], check=True)

        pieces = sorted(inputs.made(f"{source.name}.pieces", make).iterdir())
        merge = [*TRACEKIT, "merge", *pieces, "-o", "out.dat"]
        yield Job(f"merge, {label} (peer: cp)", merge, ["cp", *pieces, "."], 0.5 * large, MEMORY)
        strip = [*TRACEKIT, "strip", source, "out.dat"]
        yield Job(f"strip, {label} (peer: cp)", strip, ["cp", source, "."], None, MEMORY)
