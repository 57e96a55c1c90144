"""Log how much memory a device needs, in the two lines that MaxText has for it. Its GB are GiB."""

from typing import Any

import jax

_GIB = 2**30


def log_compiled_memory(compiled_step: Any) -> None:
    """Log the size of the step's buffers on one device. On the CPU, nothing else is known of a device's memory."""
    sizes = compiled_step.memory_analysis()
    if sizes is None:
        return
    # The new state is written over the old one, and so counts once.
    new_outputs = sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    total = sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + new_outputs
    print(f"Total memory size: {total / _GIB:.9f} GB on each device, as the compiler laid out a step", flush=True)


def log_peak_in_use() -> None:
    """Log the most that each of this process's devices has held so far, if it keeps such statistics."""
    for device in jax.local_devices():
        try:
            statistics = device.memory_stats()
            peak = statistics["peak_bytes_in_use"] / _GIB
            limit = statistics["bytes_limit"] / _GIB
        except (RuntimeError, KeyError, TypeError):  # The CPU gives None, and not every plugin has them.
            return
        print(f"Using (GB) {peak:.6f} / {limit:.2f} at the peak on {device}", flush=True)
