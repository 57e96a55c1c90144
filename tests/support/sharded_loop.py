"""Profile four steps of a small sharded model on two CPU devices, and dump its HLO: sharded_loop.py FOLDER [remat]."""

import os
import sys
import time

LAYERS = 3
WIDTH = 128
WAIT_S = 0.02


def main(folder, *options):
    os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count=2 --xla_dump_to={folder}/hlo"
    import jax
    import jax.numpy as jnp
    import numpy as np
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    mesh = Mesh(np.array(jax.devices()), ["fsdp"])
    by_row = NamedSharding(mesh, PartitionSpec("fsdp"))

    def block(activations, layer):
        with jax.named_scope("mlp"):
            return jax.lax.with_sharding_constraint(jnp.tanh(activations @ layer), by_row), None

    def loss_of(weights, batch):
        activations, _ = jax.lax.scan(jax.checkpoint(block) if "remat" in options else block, batch, weights)
        return jnp.mean(activations**2)

    @jax.jit
    def update(weights, batch):
        return weights - jax.grad(loss_of)(weights, batch)

    def load_batch():
        time.sleep(WAIT_S)
        return jax.device_put(np.ones((256, WIDTH), np.float32), by_row)

    by_layers_row = NamedSharding(mesh, PartitionSpec(None, "fsdp"))
    weights = jax.device_put(np.zeros((LAYERS, WIDTH, WIDTH), np.float32), by_layers_row)
    for step in range(5):
        if step == 1:
            jax.profiler.start_trace(folder)
        weights = jax.block_until_ready(update(weights, load_batch()))
    jax.profiler.stop_trace()


if __name__ == "__main__":
    main(*sys.argv[1:])
