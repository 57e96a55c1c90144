"""Compare the estimated memory of a chip with libtpu's ahead-of-time figure, for sizes of the builtin trainer.

python bench/estimated_memory.py [LIBTPU_VERSION]      (by default 0.0.53.3)
"""

import statistics
import sys

from benchmarks.checks.model import compile_model
from benchmarks.cost_model.memory import memory_of
from benchmarks.estimates.variants import training_of
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer
from runner.hardware.chips import GIB

COLUMNS = ("layers", "width", "vocab_size", "seq_len", "per_device_batch_size", "dtype", "remat")
SIZES = [
    ("data", 16, 512, 2048, 256, 8, "bfloat16", False),
    ("data", 48, 1024, 2048, 256, 4, "bfloat16", True),
    ("fsdp", 16, 512, 2048, 256, 8, "bfloat16", False),
    ("fsdp", 8, 1024, 32768, 512, 8, "bfloat16", True),
    ("fsdp", 48, 1024, 2048, 256, 4, "bfloat16", True),
    ("fsdp", 48, 2048, 2048, 256, 2, "bfloat16", True),
]


def main() -> int:
    libtpu = sys.argv[1] if len(sys.argv) > 1 else "0.0.53.3"
    print("| Mesh | Layers | Width | Vocab | Tokens | Batch | Format | Remat | Estimate | libtpu | Difference |")
    print("|" + " --- |" * 11)
    differences = []
    for axis, *size in SIZES:
        params = dict(zip(COLUMNS, size, strict=True))
        params["heads"] = params["width"] // 128
        recipe = {"accelerator": "v6e-4", "mesh": {axis: -1}, "params": params}
        plan = make_plan(Request([Layer(recipe, "this benchmark")]))
        compiled = compile_model(plan.variants[0], plan.secrets, libtpu)
        if compiled.finding:
            sys.exit(compiled.finding.message)
        estimated = memory_of(training_of(plan.variants[0])).total
        actual = compiled.bytes_per_chip
        differences.append(estimated / actual - 1)
        cells = (axis, *size, f"{estimated / GIB:.2f}", f"{actual / GIB:.2f}", f"{differences[-1]:+.0%}")
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    print(f"\nMean absolute difference: {statistics.mean(map(abs, differences)):.0%}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
