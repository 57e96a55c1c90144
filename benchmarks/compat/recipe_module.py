"""A recipe module of MaxText's kind has one recipe for this machine and one for TPUs. The flags choose between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.cli.options import request_from
from benchmarks.cli.run_options import DurationOption, RunOptions
from benchmarks.compat.maxtext_options import MaxTextOptions
from benchmarks.compat.xpk.defaults import XPK_DEFAULTS
from benchmarks.planning.request import Request
from benchmarks.planning.soak import as_soak
from benchmarks.spec.layers import Layer, merged, recipe_layers
from benchmarks.spec.recipe import Recipe
from runner.errors import WorkloadError
from runner.hardware.accelerators import find_accelerator
from runner.names import region_of, slug

_KEYS_OF_ONE_TRAINER = ("model", "trainer", "params")
_NO_TRAINER: Mapping[str, Any] = {"model": None, "trainer": "command", "params": {}, "repeats": 1}


class ModuleOptions(MaxTextOptions, RunOptions):
    pass


class SoakModuleOptions(ModuleOptions, DurationOption):
    pass


@dataclass(frozen=True)
class RecipeModule:
    local: Recipe
    on_cluster: Recipe = field(default_factory=Recipe)
    """With a cluster or a TPU type named, each key of this recipe replaces that of `local`."""
    models: Mapping[str, str] = field(default_factory=dict)
    """The default model of each TPU family for which it is not that of `on_cluster`."""
    is_soak: bool = False
    is_headless: bool = False
    """Start Pathways with no trainer, as USER-headless, unless the flags say otherwise."""
    needs_sidecar: bool = False
    """Refuse to run without an image for the colocated Python sidecar."""

    def request(self, options: ModuleOptions, user: str) -> Request:
        """Return the request that the flags make of this module."""
        own_layers = options.maxtext_layers()
        if isinstance(options, DurationOption):
            own_layers = [*options.layers_of(DurationOption), *own_layers]
        request = request_from([], options, own_layers)
        site = request.layers
        given = merged(layer.data for layer in request.overrides)
        given_cluster = _cluster_keys(request.overrides)
        names_a_cluster = any(given_cluster.get(key) for key in ("name", "context", "kubeconfig"))
        has_a_cluster = names_a_cluster or options.on_cluster

        accelerator = _first_accelerator(given)
        if accelerator:
            on_tpu = _is_tpu(accelerator)
        else:
            on_tpu = has_a_cluster or _is_tpu(self.local.accelerator) or options.needs_a_tpu_cluster

        replacements = self._keys_for_tpus(accelerator) if on_tpu else {}
        if options.headless:
            replacements |= _NO_TRAINER
        recipe = self._local_recipe_with(replacements, given)

        below_the_site = []
        if on_tpu or options.cluster_name:
            below_the_site.append(XPK_DEFAULTS)
        zone = _cluster_keys([*site, *request.overrides]).get("zone")
        if isinstance(zone, str) and on_tpu and (has_a_cluster or options.dry_run):
            below_the_site.append(_default_bucket(slug(user), zone))

        request = replace(request, layers=[*below_the_site, *site, *recipe_layers(recipe)], exact_workload_name=True)
        return as_soak(request) if self.is_soak else request

    def _keys_for_tpus(self, accelerator: object) -> dict[str, Any]:
        keys = self.on_cluster.model_dump(exclude_unset=True, mode="json")
        family = str(accelerator or keys.get("accelerator")).partition("-")[0]
        if "model" in keys and family in self.models:
            keys["model"] = self.models[family]
        return keys

    def _local_recipe_with(self, replacements: Mapping[str, Any], given: Mapping[str, Any]) -> Recipe:
        """Each recipe's model and params are for its own trainer, so they go where another trainer is chosen."""
        trainer = given.get("trainer")
        if not trainer and given.get("command"):
            trainer = "command"
        if trainer and trainer != replacements.get("trainer", "maxtext"):
            replacements = {key: value for key, value in replacements.items() if key not in _KEYS_OF_ONE_TRAINER}

        trainer = trainer or replacements.get("trainer")
        if not trainer and (replacements.get("model") or given.get("model")):
            trainer = "maxtext"
        keys = self.local.model_dump(exclude_unset=True, mode="json")
        if trainer and trainer != (self.local.trainer or "builtin"):
            keys.pop("params", None)
        return Recipe.model_validate({**keys, **replacements})


def _default_bucket(user: str, zone: str) -> Layer:
    return Layer({"output_dir": f"gs://{user}-{region_of(zone)}/{user}"}, "--zone")


def _cluster_keys(layers: Sequence[Layer]) -> Mapping[str, Any]:
    cluster = merged(layer.data for layer in layers).get("cluster")
    return cluster if isinstance(cluster, dict) else {}


def _first_accelerator(given: Mapping[str, Any]) -> object:
    accelerator = given.get("accelerator")
    matrix = given.get("matrix")
    if not accelerator and isinstance(matrix, dict):
        accelerator = matrix.get("accelerator")
    if accelerator and isinstance(accelerator, list):
        return accelerator[0]
    return accelerator


def _is_tpu(accelerator: object) -> bool:
    try:
        return find_accelerator(str(accelerator)).platform == "tpu"
    except WorkloadError:
        return False  # Planning reports an unknown name, together with every other problem.
