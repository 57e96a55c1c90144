"""A plain JAX loop that profiles itself, and knows nothing of slicebench but its output folder.

INPUT_WAIT_S makes it wait for each batch, EXTRA_MATMULS adds matrix products, and UNMARKED leaves out the step marks.
"""

import contextlib
import os
import time

import jax
import jax.numpy as jnp
import numpy as np

STEPS = 24
PROFILED = range(16, 24)
WIDTH = 256
BATCH = np.random.default_rng(0).standard_normal((512, WIDTH), dtype=np.float32)


def loss_of(weights, activations):
    for layer in weights:
        with jax.named_scope("mlp"):
            activations = jax.nn.gelu(activations @ layer)
        with jax.named_scope("extra"):
            for _ in range(int(os.environ.get("EXTRA_MATMULS", 0))):
                activations = activations @ layer
        with jax.named_scope("norm"):
            activations *= jax.lax.rsqrt(jnp.mean(activations**2, -1, keepdims=True) + 1e-6)
    return jnp.mean(jax.nn.logsumexp(activations, -1))


@jax.jit
def train_step(weights, batch):
    loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
    return jax.tree.map(lambda weight, gradient: weight - 0.01 * gradient, weights, gradients), loss


def load_batch():
    time.sleep(float(os.environ.get("INPUT_WAIT_S", 0)))
    return jax.device_put(BATCH)


def mark_of(step):
    if "UNMARKED" in os.environ:
        return contextlib.nullcontext()
    return jax.profiler.StepTraceAnnotation("train", step_num=step)


def main():
    weights = [np.eye(WIDTH, dtype=np.float32)] * 3
    for step in range(STEPS):
        if step == PROFILED[0]:
            jax.profiler.start_trace(f"{os.environ['SLICEBENCH_OUTPUT_DIR']}/profile")
        start = time.perf_counter()
        with mark_of(step):
            weights, _ = jax.block_until_ready(train_step(weights, load_batch()))
        if step not in PROFILED:
            print(f"completed step: {step}, seconds: {time.perf_counter() - start:.6f}", flush=True)
    jax.profiler.stop_trace()


if __name__ == "__main__":
    main()
