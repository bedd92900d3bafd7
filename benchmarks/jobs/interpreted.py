"""Converting and trimming trace.dat with no compiled loops, beside the compiled build."""

import compileall
import shutil
import tempfile
from pathlib import Path

import tracekit

from benchmarks.harness import TRACEKIT, Job
from benchmarks.jobs.convert import MEMORY, middle_tenth


def jobs(inputs):
    start, end = middle_tenth(inputs.plain)
    window = ["--start", start, "--end", end]
    commands = {
        "v6 to v7 zstd": ["convert", inputs.plain, "out"],
        "v7 zstd to v6": ["convert", inputs.zstd, "out", "--file-version", "6"],
        "keep the middle tenth, zstd": ["trim", inputs.zstd, "out", *window],
        "keep the middle tenth, plain": ["trim", inputs.plain, "out", *window],
    }
    with tempfile.TemporaryDirectory() as folder:
        package = Path(tracekit.__file__).parent
        shutil.copytree(package, Path(folder, "tracekit"), ignore=shutil.ignore_patterns("*.so"))
        compileall.compile_dir(folder, quiet=1)
        for name, words in commands.items():
            compiled = [*TRACEKIT, *words]
            ours = ["env", f"PYTHONPATH={folder}", *compiled]
            yield Job(f"interpreted: {name} (peer: compiled)", ours, compiled, 1 / 2, MEMORY)
