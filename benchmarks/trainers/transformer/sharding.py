"""Make the device mesh, and lay weights and batches out on it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .config import Config
from .model import State, train_step, weight_shapes

AXES = ("data", "fsdp", "model")


def make_mesh(config: Config, devices: Sequence[Any]) -> Mesh:
    on_tpu = devices[0].platform == "tpu"
    if config.dcn and max(config.dcn) > 1:
        laid_out = mesh_utils.create_hybrid_device_mesh(
            config.ici, config.dcn, devices, process_is_granule=not on_tpu, allow_split_physical_axes=True
        )
    elif config.dcn:
        laid_out = mesh_utils.create_device_mesh(config.ici, devices, allow_split_physical_axes=True)
    else:
        laid_out = np.array(devices).reshape(config.ici)
    return Mesh(laid_out, AXES)


def batch_sharding(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(("data", "fsdp")))


def state_sharding(config: Config, mesh: Mesh) -> State:
    """FSDP splits each matrix along one side and tensor parallelism along the other, where they divide it."""
    shardings = {}
    for name, shape in weight_shapes(config).items():
        axes = ("fsdp", "model") if name in ("qkv", "up") else ("model", "fsdp")
        spec: list[str | None] = [None] * (len(shape) - 2)  # The stack of layers is not split.
        for axis, size in zip(axes, shape[-2:], strict=True):
            spec.append(axis if size % mesh.shape[axis] == 0 else None)
        shardings[name] = NamedSharding(mesh, PartitionSpec(*spec))
    return State(shardings, shardings, shardings)


def sharded_step(config: Config, mesh: Mesh) -> Any:
    """Return the jitted training step."""
    state = state_sharding(config, mesh)
    everywhere = NamedSharding(mesh, PartitionSpec())
    return jax.jit(
        partial(train_step, config, batch_sharding(mesh)),
        in_shardings=(state, batch_sharding(mesh), everywhere),
        out_shardings=(state, everywhere),
        donate_argnums=0,
    )
