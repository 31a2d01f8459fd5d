"""Measures memory over calls of torch.manual_seed. It must not start CUDA, which hides the leak."""

from functools import partial

import torch

from harness import measure_leak

# What leaks is a copy of the call stack, which a lambda would deepen.
measure_leak(partial(torch.manual_seed, 0), warm_up=1_000, calls=3_000)
