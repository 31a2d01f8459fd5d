"""Multiplies two matrices on the GPU with the framework named in the argument."""

import importlib
import sys
from typing import Any

from harness import finish, torch_device

SIZE = 64
# Small whole numbers, so that the product is exact at every precision that a GPU may choose.
MATRIX = [
    [float((row + 2 * column) % 5) for column in range(SIZE)] for row in range(SIZE)
]


def with_torch(torch: Any) -> Any:
    matrix = torch.tensor(MATRIX, device=torch_device())
    return (matrix @ matrix + 1).cpu()


def with_jax(jax: Any) -> Any:
    matrix = jax.device_put(jax.numpy.array(MATRIX), jax.devices("gpu")[0])
    return matrix @ matrix + 1


def with_tensorflow(tensorflow: Any) -> Any:
    if not tensorflow.config.list_physical_devices("GPU"):
        finish("failed", "tensorflow cannot use this machine's GPU")
    tensorflow.config.set_soft_device_placement(False)
    with tensorflow.device("/GPU:0"):
        matrix = tensorflow.constant(MATRIX)
        return (matrix @ matrix + 1).numpy()


def with_cupy(cupy: Any) -> Any:
    matrix = cupy.array(MATRIX)
    return (matrix @ matrix + 1).get()


FRAMEWORKS = {
    "torch": with_torch,
    "jax": with_jax,
    "tensorflow": with_tensorflow,
    "cupy": with_cupy,
}

result = FRAMEWORKS[sys.argv[1]](importlib.import_module(sys.argv[1])).tolist()
columns = list(zip(*MATRIX))
expected = [
    [sum(a * b for a, b in zip(row, column)) + 1 for column in columns]
    for row in MATRIX
]
if result != expected:
    finish("failed", "a matrix product on the GPU gave a wrong result")
finish("passed", "a matrix product on the GPU gave the right result")
