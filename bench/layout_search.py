"""Time 10,000 estimates of distinct layouts, and one search. This fails if the estimates take 2 s or more."""

import itertools
import sys
import time

from benchmarks.cost_model import Layout, Training, estimate, find_architecture, find_chip, search

LAYOUTS = 10_000
LIMIT_S = 2.0
REPEATS = 3


def time_estimates() -> float:
    """Return the seconds that it takes to build, check and estimate all the layouts."""
    model = find_architecture("llama3.1-70b")
    chip = find_chip("h100")
    small = (1, 2, 4, 8)
    large = (1, 2, 4, 8, 16, 32)
    degrees = list(itertools.product(small, small, large, large, (1, 2, 4, 8, 16), small))[:LAYOUTS]
    assert len(degrees) == LAYOUTS
    start = time.perf_counter()
    for tensor, context, fsdp, data, pipeline, microbatch in degrees:
        layout = Layout(tensor, context, 1, fsdp, data, pipeline, microbatch)
        result = estimate(Training(model, chip, layout, global_batch=8192, seq_len=8192))
        assert result.step_time_s >= result.ideal.total and result.memory.total > 0
    return time.perf_counter() - start


def main() -> int:
    seconds = min(time_estimates() for _ in range(REPEATS))
    print(f"{LAYOUTS:,} layouts: {seconds:.2f} s, best of {REPEATS} (limit {LIMIT_S:g} s)")
    training = Training(find_architecture("llama3.1-70b"), find_chip("h100"), Layout(fsdp=1024), 2048, 8192)
    start = time.perf_counter()
    search(training)
    print(f"search, llama3.1-70b on 1,024 H100s: {time.perf_counter() - start:.2f} s")
    return int(seconds >= LIMIT_S)


if __name__ == "__main__":
    sys.exit(main())
