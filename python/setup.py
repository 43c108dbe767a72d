# SPDX-License-Identifier: MIT
"""The project's Makefile builds the package's library, which has libnrm inside it."""
import os
import re
import shutil
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent.parent
BUILD = os.path.relpath(os.environ.get("PITRACE_BUILD", ROOT / "build"), ROOT)


class BuildWithMake(build_ext):  # type: ignore[misc]
    def get_ext_filename(self, name: str) -> str:
        return os.path.join(*name.split(".")) + ".so"

    def build_extension(self, extension: Extension) -> None:
        library = f"{BUILD}/python/pitrace/libbatches.so"
        target = Path(self.get_ext_fullpath(extension.name))
        subprocess.run(["make", "-C", ROOT, f"-j{os.cpu_count()}", f"BUILD={BUILD}", library],
                       check=True)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / library, target)


setup(version=re.findall(r"^VERSION := (\S+)", (ROOT / "Makefile").read_text(), re.M)[0],
      ext_modules=[Extension("pitrace.libbatches", [])], cmdclass={"build_ext": BuildWithMake})
