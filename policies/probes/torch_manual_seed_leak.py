"""Measures memory over calls of torch.manual_seed. It must not start CUDA, which hides the leak."""

import torch  # type: ignore[import-not-found, unused-ignore]
from harness import measure_leak

measure_leak(lambda: torch.manual_seed(0), warm_up=1_000, calls=3_000)
