"""Time each job beside its peer, and print the ratios, sizes and peak memory.

Each module of `benchmarks/jobs` is a group, with a function `jobs(inputs)`. Needs the corpus, GNU
time, and the peers: trace-cmd, perf and zstd.
"""

import argparse
import pkgutil
import re
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks import jobs
from benchmarks.harness import compare
from benchmarks.inputs import Inputs

GROUPS = [module.name for module in pkgutil.iter_modules(jobs.__path__)]


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("-k", default="", metavar="REGEX", help="only the jobs whose name matches")
    parser.add_argument("--size", type=int, default=1024, help="of large inputs, in MiB")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--cpu", action="store_true", help="compare CPU time, on a busy machine")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the inputs here for reuse")
    args = parser.parse_args()
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.keep) as scratch:
        folder = Path(scratch).resolve()
        inputs = Inputs(args.keep.resolve() if args.keep else folder, args.size << 20)
        print("| Job | tracekit s | Peer s | Speed-up | Target | Peak MB | Output MB (peer's) |")
        print("|---|--:|--:|--:|--:|--:|--:|")
        for group in args.groups or GROUPS:
            for job in import_module(f"benchmarks.jobs.{group}").jobs(inputs):
                if re.search(args.k, job.name):
                    print(row(job, *compare(job, folder, args.runs), args.cpu), flush=True)


def row(job, ours, peer, by_cpu):
    mine, theirs = (max(side.cpu, 0.01) if by_cpu else side.seconds for side in (ours, peer))
    ratio = theirs / mine
    target = f"{job.target:.2g}x{' missed' * (ratio < job.target)}" if job.target else ""
    memory = f"{ours.peak:.0f}{' missed' * (ours.peak > (job.memory or ours.peak))}"
    written = f"{ours.written:.1f} ({peer.written:.1f})"
    cells = [job.name, f"{mine:.3f}", f"{theirs:.3f}", f"{ratio:.2f}x", target, memory, written]
    return f"| {' | '.join(cells)} |"


main()
