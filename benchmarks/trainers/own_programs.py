"""Launch one of slicebench's own JAX programs. Each is a package in this folder that takes its config as JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.workload import Program

if TYPE_CHECKING:
    from benchmarks.spec.variant import Variant
    from benchmarks.trainers.base import TrialContext


def own_program(package: str, config: Mapping[str, Any], variant: Variant, context: TrialContext) -> Program:
    if context.local:
        # By its path, it also runs under a Python without slicebench, and beside MaxText's `benchmarks` package.
        entry = [str(Path(__file__).resolve().with_name(package) / "__main__.py")]
    else:
        entry = ["-m", f"{__package__}.{package}"]
    # The platform is not in the config, where an image with an older program would refuse it.
    env = {"SLICEBENCH_PLATFORM": variant.accelerator.platform}
    return Program((context.python(variant.settings), *entry, json.dumps(config)), env)
