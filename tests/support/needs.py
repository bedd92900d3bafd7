"""Tests that need something from outside skip without it, except in CI, where they must run."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT / "samples"


def need(present, what):
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing, and CI must run this test")
    pytest.skip(f"needs {what}")


def need_tool(name):
    need(shutil.which(name), name)
