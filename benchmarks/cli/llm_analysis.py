"""llm-analysis' `train` options, as the recipe keys that they stand for."""

from collections.abc import Iterator, Mapping
from typing import Any

import click

from benchmarks.cli.options import Options, option_layer, together
from benchmarks.cost_model import find_chip
from benchmarks.errors import InputError
from benchmarks.spec.layers import Layer
from runner.hardware.hosts import HOSTS
from runner.hardware.tpus import FAMILIES

_COUNT, _SHARE = click.IntRange(1, 10**9), click.FloatRange(0, 1, min_open=True)
# Each option's key below `estimate`, and its type.
_KEYS: Mapping[str, tuple[str, Any]] = {
    "model_name": ("architecture", str),
    "total_num_tokens": ("tokens", float),
    "global_batch_size": ("global_batch", _COUNT),
    "batch_size_per_gpu": ("layout.microbatch", _COUNT),
    "seq_len": ("seq_len", _COUNT),
    "tp_size": ("layout.tensor", _COUNT),
    "pp_size": ("layout.pipeline", _COUNT),
    "dp_size": ("layout.data", _COUNT),
    "ep_size": ("layout.expert", _COUNT),
    "ds_zero": ("layout.zero_stage", click.IntRange(0, 3)),
    "flash_attn": ("flash_attention", bool),
    "flops_efficiency": ("efficiencies.matmul", _SHARE),
    "hbm_memory_efficiency": ("efficiencies.hbm", _SHARE),
    "intra_node_memory_efficiency": ("efficiencies.link", _SHARE),
    "inter_node_memory_efficiency": ("efficiencies.network", _SHARE),
}
_OTHERS: Mapping[str, tuple[str, Any]] = {
    "gpu_name": ("Any chip, such as a100-sxm-40gb, h100 or v5p.", str),
    "total_num_gpus": ("The number of chips.", _COUNT),
    "activation_recomputation": ("0 none, 1 selective, 2 or 4 full; or a name.", str),
    "gradient_accumulation_steps": ("Microbatches in a step.", _COUNT),
    "sp_size": ("1 for no sequence parallelism, or tp_size.", _COUNT),
}
_RECOMPUTATION = {"0": "none", "1": "selective", "2": "full", "4": "full"}
_OLDER_THAN_FLASH_ATTENTION = "mt-nlg-530b"

llm_analysis_options = together(
    *(click.option(f"--{name}", type=kind, help=f"Sets estimate.{key}.") for name, (key, kind) in _KEYS.items()),
    *(click.option(f"--{name}", type=kind, help=text) for name, (text, kind) in _OTHERS.items()),
)


def given_options(options: Options) -> dict[str, Any]:
    return {name: options[name] for name in (*_KEYS, *_OTHERS) if options[name] is not None}


def option_layers(options: Options) -> tuple[list[Layer], list[str]]:
    """With notes on how the options were read."""
    given, notes = given_options(options), list[str]()
    layers = [option_layer(f"--{name}", f"estimate.{_KEYS[name][0]}", given[name]) for name in given if name in _KEYS]
    layers += [option_layer(f"--{name}", key, value) for name, key, value in _derived(given, notes)]
    return layers, notes


def _derived(given: Mapping[str, Any], notes: list[str]) -> Iterator[tuple[str, str, Any]]:
    """Each is an option, the key that it sets, and the value."""
    replica = given.get("tp_size", 1) * given.get("pp_size", 1)
    chips = given.get("total_num_gpus") or replica * given.get("dp_size", 1) * given.get("ep_size", 1)
    if "gpu_name" in given:
        accelerator, slices = _accelerator(given["gpu_name"], chips)
        yield from (("gpu_name", "accelerator", accelerator), ("total_num_gpus", "slices", slices))
    elif "total_num_gpus" in given:
        raise InputError("--total_num_gpus needs --gpu_name. With a recipe, use --set slices=N.")

    if (level := given.get("activation_recomputation")) is not None:
        if level.isdigit() and level not in _RECOMPUTATION:
            raise InputError(f"--activation_recomputation {level} is not modelled. Use 0, 1, 2, 4, or a policy's name.")
        if level == "2":
            notes.append(
                "--activation_recomputation 2 is read as full recomputation, its meaning when llm-analysis' MT-NLG "
                "example was written. Since November 2023 llm-analysis calls that 4."
            )
        yield "activation_recomputation", "estimate.remat", _RECOMPUTATION.get(level, level)

    if "sp_size" in given:
        if given["sp_size"] not in (1, given.get("tp_size")):
            raise InputError(f"--sp_size {given['sp_size']} must be 1, or equal --tp_size.")
        yield "sp_size", "estimate.layout.sequence_parallel", given["sp_size"] > 1
    if given.get("model_name", "").lower() == _OLDER_THAN_FLASH_ATTENTION:
        for option, key in (("flash_attn", "flash_attention"), ("sp_size", "layout.sequence_parallel")):
            if option not in given:
                notes.append(f"estimate.{key} is false, as when MT-NLG was trained. --{option} changes that.")
                yield option, f"estimate.{key}", False
    yield from _batch(given, max(1, chips // replica))


def _batch(given: Mapping[str, Any], replicas: int) -> Iterator[tuple[str, str, Any]]:
    steps, micro, whole = map(given.get, ("gradient_accumulation_steps", "batch_size_per_gpu", "global_batch_size"))
    if steps and not ("gpu_name" in given and "tp_size" in given):
        raise InputError("--gradient_accumulation_steps needs --gpu_name and --tp_size, which tell the replicas.")
    if whole and steps:
        if whole % (steps * replicas) or micro not in (None, whole // (steps * replicas)):
            raise InputError(
                f"--global_batch_size {whole} must be --batch_size_per_gpu x {steps} accumulation steps x {replicas} "
                "replicas. Change one of them, or leave one out."
            )
        yield "gradient_accumulation_steps", "estimate.layout.microbatch", whole // (steps * replicas)
    elif not whole and (steps or micro) and "gpu_name" in given:
        yield "batch_size_per_gpu", "estimate.layout.microbatch", micro or 1
        yield "batch_size_per_gpu", "estimate.global_batch", (micro or 1) * (steps or 1) * replicas


def _accelerator(name: str, chips: int) -> tuple[str, int]:
    """The accelerator and the number of slices that hold so many chips."""
    chip = find_chip(name)
    if chip.platform == "tpu":
        family = next(it for it in FAMILIES.values() if it.chip == chip.name)
        slices = chips // 256 if chip.torus_dims == 2 and chips % 256 == 0 else 1
        return f"{family.name}-{chips // slices * family.counted_per_chip}", slices
    hosts = {name: host.chips for name, host in HOSTS.items() if host.chip == chip.name}
    if not (fitting := [name for name, size in hosts.items() if chips % size == 0]):
        raise InputError(f"A {chip.name} host has {min(hosts.values())} chips. Make --total_num_gpus a multiple.")
    largest = max(fitting, key=lambda name: hosts[name])
    return largest, chips // hosts[largest]
