"""Large inputs, made on first use by repeating real recordings end to end in time."""

import lzma
import os
import subprocess
from pathlib import Path

from tracekit import Trace, containers
from tracekit.ftrace.pack import pack
from tracekit.ftrace.walk import walk
from tracekit.io.pool import Pool
from tracekit.tracedat.correct import rescale

from benchmarks.harness import TRACE_CMD

_SHARED = Path(__file__).resolve().parents[2] / "shared" / "corpus"
CORPUS = Path(os.environ.get("TRACEKIT_CORPUS", _SHARED))


class Inputs:
    def __init__(self, folder, size):
        self.folder = folder
        self.size = size

    def made(self, name, make):
        """The file `name`, which `make(path)` writes unless an earlier run left it."""
        path = self.folder / name
        if not path.exists():
            partial = self.folder / f"partial-{name}"
            partial.unlink(missing_ok=True)
            make(partial)
            partial.rename(path)
            os.sync()  # or the write-back would fall into someone's time
        return path

    def large(self, name, make):
        """As `made`, for a file whose size follows `size`."""
        return self.made(f"{self.size >> 20}M-{name}", make)

    def corpus(self, name):
        (packed,) = CORPUS.glob(f"*/{name}.xz")
        return self.made(name, lambda path: path.write_bytes(lzma.decompress(packed.read_bytes())))

    def repeated(self, name):
        """A trace.dat of the corpus, as uncompressed v6 of about `size` bytes."""
        return self.large(name, lambda path: repeat(self.corpus(name), path, self.size))

    def by_trace_cmd(self, source, compression):
        """`source` as trace-cmd writes it in v7."""

        def make(path):
            flags = ["-i", source, "-o", path, "--compression", compression]
            subprocess.run([*TRACE_CMD, "convert", *flags], check=True, capture_output=True)

        return self.made(f"{source.name}.{compression}", make)

    @property
    def plain(self):
        return self.repeated("bench-sched.v6.dat")

    @property
    def zstd(self):
        return self.by_trace_cmd(self.plain, "zstd")

    @property
    def small(self):
        """About 2 MB."""
        return self.corpus("x86_64-instances.v6.dat")


def repeat(source, target, size):
    trace, _ = containers.read(source, None)
    pool = Pool(1)
    form = trace.tracing.page_format()
    period = containers.last_time(trace, pool) - containers.first_time(trace, pool) + 1000
    once = sum(block.size for _, _, stream in trace.streams() for block in stream.blocks(pool))

    def repeated(_index, _buffer, stream):
        def batches():
            for turn in range(max(1, round(size / once))):
                for block in stream.blocks(pool):
                    batch = walk(block, form)
                    rescale(batch.raw_time, 0, 0, turn * period)
                    yield batch

        return stream._replace(blocks=lambda _: pack(batches(), form))

    Trace(trace.map_streams(repeated)).convert(6).save(target)
