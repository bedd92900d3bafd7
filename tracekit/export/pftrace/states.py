"""A sleeping or preempted task's state, in the bits that Perfetto will read it by.

The higher bits have changed meaning between kernels. Perfetto guesses them from the release, which
a trace may not record and a vendor may not follow. The event's own format has the letters.
"""

import re
from collections.abc import Callable

_STABLE = 0x3F  # the same on every kernel
_PREEMPTED = "+"
_SINCE_4_14 = {"P": 0x40, "I": 0x80, _PREEMPTED: 0x100}
_UP_TO_4_7 = {"x": 0x40, "K": 0x80, "W": 0x100, "P": 0x200, "N": 0x400, "I": 0x402, "+": 0x800}
_SINCE_4_8 = _UP_TO_4_7 | {_PREEMPTED: 0x1000}
_FLAG = re.compile(r'\{\s*(0x[0-9a-fA-F]{1,8}|[1-9][0-9]{0,8})\s*,\s*"(\w)"\s*\}')


def translator(print_format: str, release: bytes) -> Callable[[int], int]:
    letters = {int(bit, 0): letter for bit, letter in _FLAG.findall(print_format)}
    found = re.match(rb"(\d{1,4})\.(\d{1,4})(\.|$)", release)
    version = (int(found[1]), int(found[2])) if found else (0, 0)
    bits = _SINCE_4_14 if version >= (4, 14) else _SINCE_4_8 if version >= (4, 8) else _UP_TO_4_7

    def translate(state: int) -> int:
        if not letters:
            return state
        result = state & _STABLE
        for bit, letter in letters.items():
            if state & bit & ~_STABLE:
                result |= bits.get(letter, 0)
        # Preemption has no letter, only a bit above them all.
        return bits[_PREEMPTED] if not result and state > max(letters) else result

    return translate
