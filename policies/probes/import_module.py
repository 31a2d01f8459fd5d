"""Imports the modules named in the arguments, in order."""

import importlib
import sys

from harness import finish

modules = [importlib.import_module(name) for name in sys.argv[1:]]
finish(
    "passed",
    f"{sys.argv[-1]} {getattr(modules[-1], '__version__', '')}".strip() + " imports",
)
