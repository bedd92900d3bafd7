"""The parts that `--drop` can name."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tracekit.errors import UsageError
from tracekit.model.text import suggestion

_SPELLINGS = {
    "symbols": "kallsyms",
    "cmdlines": "tasks",
    "comms": "tasks",
    "tasknames": "tasks",
    "host": "hostname",
    "maps": "procmaps",
    "processmaps": "procmaps",
    "commandline": "cmdline",
    **dict.fromkeys(("stack", "userstack", "userstacks"), "stacks"),
    **dict.fromkeys(("regs", "userregs", "userregisters"), "registers"),
}


class Drops(NamedTuple):
    names: frozenset[str]
    numbers: Mapping[str, frozenset[int]]  # for parts such as option:8

    @classmethod
    def of(cls, given: str | Iterable[str], known: Iterable[str], file: str) -> "Drops":
        """`known` has the parts of this kind of file; one that takes a number ends in ":N"."""
        texts = [given] if isinstance(given, str) else given
        parts = {_folded(part.removesuffix(":N")): part for part in known}
        names = set()
        numbers: dict[str, set[int]] = {p[:-2]: set() for p in parts.values() if p.endswith(":N")}
        for item in filter(None, (item.strip() for text in texts for item in text.split(","))):
            match = re.fullmatch(r"(.*?)[-:= ]?(0x[0-9a-f]{1,8}|[0-9]{1,10})?", item, re.I | re.S)
            assert match
            part = parts.get(_folded(match[1]), "")
            if not part or part.endswith(":N") != bool(match[2]):
                hint = suggestion(item, parts.values())
                raise UsageError(
                    f"--drop {item}: the parts of {file} are {', '.join(parts.values())}{hint}"
                )
            if match[2]:
                numbers[part[:-2]].add(int(match[2], 16 if "x" in match[2].lower() else 10))
            else:
                names.add(part)
        return cls(frozenset(names), {name: frozenset(ids) for name, ids in numbers.items()})


def _folded(name: str) -> str:
    folded = re.sub(r"[-_ ]", "", name.lower())
    return _SPELLINGS.get(folded, folded)
