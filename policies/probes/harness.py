"""What the probes share. They run in the environment's own Python, which may be as old as 3.6."""

import gc
import json
import os
import resource
import sys
from typing import Any, Callable, NoReturn

ROUNDS = 3
# Below the smallest object that Python can leak per call, and above what the allocators drift by.
LEAKED_BYTES = 24.0
LEAKED_BLOCKS = 0.5


def finish(status: str, detail: str, **measures: float) -> NoReturn:
    """Writes the result where gpuenv reads it, apart from whatever the libraries print."""
    with open(os.environ["GPUENV_PROBE_RESULT"], "w") as file:
        json.dump({"status": status, "detail": detail, **measures}, file)
    sys.exit(0)


def accelerator() -> str:
    return os.environ["GPUENV_PROBE_ACCELERATOR"]


def torch_device() -> str:
    """The GPU's name in torch. The probe fails if the host has one and torch cannot use it."""
    import torch

    device = "cuda" if accelerator() == "rocm" else accelerator()
    backend: Any = getattr(torch.backends if device == "mps" else torch, device, None)
    if backend is None or not backend.is_available():
        finish(
            "failed",
            f"torch {torch.__version__} cannot use this machine's {device} device",
        )
    return device


def resident_bytes() -> int:
    try:
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * resource.getpagesize()
    except OSError:
        # macOS gives only the peak, in bytes, which a leak raises too.
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure_leak(
    call: Callable[[], object],
    warm_up: int,
    calls: int,
    settle: Callable[[], object] = lambda: None,
) -> NoReturn:
    """A cache grows in one round and a leak in all, so the smallest growth counts."""
    readings = []
    for count in [warm_up] + [calls] * ROUNDS:
        for _ in range(count):
            call()
        settle()
        gc.collect()
        readings.append((resident_bytes(), sys.getallocatedblocks()))
    rounds = list(zip(readings, readings[1:]))
    size = max(0, min(after[0] - before[0] for before, after in rounds)) / calls
    blocks = max(0, min(after[1] - before[1] for before, after in rounds)) / calls
    finish(
        "leaks" if size >= LEAKED_BYTES or blocks >= LEAKED_BLOCKS else "passed",
        f"memory grows by {size:.0f} bytes and {blocks:.1f} Python blocks a call",
        bytes_per_call=size,
        blocks_per_call=blocks,
    )
