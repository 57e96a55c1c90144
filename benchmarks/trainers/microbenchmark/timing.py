"""Time each operation, and print a line for it."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import jax
import numpy as np
from jax.sharding import Mesh

from ..jax_startup import start_jax
from .operations import AXIS, collective, matmul

_WARMUP_CALLS = 3
"""The first compiles. All of them bring the processes into step."""
_QUEUED_CALLS = 3
"""So many calls wait behind the one that runs, so that a chip is not idle while the host launches the next."""


@dataclass(frozen=True)
class Config:
    collectives: Sequence[str]
    message_bytes: Mapping[str, int]
    """Each size, under its label."""
    matmul_sizes: Sequence[int]
    dtype: str
    calls: int


def time_everything(config: Config) -> None:
    start_jax()
    mesh = Mesh(np.array(jax.devices()), (AXIS,))
    print(f"Num_devices: {mesh.size}, shape {mesh.devices.shape}", flush=True)
    # The CPU's devices are threads. Queued calls would run at once, and take cores from each other.
    queued_calls = 0 if jax.default_backend() == "cpu" else _QUEUED_CALLS

    for name in config.collectives:
        for label, size_bytes in config.message_bytes.items():
            operation = collective(name, size_bytes, config.dtype, mesh)
            seconds = seconds_per_call(operation, config.calls, queued_calls)
            bandwidth = operation.work / seconds / 1e9
            print(f"collective {name}-{label}: time={seconds:.6g} s, busbw={bandwidth:.6g} GB/s", flush=True)

    for size in config.matmul_sizes:
        operation = matmul(size, config.dtype, mesh)
        seconds = seconds_per_call(operation, config.calls, queued_calls)
        print(f"matmul {size}: time={seconds:.6g} s, rate={operation.work / seconds / 1e12:.6g} TFLOP/s", flush=True)


def seconds_per_call(operation: Callable[[], jax.Array], calls: int, queued_calls: int) -> float:
    """Return the total time over the number of calls. That number is fixed, since all processes must make each call."""
    for _ in range(_WARMUP_CALLS):
        operation().block_until_ready()

    # JAX returns before the work is done, so every result is waited for before the clock is read.
    unfinished: deque[jax.Array] = deque()
    start = time.perf_counter()
    for _ in range(calls):
        unfinished.append(operation())
        if len(unfinished) > queued_calls:
            unfinished.popleft().block_until_ready()
    for result in unfinished:
        result.block_until_ready()
    return (time.perf_counter() - start) / calls
