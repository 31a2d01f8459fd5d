"""Compiles and runs a triton kernel, which takes a C compiler, Python's headers and ptxas."""

from harness import finish
from triton_add import checked_launcher

checked_launcher()
finish("passed", "a triton kernel compiled and gave the right result")
