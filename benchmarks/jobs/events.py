"""Listing events, and looping over them in Python, beside `trace-cmd report -N -R`."""

from benchmarks.harness import TRACE_CMD, TRACEKIT, Job, python

MEMORY = 128
LOOP = "for event in tracekit.open(sys.argv[1]).events(): event.fields.get('pid')"


def jobs(inputs):
    sources = {"plain": inputs.plain, "zstd": inputs.zstd, "a 2 MB file": inputs.small}
    for name, source in sources.items():
        large = source != inputs.small
        peer = [*TRACE_CMD, "report", "-N", "-R", "-i", source]
        listing = [*TRACEKIT, "events", source]
        yield Job(f"events, {name}", listing, peer, 5 if large else None, MEMORY)
        yield Job(f"events --json, {name}", [*listing, "--json"], peer, None, MEMORY)
        yield Job(
            f"loop over events, {name}", python(LOOP, source), peer, 3 if large else None, MEMORY
        )
