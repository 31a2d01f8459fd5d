"""Measures host memory over kernel launches. A leaking launcher loses a block for each tensor."""

from harness import measure_leak
from triton_add import checked_launcher, synchronize

measure_leak(checked_launcher(), warm_up=20_000, calls=100_000, settle=synchronize)
