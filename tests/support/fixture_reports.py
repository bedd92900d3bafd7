"""A report's lines in a form that every version of trace-cmd agrees on."""

import re

from .judges import report


def plain_report(path, *flags):
    """With single spaces, no blank lines, and no column of flags."""
    lines = (
        re.sub(r"(\[\d{3}\]) [^\s\d]\S{4}(?= *\d+\.\d{9}:)", r"\1 ", line)
        for line in report(path, *flags)
    )
    return [" ".join(line.split()) for line in lines if line.strip()]
