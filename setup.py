"""Compile every module that imports cython. Without a C compiler they run interpreted."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

loops = [
    Extension(".".join(path.with_suffix("").parts), [str(path)], extra_compile_args=["-O2", "-g0"])
    for path in sorted(Path("tracekit").rglob("*.py"))
    if "import cython" in path.read_text(encoding="utf-8").splitlines()
]
extensions = cythonize(
    loops,
    build_dir="build/c",
    quiet=True,
    compiler_directives={
        "language_level": 3,
        "boundscheck": False,
        "cdivision": True,
        "auto_pickle": False,
    },
)
for extension in extensions:
    extension.optional = True  # cythonize does not carry it over

setup(ext_modules=extensions, options={"build_ext": {"parallel": os.cpu_count()}})
