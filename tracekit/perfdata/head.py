"""The head of a sample's row in a batch: the fields that every sample has in the same place.

Their names start with `perf_`, to stay apart from those of tracepoints. The integers are in the
recording's byte order, and are 0 where the sample has no such field.
"""

from tracekit.model.formats import Field, Place, Shape
from tracekit.perfdata.layout import Sample


def _word(name: str, offset: int, declaration: str = "u64") -> Field:
    return Field(f"perf_{name}", Shape.INTEGER, Place.FIXED, offset, 8, declaration=declaration)


def _framed(name: str, frame: int, item_size: int, declaration: str) -> Field:
    return Field(
        f"perf_{name}", Shape.ARRAY, Place.TAIL, 0, 0, False, item_size, declaration, frame
    )


IP = _word("ip", 0, "void *")
PERIOD = _word("period", 8)
ADDR = _word("addr", 16, "void *")
TGID = Field("perf_tgid", Shape.INTEGER, Place.FIXED, 24, 4, True, declaration="pid_t")
MISC = Field("perf_misc", Shape.INTEGER, Place.FIXED, 28, 4, declaration="u32")  # record flags
# Innermost first, with perf's markers (from `CONTEXT` up) before the kernel's and the user's part.
CALLCHAIN = _framed("callchain", 32, 8, "void *[]")
RAW = _framed("raw", 40, 1, "u8[]")
BRANCHES = _framed("branches", 48, 8, "void *[]")  # from, to and flags of each

# These follow only in a recording that has any of them.
EXTRAS_AT = 56
EXTRAS: dict[int, Field] = {
    bit: _word(name, EXTRAS_AT + 8 * index, "void *" if name == "phys_addr" else "u64")
    for index, (name, bit) in enumerate(
        {
            "weight": Sample.WEIGHT | Sample.WEIGHT_STRUCT,
            "data_src": Sample.DATA_SRC,
            "transaction": Sample.TRANSACTION,
            "phys_addr": Sample.PHYS_ADDR,
            "cgroup": Sample.CGROUP,
            "data_page_size": Sample.DATA_PAGE_SIZE,
            "code_page_size": Sample.CODE_PAGE_SIZE,
        }.items()
    )
}

CONTEXT = 2**64 - 4095
CONTEXT_KERNEL = 2**64 - 128
CONTEXT_USER = 2**64 - 512
CONTEXT_USER_DEFERRED = 2**64 - 640

# Kinds of the rows that name tasks. Only `batches.by_due_time` gives them out.
RENAMED = 0xFFFF_FFFD  # the payload is the new name, up to a NUL
FORKED = 0xFFFF_FFFC  # the payload is the parent's tid
