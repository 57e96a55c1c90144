"""Check MaxText's benchmark configs with the real libtpu, from an empty cache of results, and time each check.

    python bench/compilers.py [VERSION ...]      (by default 0.0.53.3 and 0.0.42.1)

Each config of the catalogue goes through `slicebench check`, and must be refused exactly where the static check warns
that it will be. The script fails on a disagreement, or if a check is over its time limit. Times
are of whole processes.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.catalogue import Model, built_in_models
from runner.hardware.chips import CHIPS
from xla_flags import Target, resolve
from xla_flags.compilers import find_libtpu
from xla_flags.refusals import known_refusals

DEFAULT_VERSIONS = ("0.0.53.3", "0.0.42.1")
LIMITS_S = {"accepted": 10.0, "refused": 60.0, "cached": 1.0}
ACCELERATORS = {"tpu-v5e": "v5litepod-16", "tpu-v5p": "v5p-16", "tpu-v6e": "v6e-16"}
SLICEBENCH = Path(__file__).resolve().parents[1] / "slicebench.py"


class Timing(NamedTuple):
    wall_s: float
    cpu_s: float


def cpu_seconds() -> float:
    """Return the CPU time of all child processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def check(model: Model, flags: list[str], library: Path, folder: Path) -> tuple[dict[str, Any], Timing]:
    """Run `slicebench check` on the model's flags, and return the variant's JSON and the time taken.

    The recipe has only the flags, so that no verdict depends on the model's mesh or on the params that it needs.
    """
    recipe = {"command": ["true"], "accelerator": ACCELERATORS[model.tuned_for], "xla_flags": {"add": flags}}
    recipe_file = folder / "recipe.json"
    recipe_file.write_text(json.dumps(recipe))
    command = [sys.executable, SLICEBENCH, "check", recipe_file, "--libtpu", library, "--json"]
    environment = os.environ | {"SLICEBENCH_CACHE": str(folder)}
    wall_before = time.perf_counter()
    cpu_before = cpu_seconds()
    process = subprocess.run(command, env=environment, capture_output=True)
    timing = Timing(time.perf_counter() - wall_before, cpu_seconds() - cpu_before)
    return json.loads(process.stdout)["variants"][0], timing


def status_of(result: dict[str, Any]) -> str:
    if result["ok"]:
        return "accepted"
    if result["fix"]:
        return "refused"
    return "not checked"


def print_timings(kind: str, timings: list[Timing]) -> None:
    wall_times = [timing.wall_s for timing in timings]
    cpu_times = [timing.cpu_s for timing in timings]
    print(
        f"  {kind} ({len(timings)}): wall median {statistics.median(wall_times):.2f} s, most {max(wall_times):.2f} s; "
        f"CPU median {statistics.median(cpu_times):.2f} s, most {max(cpu_times):.2f} s"
    )


def measure(models: list[Model], version: str, folder: Path) -> bool:
    """Check every model with one libtpu. Return whether all answers were as expected, and within their limits."""
    library = find_libtpu(version).library
    timings_by_kind: dict[str, list[Timing]] = defaultdict(list)
    diagnoses: Counter[str] = Counter()
    already_checked = set()
    agreed = 0
    for model in models:
        resolved = resolve(model.edits, Target("tpu"))
        flags = [flag.text for flag in resolved.flags]
        result, timing = check(model, flags, library, folder)

        cache_key = (model.tuned_for, tuple(flags))
        if cache_key in already_checked:
            timings_by_kind["cached"].append(timing)
        elif result["ok"]:
            timings_by_kind["accepted"].append(timing)
        else:
            timings_by_kind["refused"].append(timing)
        already_checked.add(cache_key)

        status = status_of(result)
        diagnoses[" ".join([status, *result["fix"]])] += 1
        tpu = CHIPS[model.tuned_for].tpu
        assert tpu
        known = known_refusals(
            resolved, model.tuned_for, version, refuses_fused_all_gather=tpu.refuses_fused_all_gather
        )
        expected = "refused" if any(known) else "accepted"
        if status == expected:
            agreed += 1
        else:
            print(f"{model.name} disagrees: {status} {result['findings']}")

    print(f"libtpu {version}: {agreed} of {len(models)} agree; load average {os.getloadavg()[0]:.1f}")
    for diagnosis, count in diagnoses.items():
        print(f"  {count} {diagnosis}")
    is_quick_enough = True
    for kind, timings in timings_by_kind.items():
        print_timings(kind, timings)
        if max(timing.wall_s for timing in timings) >= LIMITS_S[kind]:
            is_quick_enough = False
    return agreed == len(models) and is_quick_enough


def main() -> int:
    models = [model for model in built_in_models().values() if model.tuned_for in ACCELERATORS]
    versions = sys.argv[1:] or DEFAULT_VERSIONS
    with tempfile.TemporaryDirectory() as cache:
        passed = [measure(models, version, Path(cache)) for version in versions]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
