"""The flags of MaxText's pw_mcjax_benchmark_recipe, and the settings that they stand for."""

from collections.abc import Sequence
from typing import Any, get_args

import click

from benchmarks.cli.option_classes import Options, option, option_layer
from benchmarks.errors import InputError
from benchmarks.spec.layers import Layer
from runner.workload import Framework
from xla_flags.spelling import did_you_mean

FRAMEWORKS: tuple[str, ...] = get_args(Framework)
_MOST_DIGITS = 9


def priority_name(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    """Turn MaxText's "very high" into very-high, which is what xpk calls that class."""
    return value and "-".join(value.split())


class MaxTextOptions(Options):
    user: str | None = option(
        "--user", metavar="NAME", help="Owns the workloads, and names the bucket.  [default: your login]"
    )
    cluster_name: str | None = option(
        "--cluster_name", sets="cluster.name", metavar="NAME", help="Run on this GKE cluster."
    )
    project: str | None = option("--project", sets="cluster.project", metavar="ID", help="The cluster's project.")
    zone: str | None = option(
        "--zone", sets="cluster.zone", metavar="ZONE", help="The cluster's zone. Output goes to gs://USER-REGION."
    )
    device_type: str | None = option(
        "--device_type", sets="accelerator", metavar="TYPE", help="The accelerator, such as v6e-256."
    )
    priority: str | None = option(
        "--priority", sets="cluster.priority", metavar="CLASS", callback=priority_name, help="[default: medium]"
    )
    runner: str | None = option("--runner", sets="image", metavar="IMAGE", help="The trainer's image, used as it is.")
    server_image: str | None = option(
        "--server_image",
        sets="pathways.server_image",
        metavar="IMAGE",
        help="For Pathways' resource manager and workers.",
    )
    proxy_image: str | None = option(
        "--proxy_image", sets="pathways.proxy_image", metavar="IMAGE", help="For Pathways' proxy."
    )
    colocated_python_image: str | None = option(
        "--colocated_python_image",
        sets="pathways.colocated_python_image",
        metavar="IMAGE",
        help="Add this sidecar to Pathways' workers.",
    )
    worker_flags: Sequence[str] = option(
        "--worker_flags", metavar="FLAGS", multiple=True, help="More flags for Pathways' worker."
    )
    proxy_flags: Sequence[str] = option(
        "--proxy_flags", metavar="FLAGS", multiple=True, help="More flags for Pathways' proxy."
    )
    server_flags: Sequence[str] = option(
        "--server_flags", metavar="FLAGS", multiple=True, help="More flags for Pathways' server."
    )
    benchmark_steps: int | None = option("--benchmark_steps", sets="steps", type=int, help="Steps of each trial.")
    headless: bool | None = option(
        "--headless/--no-headless",
        sets="pathways.headless",
        default=None,
        help="Start Pathways with no trainer, and leave.",
    )
    frameworks: str | None = option(
        "--selected_model_framework", metavar="LIST", help="pathways, mcjax or both, with commas."
    )
    models: str | None = option(
        "--selected_model_names", metavar="LIST", help="Models, with commas. FRAMEWORK:MODEL is for one framework."
    )
    slice_counts: str | None = option("--num_slices_list", metavar="LIST", help="Slice counts, with commas.")
    max_restarts: int | None = option(
        "--max_restarts", sets="max_restarts", type=int, help="Restarts that each trial may spend."
    )
    temp_key: str | None = option(
        "--temp_key", metavar="KEY", help="Fix the names. The same key again resumes the run."
    )
    workload_id: str | None = option(
        "--workload_id",
        sets="workload_name",
        metavar="NAME",
        help="The workload's name, or with several, what each starts with.",
    )
    bq_enable: bool | None = option(
        "--bq_enable", type=bool, is_flag=False, flag_value=True, help="Add the trials to BigQuery."
    )
    bq_db_project: str | None = option("--bq_db_project", metavar="ID", help="BigQuery's project.")
    bq_db_dataset: str | None = option("--bq_db_dataset", metavar="NAME", help="BigQuery's dataset.")
    delete: bool = option("--delete", is_flag=True, help="Delete your workloads of this recipe, and run nothing.")
    xpk_path: str | None = option("--xpk_path", metavar="DIR", help="Not needed.")
    skip_validation: bool = option("--skip-validation", is_flag=True, help="Not needed.")

    def maxtext_layers(self) -> list[Layer]:
        """Return the settings that these flags stand for."""
        layers = self.layers_of(MaxTextOptions)
        flags_by_role = {"worker": self.worker_flags, "proxy": self.proxy_flags, "server": self.server_flags}
        for role, texts in flags_by_role.items():
            for flags in texts:
                if flags.strip():
                    layers.append(option_layer(f"--{role}_flags", f"xla_flags.{role}.add", [flags]))
        return [*layers, *self._sweep_layers()]

    @property
    def needs_a_tpu_cluster(self) -> bool:
        """Say whether a flag was given that would have no effect on this machine."""
        about_the_cluster = (self.project, self.zone, self.priority, self.runner, self.models, self.workload_id)
        about_pathways = (self.server_image, self.proxy_image, self.colocated_python_image, self.headless)
        role_flags = (self.worker_flags, self.proxy_flags, self.server_flags)
        return any([*about_the_cluster, *about_pathways, *role_flags])

    def _sweep_layers(self) -> list[Layer]:
        frameworks = []
        for name in _items("--selected_model_framework", self.frameworks):
            frameworks.append(_framework("--selected_model_framework", name))
        if self.headless:
            if "mcjax" in frameworks:
                raise InputError("--headless is for Pathways alone. Leave mcjax out of --selected_model_framework.")
            frameworks = ["pathways"]

        selection = _ModelSelection(_items("--selected_model_names", self.models))
        frameworks = selection.checked_frameworks(frameworks)
        slice_counts = [_slice_count(text) for text in _items("--num_slices_list", self.slice_counts)]
        layers = [
            *_value_or_axis("--selected_model_framework", "framework", frameworks),
            *_value_or_axis("--selected_model_names", "model", selection.models),
            *_value_or_axis("--num_slices_list", "slices", slice_counts),
        ]
        if exclusions := selection.exclusions(frameworks):
            layers.append(option_layer("--selected_model_names", "matrix.exclude", exclusions))
        return layers


class _ModelSelection:
    """The entries of --selected_model_names. Each is MODEL, for every framework, or FRAMEWORK:MODEL."""

    def __init__(self, entries: Sequence[str]) -> None:
        self.models: list[str] = []
        self._shared: set[str] = set()
        self._own: dict[str, set[str]] = {}
        for entry in entries:
            framework, _, model = entry.lower().rpartition(":")
            if model not in self.models:
                self.models.append(model)
            if framework:
                self._own.setdefault(_framework("--selected_model_names", framework), set()).add(model)
            else:
                self._shared.add(model)

    def checked_frameworks(self, selected: list[str]) -> list[str]:
        """Return the frameworks to run. Each must have a model, and each that has models must be among them."""
        if not self._own:
            return selected
        frameworks = selected or [name for name in FRAMEWORKS if self._shared or name in self._own]
        for name in self._own:
            if name not in frameworks:
                raise InputError(f"--selected_model_names has models for {name}, which is not selected. Select it.")
        for name in frameworks:
            if not (self._shared or name in self._own):
                raise InputError(f"--selected_model_names has no model for {name}. Add {name}:MODEL.")
        return frameworks

    def exclusions(self, frameworks: Sequence[str]) -> list[dict[str, str]]:
        """Return the cells of the matrix that no entry asks for."""
        cells = []
        for framework in frameworks:
            wanted = self._shared | self._own.get(framework, set())
            cells += [{"framework": framework, "model": model} for model in self.models if model not in wanted]
        return cells


def _value_or_axis(flag: str, key: str, values: Sequence[Any]) -> list[Layer]:
    if not values:
        return []
    if len(values) == 1:
        return [option_layer(flag, key, values[0])]
    return [option_layer(flag, f"matrix.{key}", values)]


def _items(flag: str, text: str | None) -> list[str]:
    """Return the different entries of a list with commas."""
    if text is None:
        return []
    items = [item.strip() for item in text.split(",") if item.strip()]
    if not items:
        raise InputError(f"{flag} is empty. Is a shell variable unset?")
    return list(dict.fromkeys(items))


def _framework(flag: str, name: str) -> str:
    if name.lower() not in FRAMEWORKS:
        hint = did_you_mean(name, FRAMEWORKS) or f" They are {' and '.join(FRAMEWORKS)}."
        raise InputError(f"{flag}: {name} is not a framework.{hint}")
    return name.lower()


def _slice_count(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) <= _MOST_DIGITS):
        raise InputError(f"--num_slices_list: {text!r} is not a number of slices. Write it like 1,2,4.")
    return int(text)
