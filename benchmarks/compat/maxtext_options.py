"""The flags of MaxText's pw_mcjax_benchmark_recipe, and the settings that they stand for."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

import click

from benchmarks.cli.options import Options, option_layer, together
from benchmarks.errors import InputError
from benchmarks.spec.layers import Layer
from runner.workload import Framework
from xla_flags.spelling import did_you_mean

FRAMEWORKS: tuple[str, ...] = get_args(Framework)

_SETTINGS = {
    "cluster_name": "cluster.name",
    "project": "cluster.project",
    "zone": "cluster.zone",
    "priority": "cluster.priority",
    "device_type": "accelerator",
    "runner": "image",
    "server_image": "pathways.server_image",
    "proxy_image": "pathways.proxy_image",
    "colocated_python_image": "pathways.colocated_python_image",
    "headless": "pathways.headless",
    "benchmark_steps": "steps",
    "max_restarts": "max_restarts",
    "workload_id": "workload_name",
}
_ROLE_FLAGS = {"worker_flags": "worker", "proxy_flags": "proxy", "server_flags": "server"}


def priority_name(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    """MaxText offers "very high" for the class that xpk calls very-high."""
    return value and "-".join(value.split())


upstream_options = together(
    click.option("--user", metavar="NAME", help="Owns the workloads, and names the bucket.  [default: your login]"),
    click.option("--cluster_name", metavar="NAME", help="Run on this GKE cluster."),
    click.option("--project", metavar="ID", help="The cluster's project."),
    click.option("--zone", metavar="ZONE", help="The cluster's zone. Output goes to gs://USER-REGION."),
    click.option("--device_type", metavar="TYPE", help="The accelerator, such as v6e-256."),
    click.option("--priority", metavar="CLASS", callback=priority_name, help="[default: medium]"),
    click.option("--runner", metavar="IMAGE", help="The trainer's image, used as it is."),
    click.option("--server_image", metavar="IMAGE", help="For Pathways' resource manager and workers."),
    click.option("--proxy_image", metavar="IMAGE", help="For Pathways' proxy."),
    click.option("--colocated_python_image", metavar="IMAGE", help="Add this sidecar to Pathways' workers."),
    *(
        click.option(f"--{name}", metavar="FLAGS", multiple=True, help=f"More flags for Pathways' {role}.")
        for name, role in _ROLE_FLAGS.items()
    ),
    click.option("--benchmark_steps", type=int, help="Steps of each trial."),
    click.option("--headless/--no-headless", default=None, help="Start Pathways with no trainer, and leave."),
    click.option("--selected_model_framework", metavar="LIST", help="pathways, mcjax or both, with commas."),
    click.option(
        "--selected_model_names", metavar="LIST", help="Models, with commas. FRAMEWORK:MODEL is for one framework."
    ),
    click.option("--num_slices_list", metavar="LIST", help="Slice counts, with commas."),
    click.option("--max_restarts", type=int, help="Restarts that each trial may spend."),
    click.option("--temp_key", metavar="KEY", help="Fix the names. The same key again resumes the run."),
    click.option("--workload_id", metavar="NAME", help="The workload's name, or with several, what each starts with."),
    click.option("--bq_enable", type=bool, is_flag=False, flag_value=True, help="Add the trials to BigQuery."),
    click.option("--bq_db_project", metavar="ID", help="BigQuery's project."),
    click.option("--bq_db_dataset", metavar="NAME", help="BigQuery's dataset."),
    click.option("--delete", is_flag=True, help="Delete your workloads of this recipe, and run nothing."),
    click.option("--xpk_path", metavar="DIR", help="Not needed."),
    click.option("--skip-validation", is_flag=True, help="Not needed."),
)


def upstream_layers(options: Options) -> list[Layer]:
    layers = [
        option_layer(f"--{name}", key, options[name])
        for name, key in _SETTINGS.items()
        if options.get(name) not in (None, "")
    ]
    layers += (
        option_layer(f"--{name}", f"xla_flags.{role}.add", [flags])
        for name, role in _ROLE_FLAGS.items()
        for flags in options.get(name, ())
        if flags.strip()
    )
    return [*layers, *_sweep(options)]


def _sweep(options: Options) -> Iterator[Layer]:
    frameworks = [
        _framework(name, "--selected_model_framework") for name in _items(options, "selected_model_framework")
    ]
    if options.get("headless"):
        if "mcjax" in frameworks:
            raise InputError("--headless is for Pathways alone. Leave mcjax out of --selected_model_framework.")
        frameworks = ["pathways"]
    entries = [name.lower().rpartition(":")[::2] for name in _items(options, "selected_model_names")]
    models = list(dict.fromkeys(model for _, model in entries))
    exclusions = []
    if named := [_framework(framework, "--selected_model_names") for framework, _ in entries if framework]:
        has_shared = len(named) < len(entries)
        frameworks = frameworks or [it for it in FRAMEWORKS if has_shared or it in named]
        if unused := [it for it in named if it not in frameworks]:
            raise InputError(f"--selected_model_names has models for {unused[0]}, which is not selected. Select it.")
        if bare := [it for it in frameworks if not has_shared and it not in named]:
            raise InputError(f"--selected_model_names has no model for {bare[0]}. Add {bare[0]}:MODEL.")
        exclusions = [
            {"framework": framework, "model": model}
            for framework in frameworks
            for model in models
            if not {(framework, model), ("", model)} & set(entries)
        ]
    yield from _axis("--selected_model_framework", "framework", frameworks)
    yield from _axis("--selected_model_names", "model", models)
    yield from _axis("--num_slices_list", "slices", [_count(it) for it in _items(options, "num_slices_list")])
    if exclusions:
        yield option_layer("--selected_model_names", "matrix.exclude", exclusions)


def _axis(option: str, key: str, values: Sequence[Any]) -> Iterator[Layer]:
    if values:
        yield (
            option_layer(option, key, values[0]) if len(values) == 1 else option_layer(option, f"matrix.{key}", values)
        )


def _items(options: Options, name: str) -> list[str]:
    if options.get(name) is None:
        return []
    items = list(dict.fromkeys(item.strip() for item in options[name].split(",") if item.strip()))
    if not items:
        raise InputError(f"--{name} is empty. Is a shell variable unset?")
    return items


def _framework(name: str, option: str) -> str:
    if name.lower() not in FRAMEWORKS:
        hint = did_you_mean(name, FRAMEWORKS) or f" They are {' and '.join(FRAMEWORKS)}."
        raise InputError(f"{option}: {name} is not a framework.{hint}")
    return name.lower()


def _count(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise InputError(f"--num_slices_list: {text!r} is not a number of slices. Write it like 1,2,4.")
    return int(text)
