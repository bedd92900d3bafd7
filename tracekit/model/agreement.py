"""What recordings must have in common to be merged."""

from collections.abc import Mapping

from tracekit.errors import ClashError


class Agreement:
    def __init__(self) -> None:
        self._stated: dict[str, tuple[str, object]] = {}

    def require(self, file: str, facts: Mapping[str, object]) -> None:
        """Fail if an earlier file stated a fact otherwise. None is one that it does not state."""
        for what, value in facts.items():
            if value is not None:
                first, known = self._stated.setdefault(what, (file, value))
                if known != value:
                    raise ClashError(first, file, f"their {what} differs: {known} and {value}")
