"""Names as users write them for events, buffers and tasks."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

from tracekit.errors import UsageError
from tracekit.events.conditions import glob
from tracekit.events.sieve import matches
from tracekit.io.structs import encode
from tracekit.model.formats import Catalog
from tracekit.model.selection import TOP
from tracekit.model.text import suggestion

COMM_BYTES = 15  # the kernel cuts task names to this


def name_test(pattern: str) -> Callable[[str], bool]:
    """A name with a bracket or a star in it also matches itself."""
    if not re.search(r"[*?[\\]", pattern):
        return pattern.__eq__
    compiled = glob(encode(pattern))
    return cache(lambda name: name == pattern or matches(compiled, encode(name)))


def comm_test(patterns: Iterable[str]) -> Callable[[bytes], bool]:
    """A task's full name also matches what the kernel kept of it."""
    texts = [encode(pattern) for pattern in patterns]
    exact = {*texts, *(text[:COMM_BYTES] for text in texts)}
    globs = [glob(text) for text in texts]
    return cache(lambda name: name in exact or any(matches(each, name) for each in globs))


def find_events(catalog: Catalog, pattern: str, flag: str) -> set[int]:
    """The kinds that `name`, `system` or `system:name` stands for. Each part may be a glob."""
    names = list(catalog.names())
    whole = name_test(pattern)
    # A perf event's name may hold a colon itself, as in `cycles:u`.
    found = {kind for kind, system, name in names if whole(name) or whole(system)}
    # What follows a perf event's name only says how it was counted: `cycles:ppp`, `cycles/k/`.
    found |= {
        k for k, system, name in names if system == "perf" and whole(re.split("[:/]", name)[0])
    }
    if parts := re.fullmatch(r"([^:/]*)[:/](.*)", pattern):
        of_system, of_name = (name_test(part or "*") for part in parts.groups())
        found |= {kind for kind, system, name in names if of_system(system) and of_name(name)}
    if found:
        return found
    known = {word for _, system, name in names for word in (system, name)}
    if parts:
        known = {f"{system}:{name}" for _, system, name in names}
    hint = suggestion(pattern.lower(), known)
    raise UsageError(f"{flag}: {catalog.name} has no event {pattern!r}{hint}")


def find_instances(file: str, instances: Sequence[str], patterns: Iterable[str]) -> set[int]:
    """The indexes of the buffers that the patterns name."""
    names: Mapping[int, str] = {index: name or TOP for index, name in enumerate(instances)}
    found: set[int] = set()
    for pattern in patterns:
        test = name_test(pattern)
        hits = {index for index, name in names.items() if test(name)}
        if not hits and pattern != TOP:
            held = f"; it has {', '.join(map(repr, names.values())) or 'none'}"
            hint = suggestion(pattern, names.values()) or held
            raise UsageError(f"--instance: {file} has no buffer {pattern!r}{hint}")
        found |= hits
    return found
