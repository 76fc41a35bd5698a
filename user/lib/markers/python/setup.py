"""For pip. The repository's Makefile builds the library, for which it needs only a C compiler."""
import platform
import re
import subprocess
import tempfile
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

REPOSITORY = Path(__file__).resolve().parents[4]
VERSION, = re.findall(r'#define VERSION "(.*)"', (REPOSITORY / "user/version.h").read_text())


class BuildWithLibrary(build_py):
    def run(self) -> None:
        super().run()
        with tempfile.TemporaryDirectory() as build:
            library = f"{build}/lib/liballocprof.so"
            subprocess.run(["make", "-C", REPOSITORY, f"BUILD={build}", library], check=True)
            self.copy_file(library, f"{self.build_lib}/allocprof")


# Nothing is left in the checkout, which may not be writable.
with tempfile.TemporaryDirectory() as scratch:
    setup(version=VERSION, packages=["allocprof"], package_data={"allocprof": ["py.typed"]},
          cmdclass={"build_py": BuildWithLibrary},
          options={"build": {"build_base": scratch}, "egg_info": {"egg_base": scratch},
                   # The library uses neither Python's interface nor the C library.
                   "bdist_wheel": {"plat_name": f"linux_{platform.machine()}"}})
