"""Compile every module that imports cython.

Without a C compiler, or with TRACEKIT_INTERPRETED=1, they run interpreted.
"""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

CORES = os.cpu_count() or 1
DIRECTIVES = {"language_level": 3, "boundscheck": False, "cdivision": True, "auto_pickle": False}


class BuildAllOrNone(build_ext):
    """The loops call each other's C functions, so a part of them cannot be left interpreted."""

    def build_extensions(self):
        translated = cythonize(
            self.extensions,
            build_dir="build/c",
            quiet=True,
            nthreads=CORES,
            compiler_directives=DIRECTIVES,
        )
        sources = {extension.name: extension.sources for extension in translated}
        for extension in self.extensions:
            extension.sources = sources[extension.name]
        try:
            super().build_extensions()
        except (CCompilerError, ExecError, PlatformError) as error:
            self.warn(f"the loops will run interpreted, as they could not be compiled: {error}")
            for extension in self.extensions:
                Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
            self.extensions = []


loops = [
    Extension(".".join(path.with_suffix("").parts), [str(path)], extra_compile_args=["-O2", "-g0"])
    for path in sorted(Path("tracekit").rglob("*.py"))
    if "import cython" in path.read_text(encoding="utf-8").splitlines()
]
if __name__ == "__main__":  # cythonize's workers import this file
    setup(
        ext_modules=[] if os.environ.get("TRACEKIT_INTERPRETED") == "1" else loops,
        cmdclass={"build_ext": BuildAllOrNone},
        options={"build_ext": {"parallel": CORES}},
    )
