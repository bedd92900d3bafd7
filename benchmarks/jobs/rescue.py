"""`check`, `repair` and `diff`, beside the fastest way that trace-cmd has to read everything."""

import os
import shutil

import tracekit

from benchmarks.harness import TRACE_CMD, TRACEKIT, Job, python

MEMORY = 128


def cut_short(inputs, source):
    """Without its last pages and, as trace-cmd writes version 7, the table of its CPUs."""

    def make(path):
        shutil.copyfile(source, path)
        os.truncate(path, source.stat().st_size - 10_000)

    return inputs.made(f"{source.name}.cut", make)


def jobs(inputs):
    plain, zstd = inputs.plain, inputs.zstd
    for name, source, target in (("plain", plain, 5), ("zstd", zstd, 3)):
        peer = [*TRACE_CMD, "report", "-F", "sched_process_exec", "-i", source]
        check = [*TRACEKIT, "check", source]
        yield Job(f"check, {name}", check, peer, target, MEMORY)
        api = python("assert tracekit.check(sys.argv[1]).ok", source)
        yield Job(f"check, {name}, API", api, peer, target, MEMORY)
        repair = [*TRACEKIT, "repair", cut_short(inputs, source), "out.dat"]
        yield Job(f"repair a cut file, {name}", repair, peer, target, MEMORY)
        diff = [*TRACEKIT, "diff", source, source]
        yield Job(f"diff, {name} (peer: check)", diff, check, 1 / 2, MEMORY)

    def repack(path):
        with tracekit.open(plain) as trace:
            trace.convert(7).compress("zstd").save(path)

    ours = inputs.large("ours.zstd", repack)
    diff = [*TRACEKIT, "diff", zstd, ours]
    yield Job("diff, chunks of two sizes (peer: check)", diff, check, 1 / 2, MEMORY)
