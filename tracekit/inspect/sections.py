"""The rows in which `info` accounts for a file's bytes."""

from typing import Any

Info = dict[str, Any]  # plain data, as `info --json` prints it


def section(name: str, stored: int, plain: int | None = None, exact: bool = True) -> Info:
    plain = stored if plain is None else plain
    return {"name": name, "bytes": stored, "plain_bytes": plain, "exact": exact}
