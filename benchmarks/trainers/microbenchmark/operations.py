"""These are the operations that are timed, and the work that one call of each does.

Each is a program of its own, which takes its inputs as arguments and returns its whole result. So the compiler can
neither work the result out in advance nor drop a part of it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec

AXIS = "devices"

_COLLECTIVES: dict[str, Callable[[jax.Array], jax.Array]] = {
    "all_reduce": partial(jax.lax.psum, axis_name=AXIS),
    "all_gather": partial(jax.lax.all_gather, axis_name=AXIS, tiled=True),
    "reduce_scatter": partial(jax.lax.psum_scatter, axis_name=AXIS, tiled=True),
    "all_to_all": partial(jax.lax.all_to_all, axis_name=AXIS, split_axis=0, concat_axis=0, tiled=True),
}


@dataclass(frozen=True)
class Operation:
    function: Any
    inputs: tuple[jax.Array, ...]
    work: float
    """What one call does on each device: bytes over the bus, or floating-point operations."""

    def __call__(self) -> jax.Array:
        result: jax.Array = self.function(*self.inputs)
        return result


def collective(name: str, size_bytes: int, dtype: str, mesh: Mesh) -> Operation:
    """Return a collective over all the devices.

    Its size and its bus bytes are as in doc/PERFORMANCE.md of NVIDIA's nccl-tests. The size is that of the larger of
    a device's input and output. It is rounded so that every device has an equal share.
    """
    devices = mesh.size
    element_bytes = jnp.dtype(dtype).itemsize
    share = max(size_bytes // element_bytes // devices, 1)
    input_elements = share if name == "all_gather" else share * devices
    # A device sends every share but its own. An all-reduce does so twice: it scatters the sums, then gathers them.
    bus_bytes = share * element_bytes * (devices - 1)
    if name == "all_reduce":
        bus_bytes *= 2
    return Operation(_on_each_device(_COLLECTIVES[name], mesh), (_values((input_elements,), dtype, mesh),), bus_bytes)


def matmul(size: int, dtype: str, mesh: Mesh) -> Operation:
    """Return the product of two square matrices. Every device works out one of its own, at the same time."""
    left = _values((size, size), dtype, mesh)
    right = left.copy()
    return Operation(_on_each_device(jnp.matmul, mesh), (left, right), 2 * size**3)


def _on_each_device(function: Callable[..., jax.Array], mesh: Mesh) -> Any:
    return jax.jit(jax.shard_map(function, mesh=mesh, in_specs=PartitionSpec(AXIS), out_specs=PartitionSpec(AXIS)))


def _values(shape: tuple[int, ...], dtype: str, mesh: Mesh) -> jax.Array:
    """Make an array of this shape on each device. Its values vary, since chips use less power on equal ones."""

    def on_one_device() -> jax.Array:
        angles = jnp.full(shape, jax.lax.axis_index(AXIS), jnp.float32)
        for dimension in range(len(shape)):
            angles += (dimension + 1) * jax.lax.broadcasted_iota(jnp.float32, shape, dimension)
        return jnp.sin(angles).astype(dtype)

    values: jax.Array = _on_each_device(on_one_device, mesh)()
    return values
