"""Compile a MaxText variant with no chips, through MaxText's own train_compile."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.spec.variant import Variant
from benchmarks.trainers.base import TrialContext
from benchmarks.trainers.maxtext.args import arguments
from benchmarks.trainers.maxtext.options import MaxTextOptions
from runner.workload import Program

if TYPE_CHECKING:
    from xla_flags.compilers.pythons import Python

# Pathways and Google's monitoring need servers, which a compile has no use for.
_WITHOUT_SERVERS = {
    "enable_single_controller": False,
    "enable_pathways_goodput": False,
    "enable_goodput_recording": False,
    "monitor_goodput": False,
}


def why_not_compilable(variant: Variant, python: Python) -> str | None:
    if variant.settings.source:
        return "A compile with no chips uses an installed MaxText, not `source`. Install it, and --set source=null."
    if python.package("maxtext") is None:
        return f"{python.executable} has no MaxText. Name one that has it with `python`, or with check's --python."
    return None


def compile_program(variant: Variant, context: TrialContext) -> Program:
    settings = variant.settings
    options: MaxTextOptions = settings.trainer_options
    accelerator = variant.accelerator
    params = {"run_name": context.run_name, "base_output_directory": None, "steps": settings.steps, **context.params}
    params |= _WITHOUT_SERVERS
    params["base_output_directory"] = context.output_dir
    module = f"{options.module.rpartition('.')[0]}.train_compile"
    # The compile runs in a scratch folder, where a relative path would find nothing.
    config = str(Path(options.base_config).absolute()) if options.base_config else options.config_path
    entry: tuple[str, ...]
    if accelerator.platform == "cpu":
        params["skip_jax_distributed_system"] = True  # One process stands for all the hosts.
        entry = ("-c", Path(__file__).with_name("compile_on_cpu.py").read_text(), module)
    else:
        params["compile_topology"] = f"{accelerator.generation}-{accelerator.counted_size}"
        params["compile_topology_num_slices"] = settings.slices
        entry = ("-m", module)
    return Program((context.python(settings), *entry, config, *arguments(params)))
