"""Run the training loop, and log its steps as MaxText does."""

import signal
import threading
import time
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding
from numpy.typing import NDArray

from ..jax_startup import start_jax
from . import checkpoints, memory
from .config import Config
from .model import State, initial_weight, synthetic_tokens, weight_shapes
from .profiler import Profiler
from .sharding import batch_sharding, make_mesh, sharded_step, state_sharding


def train(config: Config) -> int:
    """Train, and return an exit status."""
    start_jax()
    # JAX's own handler swallows SIGTERM, for a preemption service that this trainer does not use.
    terminated = threading.Event()
    if config.checkpoint_period:
        signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    else:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    mesh = make_mesh(config, jax.devices())
    _describe(config, mesh)
    on_host = _initial_state(config)
    first_step = 0
    if config.checkpoint_period:
        on_host, first_step = checkpoints.restore(config, on_host)
    state = jax.tree.map(_placed, on_host, state_sharding(config, mesh))
    step_once = sharded_step(config, mesh)
    sequences = config.per_device_batch_size * mesh.size
    profiler = Profiler(config, first_step)

    for step in range(first_step, config.steps):
        profiler.before(step)
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            with jax.profiler.TraceAnnotation("input"):
                tokens = _placed(synthetic_tokens(config, step, sequences), batch_sharding(mesh)).block_until_ready()
            start = time.perf_counter()
            # JAX returns before the work is done, so wait for all of it: the new weights as well as the loss.
            state, loss = jax.block_until_ready(step_once(state, tokens, np.float32(step)))
            seconds = time.perf_counter() - start
        _report(config, step, seconds, float(loss))
        profiler.after(step)
        if step == first_step:  # A soak is stopped before its last step, so this cannot wait for the end.
            memory.log_compiled_memory(step_once.lower(state, tokens, np.float32(step)).compile())
            memory.log_peak_in_use()
        if config.checkpoint_period:
            must_stop = _on_any_process(terminated.is_set())
            if must_stop or (step + 1) % config.checkpoint_period == 0:
                checkpoints.save(config, state, step + 1)
            if must_stop:
                profiler.stop()
                return 128 + signal.SIGTERM
    profiler.stop()
    memory.log_peak_in_use()
    return 0


def _report(config: Config, step: int, seconds: float, loss: float) -> None:
    tokens_per_s = config.per_device_batch_size * config.seq_len / seconds
    tflops = tokens_per_s * config.flops_per_token / 1e12
    print(
        f"completed step: {step}, seconds: {seconds:.6f}, TFLOP/s/device: {tflops:.6g}, "
        f"Tokens/s/device: {tokens_per_s:.3f}, loss: {loss:.6f}",
        flush=True,
    )


def _on_any_process(condition: bool) -> bool:
    if jax.process_count() == 1:
        return condition
    return bool(multihost_utils.process_allgather(np.bool_(condition)).any())


def _describe(config: Config, mesh: Mesh) -> None:
    print(f"Num_devices: {mesh.size}, shape {mesh.devices.shape}")
    kind = "hybrid" if max(config.dcn or [1]) > 1 else "standard"
    print(
        f"process {jax.process_index()} of {jax.process_count()}, {mesh.size} {jax.default_backend()} devices, "
        f"{kind} mesh {dict(mesh.shape)}",
        flush=True,
    )


def _initial_state(config: Config) -> State:
    weights = {name: initial_weight(config, name) for name in weight_shapes(config)}
    return State(weights, jax.tree.map(np.zeros_like, weights), jax.tree.map(np.zeros_like, weights))


def _placed(array: NDArray[Any], sharding: NamedSharding) -> jax.Array:
    return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])
