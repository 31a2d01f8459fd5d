"""Written by gpuenv: loads this environment's shared libraries for wheels that open them by name.

The dynamic loader hands out a library that is already in the process, wherever it came from. So no
search path is set, and other programs are not affected.
"""

from __future__ import annotations

import os
import sys

WANTED: dict[str, list[str]] = {}


def watch(modules: list[str], libraries: list[str]) -> None:
    """Load `libraries` when one of the top-level `modules` is first imported."""
    if Finder not in sys.meta_path:
        sys.meta_path.insert(0, Finder)
    for module in modules:
        WANTED.setdefault(module, []).extend(libraries)


def load(libraries: list[str]) -> None:
    import ctypes
    from glob import escape, glob

    site = os.path.dirname(__file__)
    folders = sorted(glob(os.path.join(escape(site), "nvidia", "*", "lib")))
    folders.append(os.path.join(sys.prefix, "lib"))
    for library in libraries:
        paths = (os.path.join(folder, library) for folder in folders)
        path = next(filter(os.path.exists, paths), None)
        if path is not None:
            try:
                # The loader knows a library by its soname, and by a link's name only if asked so.
                ctypes.CDLL(library if library.endswith(".so") else path)
            except OSError:
                # The package may not need it for this use, and reports the cause itself if it does.
                continue


class Finder:
    """Sees each import, and finds nothing."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name in WANTED:
            load(WANTED.pop(name))
