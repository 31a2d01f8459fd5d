"""A triton kernel with three tensor arguments."""

from typing import Any, Callable

import torch
import triton
import triton.language as tl

from harness import finish, torch_device


# The types are in a comment because triton 2.0 takes every annotated parameter for a constant.
def add(left, right, out):
    # type: (Any, Any, Any) -> None
    offsets = tl.arange(0, 1024)
    tl.store(out + offsets, tl.load(left + offsets) + tl.load(right + offsets))


def checked_launcher() -> Callable[[], Any]:
    """Compiles the kernel, checks one result, and returns a function that launches it again."""
    left = torch.arange(1024, dtype=torch.float32, device=torch_device())
    right, out = left * 2, torch.zeros_like(left)
    kernel = triton.jit(add)

    def launch() -> Any:
        return kernel[(1,)](left, right, out)

    launch()
    if out.tolist() != [3.0 * number for number in range(1024)]:
        finish("failed", "a triton kernel gave a wrong result")
    return launch


def synchronize() -> None:
    getattr(torch, torch_device()).synchronize()
