"""Small changes to bytes and to text. Most keep the length, so offsets still lead somewhere."""

import re

_EDGES = [0, 1, 2, 3, 4, 7, 8, 9, 16, 63, 64, 65, 255, 4095, 4096, 16383, 16384]
_EDGES += [(1 << bits) + step for bits in (15, 16, 26, 27, 30, 31, 32, 63, 64) for step in (-1, 0)]
_TOKEN = re.compile(r"\d+|\w+|\s+|.", re.DOTALL)
_ODD = [*"\0\n\t\r \"'\\%*-+.,:;=()[]{}<>&|!~#/", "\x1b[2J", "\udcff", "é", "٣", "²", "\ufeff", ""]


def number(rng, near=0):
    return rng.choice(
        (
            rng.choice(_EDGES),
            rng.choice(_EDGES),
            rng.randrange(90),
            near + rng.choice((-8, -4, -1, 1, 4, 8)),
            near ^ 1 << rng.randrange(64),
            -rng.randint(1, 16),
        )
    )


def binary(rng, data, fields=(), order="little"):
    """`fields` are the (offset, size) of numbers that a parser is known to read."""
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 1, 2, 3, 8))):
        at = _busy_place(rng, data)
        size = rng.choice((1, 2, 4, 4, 8))
        span = rng.choice((1, 4, 8, 16, 64, 4096))
        roll = rng.random()
        if roll < 0.8:
            at, size = rng.choice(fields) if fields and roll < 0.35 else (at - at % size, size)
            value = number(rng, int.from_bytes(data[at : at + size], order))
            data[at : at + size] = (value % (1 << 8 * size)).to_bytes(size, order)
        elif roll < 0.96:
            other = _busy_place(rng, data)
            fill = rng.choice((bytes(span), rng.randbytes(span), data[other : other + span]))
            data[at : at + len(fill)] = fill
        else:
            data[at : at + span] = data[at : at + span] * rng.choice((0, 2))
    return bytes(data)


def _busy_place(rng, data):
    """A place among bytes that are in use: most of a small trace is padding."""
    for _ in range(20):
        at = rng.randrange(len(data) or 1)
        if any(data[max(at - 4, 0) : at + 4]):
            break
    return at


def text(rng, source, words=()):
    tokens = _TOKEN.findall(source) or [""]
    numbers = [index for index, token in enumerate(tokens) if token.isdecimal()]
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        at = rng.randrange(len(tokens))
        roll = rng.random()
        if roll < 0.4 and numbers:
            at = rng.choice(numbers)
            tokens[at] = rng.choice((str, str, str, hex))(number(rng, len(tokens[at])))
        elif roll < 0.65:
            tokens[at] = rng.choice(words or tokens)
        elif roll < 0.8:
            tokens[at] = rng.choice(_ODD) + tokens[at] * rng.randrange(2)
        elif roll < 0.9:
            tokens[at] = "".join(tokens[at : at + rng.randint(1, 30)])[:200] * rng.choice((2, 70))
        elif roll < 0.93:
            tokens[at] = tokens[at][:1] * 5000
        else:
            gone = range(at, min(at + rng.choice((1, 3, 30, 3000)), len(tokens)))
            tokens[at : gone.stop] = [""] * len(gone)
    return "".join(tokens)
