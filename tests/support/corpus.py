"""Real recordings, from `../shared/corpus` or wherever TRACEKIT_CORPUS points."""

import lzma
import os
import tempfile
from pathlib import Path

import pytest

from tracekit.io.raw import COMPILED

from .needs import ROOT, need

CORPUS = Path(os.environ.get("TRACEKIT_CORPUS", ROOT.parent / "shared" / "corpus"))
_UNPACKED = ROOT / "build" / "corpus"
_SMALL = 150_000  # packed bytes


def corpus_names(suffix, small=False):
    """Parameters for a test over each file ending in `suffix`: ".dat" or ".perf.data".

    Interpreted runs, and those that ask, get only the small files.
    """
    files = [f for folder in ("recorded", "public") for f in CORPUS.glob(f"{folder}/*{suffix}.xz")]
    if small or not COMPILED:
        files = [file for file in files if file.stat().st_size < _SMALL]
    return sorted(file.stem for file in files) or [pytest.param("", id="no-corpus")]


def corpus_file(name):
    """The path of a corpus file, unpacked. Treat it as read-only."""
    packed = next(CORPUS.glob(f"*/{name}.xz"), None)
    need(packed, f"the corpus at {CORPUS}")
    path = _UNPACKED / name
    if not path.exists():
        _UNPACKED.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=_UNPACKED, delete=False) as file:
            file.write(lzma.decompress(packed.read_bytes()))
        os.chmod(file.name, 0o644)
        os.rename(file.name, path)
    return path
