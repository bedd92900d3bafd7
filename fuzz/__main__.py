"""Feed every command changed and cut inputs, under a cap of 512 MB and 10 s.

Each must work, or give one clear error. The first cases of each kind of fault are kept.
"""

import argparse
import os
import random
import shutil
import sys
from pathlib import Path

from tracekit.io.raw import COMPILED

from fuzz import runner, seeds
from fuzz.targets import TARGETS
from support.needs import ROOT


def main():
    names = {target.__name__: target for target in TARGETS}
    parser = argparse.ArgumentParser(
        "scripts/fuzz", usage="%(prog)s [--plain | --interpreted] [TARGET...] [flags]"
    )
    parser.description = __doc__
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(names))
    parser.add_argument("--cases", type=int, default=100_000, help="how many (%(default)s)")
    parser.add_argument("--first", type=int, default=0, help="the number of the first")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other cases")
    parser.add_argument(
        "--judge-all",
        action="store_true",
        help="have trace-cmd or perf read every repaired file, whatever was garbled",
    )
    parser.add_argument(
        "--folder", type=Path, default=ROOT / "build" / "fuzz", help="for seeds and faults"
    )
    args = parser.parse_args()
    if unknown := set(args.targets) - names.keys():
        parser.error(f"no such target: {', '.join(sorted(unknown))}")

    chosen = [names[name] for name in args.targets or names]
    turns = [target for target in chosen for _ in range(TARGETS[target] or bool(args.targets))]
    random.Random(0).shuffle(turns)
    # The judges run as they are.
    sanitized = "asan" in os.environ.pop("LD_PRELOAD", "")
    if sanitized and not COMPILED:
        sys.exit("scripts/fuzz: the loops could not be compiled with AddressSanitizer")
    # Arrow's own allocator reserves more than the cap.
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    folder = args.folder.resolve()
    shutil.rmtree(folder / "faults", ignore_errors=True)
    numbers = range(args.first, args.first + args.cases)
    loaded = tuple(seeds.load(folder / "seeds"))
    faults = runner.run(
        runner.Plan(loaded, turns, args.seed, numbers, args.judge_all, folder / "faults", sanitized)
    )
    for kind, count in faults.most_common():
        print(f"{count:6}  {kind}")
    loops = "sanitized" if sanitized else "compiled" if COMPILED else "interpreted"
    print(f"{args.cases} cases from {len(loaded)} seeds, {loops}: {faults.total()} faults")
    return 1 if faults else 0


sys.exit(main())
