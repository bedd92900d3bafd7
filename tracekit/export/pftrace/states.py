"""The `prev_state` of a switch, in the bits that Perfetto will read it by.

Perfetto guesses what the bits mean from the kernel's release, which a trace may not record, and
knows nothing of the releases that got them wrong. So they are translated by way of their letters.
On a kernel of today nothing changes.
"""

import re

from tracekit.state.letters import Letters
from tracekit.state.machine import listed_bits

_ALWAYS = {"R": 0, "S": 1, "D": 2, "T": 4, "t": 8, "X": 0x10, "Z": 0x20}
_SINCE_4_14 = _ALWAYS | {"P": 0x40, "I": 0x80, "x": 0x10, "R+": 0x100}
_EARLY = _ALWAYS | {"x": 0x40, "K": 0x80, "W": 0x100, "P": 0x200, "N": 0x400, "I": 0x402}
_SINCE_4_8 = _EARLY | {"R+": 0x1000}
_BEFORE_4_8 = _EARLY | {"R+": 0x800}  # and whenever the release is unknown


def translate(state: int, letters: Letters, release: bytes) -> int:
    found = re.match(rb"([0-9]{1,3})\.([0-9]{1,3})(\.|$)", release)
    version = (int(found[1]), int(found[2])) if found else (0, 0)
    bits = _SINCE_4_14 if version >= (4, 14) else _SINCE_4_8 if version >= (4, 8) else _BEFORE_4_8
    result = 0
    for letter in letters.show(listed_bits(state % (1 << 64), letters.coding)).split("|"):
        result |= bits.get(letter, 0)
    return result
