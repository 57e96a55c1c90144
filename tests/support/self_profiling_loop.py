"""A plain JAX loop that takes the profile which slicebench's variables ask for."""

import os
import time

import jax
import numpy as np


def main():
    first = int(os.environ["SLICEBENCH_PROFILE_FIRST_STEP"])
    last = first + int(os.environ["SLICEBENCH_PROFILE_STEPS"]) - 1
    train_step = jax.jit(lambda state: state @ state)
    state = np.eye(32, dtype=np.float32)
    for step in range(int(os.environ["SLICEBENCH_STEPS"])):
        if step == first:
            jax.profiler.start_trace(os.environ["SLICEBENCH_PROFILE_DIR"])
        start = time.perf_counter()
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            state = jax.block_until_ready(train_step(state))
        print(f"completed step: {step}, seconds: {time.perf_counter() - start:.9f}", flush=True)
        if step == last:
            jax.profiler.stop_trace()


if __name__ == "__main__":
    main()
