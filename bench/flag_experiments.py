"""Ablate and tune flags of the real builtin trainer. Run as `python bench/flag_experiments.py` on a quiet machine.

It fails unless a fixed and a screened ablation rank the one harmful flag first, and tuning removes it. That flag leaves
the HLO as it is. It all takes about 90 trials.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

SLICEBENCH = Path(__file__).resolve().parents[1] / "slicebench.py"
HARMFUL = "--xla_backend_optimization_level=0"
HARMLESS = ["--xla_cpu_enable_fast_math=false", "--xla_gpu_enable_latency_hiding_scheduler=true"]
RECIPE = {
    "extends": "builtin",
    "xla_flags": {"add": [HARMLESS[0], HARMFUL, HARMLESS[1]]},
    "tune": {"on_off": [HARMFUL, *HARMLESS]},
}


def slicebench(folder: str, *args: str) -> dict[str, Any]:
    """Run a command in the folder, print its answer, and return its JSON."""
    argv = [sys.executable, str(SLICEBENCH), *args, "--store", "store", "--json"]
    process = subprocess.run(argv, cwd=folder, stdout=subprocess.PIPE, check=True)
    result: dict[str, Any] = json.loads(process.stdout)
    print(*result["answer"], sep="\n", flush=True)
    return result


def is_ranked_first(folder: str, *options: str) -> bool:
    largest_effect = slicebench(folder, "flags", "ablate", "lab.json", *options)["effects"][0]
    return largest_effect["left_out"] == HARMFUL and largest_effect["verdict"] == "faster"


def is_removed_by_tuning(folder: str) -> bool:
    tuning = slicebench(folder, "flags", "tune", "lab.json", "-o", "tuned.yaml")
    if not tuning["gain"]:
        return False
    tuned_variant = slicebench(folder, "run", "tuned.yaml")["variants"][0]
    return HARMFUL not in tuned_variant["flags"].get("trainer", [])


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "lab.json").write_text(json.dumps(RECIPE))
        is_first = is_ranked_first(folder)
        is_first_if_screened = is_ranked_first(folder, "--set", "repeats=auto", "--set", "max_repeats=5")
        is_removed = is_removed_by_tuning(folder)
    print(HARMFUL)
    print(f"  ranked first by ablation  {is_first}")
    print(f"  and by a screened one     {is_first_if_screened}")
    print(f"  removed by tuning         {is_removed}")
    return 0 if is_first and is_first_if_screened and is_removed else 1


if __name__ == "__main__":
    sys.exit(main())
