"""The command, run as users run it."""

import subprocess
import sys

COMMAND = [sys.executable, "-P", "-m", "tracekit"]


def run(*args, status=0, **options):
    """Run it to the end. `stdout` is bytes; `stderr` is text."""
    options = {"stdout": subprocess.PIPE, "timeout": 120} | options
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run([*COMMAND, *map(str, args)], stderr=subprocess.PIPE, **options)
    done.stderr = done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def refused(*args, status=1, **options):
    """Run it, expecting one line of error, which is returned."""
    (line,) = run(*args, status=status, **options).stderr.splitlines()
    return line
