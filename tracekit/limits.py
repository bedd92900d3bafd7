"""What tracekit accepts from a file. Each lies well above real use; docs/limits.md lists them."""

CPUS = 16_384
BUFFERS = 4_096
STREAMS = 262_144  # buffers times CPUs
OPTIONS = 262_144
OPTION_SECTIONS = 16_384
SECTIONS = 65_536
SYSTEMS = 65_536
FORMATS = 65_536  # in all systems together: an id has 16 bits
FIELDS = 4_096  # of one format
SAMPLE_IDS = 4_194_304  # in a perf.data: events times CPUs or threads
NAME_BYTES = 4_096
SECTION_BYTES = 1 << 30
CHUNK_BYTES = 64 << 20
SPEC_BYTES = 512 << 20
PAGE_BYTES = 4 << 20
EXPANSION = 2_048  # plain bytes for each stored one; gzip cannot pass 1,032
EXPANSION_GRACE_BYTES = 64 << 20  # allowed on top of that
WHERE_DEPTH = 64  # parentheses inside each other
PIECES = 100_000  # of one split
