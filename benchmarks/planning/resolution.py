"""One stack of valid layers becomes one variant."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.catalogue import Model, find_model
from benchmarks.errors import InputError
from benchmarks.planning.edits import edits_in
from benchmarks.planning.matrix import cell_name
from benchmarks.planning.soak import with_soak_keys_applied
from benchmarks.spec.keys.own_code import Source
from benchmarks.spec.layers import Layer, merged
from benchmarks.spec.recipe import Settings, VariantKeys
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.validation import validated
from benchmarks.spec.variant import Variant, flags_for, target_of
from benchmarks.trainers.registry import TRAINERS
from runner.hardware.accelerators import find_accelerator
from runner.workload import is_stand_in
from xla_flags import Edit
from xla_flags.routing import VARIABLES

_NAMES_A_CLUSTER = ("context", "kubeconfig", "name")
_KEPT = VariantKeys.model_fields.keys() - {"xla_flags", "neuron_cc_flags"}


@dataclass
class Resolver:
    recipe_name: str
    models: Mapping[str, Model]
    secrets: Secrets
    use_site_cluster: bool
    _edits: dict[int, list[Edit]] = field(default_factory=dict)

    def variant(self, axes: dict[str, Any], layers: Sequence[Layer], edits: Sequence[Edit]) -> Variant:
        data = {key: value for key, value in merged(layer.data for layer in layers).items() if key in _KEPT}
        model = find_model(data["model"], self.models) if data.get("model") else None
        data["model"] = model and model.name
        data["trainer"] = data.get("trainer") or _implied_trainer(data)
        _check_unset_flags(data.get("env", {}), layers)
        data["env"] = self._env(data.get("env", {}))
        data["role_env"] = {role: self._env(env) for role, env in data.get("role_env", {}).items()}
        data["cluster"] = self._cluster(data.get("cluster", {}), layers)
        settings = self._with_paths(validated(data, Settings), layers)
        _check_libtpu(settings)
        trainer = TRAINERS[data["trainer"]]
        settings, notes = trainer.completed(with_soak_keys_applied(settings, model), model)
        pathways = (
            settings.pathways.model_copy(update={"params": {}}) if settings.pathways.params else settings.pathways
        )
        settings = settings.model_copy(
            update={"params": self.secrets.without_values(settings.params), "pathways": pathways}
        )

        in_layers = (it for layer in layers for it in self._edits_in(layer))
        all_edits = (*(model.edits if model else ()), *trainer.edits(settings), *in_layers, *edits)
        name = cell_name(axes) or self.recipe_name
        if is_stand_in(settings.framework, find_accelerator(settings.accelerator)):
            name += " (stand-in)"
        flags = flags_for(settings, all_edits)
        return Variant.model_construct(
            name=name,
            axes=axes,
            settings=settings,
            edits=all_edits,
            flags=flags,
            param_notes=notes,
            cautions=_untuned(model, settings) if model else (),
            blockers=tuple(trainer.model_blockers(settings, model)) if model else (),
        )

    def _with_paths(self, settings: Settings, layers: Sequence[Layer]) -> Settings:
        """Paths on this machine are made absolute, and `source` takes its long form."""
        changes: dict[str, Any] = {}
        is_here = not settings.cluster.is_named
        if is_here and settings.python and "/" in settings.python:
            changes["python"] = _from_its_recipe(settings.python, "python", layers)
        if is_here and settings.output_dir and "://" not in settings.output_dir:
            folder = os.path.expanduser(settings.output_dir)  # noqa: PTH111
            # With a source, a relative one would be in the snapshot's copy, which is deleted.
            changes["output_dir"] = str(Path(folder).absolute()) if settings.source else folder
        if source := settings.source:
            source = Source(folder=source) if isinstance(source, str) else source
            changes["source"] = source.model_copy(update={"folder": _from_its_recipe(source.folder, "source", layers)})
        return settings.model_copy(update=changes) if changes else settings

    def _edits_in(self, layer: Layer) -> list[Edit]:
        if id(layer) not in self._edits:
            self._edits[id(layer)] = edits_in(layer)
        return self._edits[id(layer)]

    def _env(self, env: Mapping[str, Any]) -> dict[str, Any]:
        for name in VARIABLES:
            if isinstance(env.get(name), dict):
                raise InputError(f"env.{name} must be text, so that its flags can be edited and recorded.")
        return self.secrets.without_values({k: v for k, v in env.items() if k not in VARIABLES and v is not None})

    def _cluster(self, cluster: Mapping[str, Any], layers: Sequence[Layer]) -> Mapping[str, Any]:
        """The site's file never sends a run to a cluster by itself, nor overrules one that is named otherwise."""
        own = merged(layer.data.get("cluster", {}) for layer in layers if not layer.is_site)
        named = {key for key in _NAMES_A_CLUSTER if own.get(key)}
        if named - {"kubeconfig"}:
            unwanted = {"context", "name"} - named
        else:
            unwanted = set() if named or self.use_site_cluster else set(_NAMES_A_CLUSTER)
        if self.use_site_cluster and not any(map(cluster.get, _NAMES_A_CLUSTER)):
            raise InputError(
                "--on-cluster is for the cluster in the site's config file, which names none. Use --context."
            )
        return {key: value for key, value in cluster.items() if key not in unwanted}


def _untuned(model: Model, settings: Settings) -> tuple[str, ...]:
    chip = find_accelerator(settings.accelerator).chip
    if model.tuned_for in ("", chip and chip.name):
        return ()
    return (
        f"The model {model.name} was tuned for {model.tuned_for}, not for {settings.accelerator}. Its batch size and "
        "flags may be slow there, or not fit.",
    )


def _implied_trainer(data: Mapping[str, Any]) -> str:
    implying = {"command": "command", "model": "maxtext", "axlearn": "axlearn", "maxtext": "maxtext"}
    return next((trainer for key, trainer in implying.items() if data.get(key)), "builtin")


def _from_its_recipe(path: str, key: str, layers: Sequence[Layer]) -> str:
    """Links are not followed, since a virtual environment's Python is one."""

    def gave_it(layer: Layer) -> bool:
        value = layer.data.get(key)
        return path == (value.get("folder") if isinstance(value, dict) else value)

    folder = next((layer.folder for layer in reversed(layers) if gave_it(layer)), Path())
    return os.path.abspath(folder / os.path.expanduser(path))  # noqa: PTH100, PTH111


def _check_unset_flags(env: Mapping[str, Any], layers: Sequence[Layer]) -> None:
    for name in VARIABLES:
        if env.get(name, "") is None and any(layer.data.get("env", {}).get(name) for layer in layers):
            raise InputError(
                f"env.{name}: null takes no flag away, since flags accumulate. Remove them by name or glob."
            )


def _check_libtpu(settings: Settings) -> None:
    if not settings.libtpu:
        return
    if target_of(settings).pathways:
        raise InputError(
            f"libtpu: {settings.libtpu} would have no effect under Pathways, whose servers bring their own. Choose "
            "pathways.server_image and pathways.proxy_image instead, or set libtpu for mcjax alone."
        )
    if "TPU_LIBRARY_PATH" in settings.env_of("trainer"):
        raise InputError(f"libtpu: {settings.libtpu} would take the place of env.TPU_LIBRARY_PATH. Leave one out.")
    if target_of(settings).platform != "tpu":
        raise InputError(f"libtpu: {settings.libtpu} would have no effect on {settings.accelerator}. Leave it out.")
