"""Turn one stack of valid layers into one variant."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.catalogue import Model
from benchmarks.errors import InputError
from benchmarks.planning.command_flags import CommandReader, edits_of_command, warn_of_unread_flags
from benchmarks.planning.compile_cache import with_cache_resolved
from benchmarks.planning.definitions import Definitions
from benchmarks.planning.edits import edits_in
from benchmarks.planning.hiding import Hider
from benchmarks.planning.matrix import cell_name
from benchmarks.planning.needs import unmet_needs
from benchmarks.planning.request import chosen_cluster_keys
from benchmarks.planning.soak import with_soak_keys_applied
from benchmarks.spec.keys.own_code import Source
from benchmarks.spec.layers import Layer, merged
from benchmarks.spec.recipe import Settings, VariantKeys
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.validation import validated
from benchmarks.spec.variant import Variant, flags_for, target_of
from benchmarks.trainers.base import Trainer
from benchmarks.trainers.registry import DEFAULT_TRAINER, TRAINER_OF_COMMANDS, find_trainer, trainer_of_model
from benchmarks.trainers.sections import is_section
from runner.jobset.pairs import can_pair
from runner.jobset.pathways_images import with_named_defaults_kept
from runner.settings import XPK_PLACEMENT_POLICY
from runner.workload import is_stand_in
from xla_flags import Edit
from xla_flags.routing import VARIABLES

# The flag edits become the variant's `edits` instead.
_SETTINGS_KEYS = VariantKeys.model_fields.keys() - {"xla_flags", "neuron_cc_flags"}


class Resolver:
    """This resolves the variants of one plan, and keeps what they share."""

    def __init__(self, recipe_name: str, definitions: Definitions, secrets: Secrets, use_site_cluster: bool) -> None:
        self.overrode_steps = False
        """In some variant, `steps` took the place of another number in `params.steps`."""
        self._recipe_name = recipe_name
        self._definitions = definitions
        self._secrets = secrets
        self._hider = Hider(secrets)
        self._use_site_cluster = use_site_cluster
        self._edits_by_layer: dict[int, list[Edit]] = {}
        self._commands = CommandReader()

    def variant(self, axes: dict[str, Any], layers: Sequence[Layer], last_edits: Sequence[Edit]) -> Variant:
        data = merged(layer.data for layer in layers)
        sections = {key: value for key, value in data.items() if value and is_section(key)}
        model = self._definitions.model(data["model"]) if data.get("model") else None
        trainer = _choose_trainer(data, model, sections)
        trainers_model = _model_for_trainer(model, trainer)

        settings = self._settings(data, layers, trainer, model)
        _check_libtpu(settings)
        _check_containers_per_host(settings)
        resolution = trainer.resolve(with_soak_keys_applied(settings, trainer, trainers_model), trainers_model)
        self.overrode_steps |= resolution.overrode_steps
        settings = self._without_secret_params(with_cache_resolved(resolution.settings))

        command = self._commands.read(settings) if trainer.runs_users_command else None
        edits = [*model.edits] if model else []
        edits += trainer.edits(settings)
        edits += self._edits_in([layer for layer in layers if layer.is_site])
        if command:
            edits += edits_of_command(command, settings)
        edits += self._edits_in([layer for layer in layers if not layer.is_site])
        edits += last_edits
        cautions = list(_warn_of_other_chip(model, settings))
        if command:
            cautions += warn_of_unread_flags(command, settings)
        if "trainer" not in axes:
            cautions += _warn_of_other_trainers_keys(settings, trainer, sections)
        name = cell_name(axes) or self._recipe_name
        if is_stand_in(settings.framework, settings.hardware):
            name += " (stand-in)"
        flags = flags_for(settings, tuple(edits))
        variant = Variant.model_construct(
            name=name,
            axes=axes,
            settings=settings,
            edits=tuple(edits),
            flags=flags,
            baseline=None,
            param_notes=resolution.notes,
            cautions=tuple(cautions),
            blockers=(*resolution.blockers, *unmet_needs(data, flags)),
            is_mesh_blocked=resolution.is_mesh_blocked,
            rewritten_variables=(),
            command_flags=command,
            unknown={},
        )
        return self._hider.hidden(variant)

    def _settings(
        self, data: Mapping[str, Any], layers: Sequence[Layer], trainer: Trainer, model: Model | None
    ) -> Settings:
        keys = {key: value for key, value in data.items() if key in _SETTINGS_KEYS}
        _refuse_unsetting_flag_variables(keys.get("env", {}), layers)
        keys["model"] = model.name if model else None
        if model and model.accelerator:
            keys.setdefault("accelerator", model.accelerator)
        keys["trainer"] = trainer.name
        keys["env"] = self._env(keys.get("env", {}))
        keys["role_env"] = {role: self._env(env) for role, env in keys.get("role_env", {}).items()}
        keys["cluster"] = chosen_cluster_keys(keys.get("cluster", {}), layers, self._use_site_cluster)
        if trainer.options:
            keys["trainer_options"] = validated(data.get(trainer.name, {}), trainer.options)
        settings = _without_idle_policy(validated(keys, Settings))
        if "pathways" in keys:
            settings = settings.model_copy(update={"pathways": with_named_defaults_kept(settings.pathways)})
        return _with_absolute_paths(settings, layers)

    def _without_secret_params(self, settings: Settings) -> Settings:
        """The params for Pathways are dropped, since the trainer has merged them into `params`."""
        changes: dict[str, Any] = {"params": self._secrets.without_values(settings.params)}
        if settings.pathways.params:
            changes["pathways"] = settings.pathways.model_copy(update={"params": {}})
        return settings.model_copy(update=changes)

    def _edits_in(self, layers: Sequence[Layer]) -> list[Edit]:
        edits = []
        for layer in layers:
            if id(layer) not in self._edits_by_layer:
                self._edits_by_layer[id(layer)] = edits_in(layer)
            edits += self._edits_by_layer[id(layer)]
        return edits

    def _env(self, env: Mapping[str, Any]) -> dict[str, Any]:
        """Return the variables without those that hold flags, and with references in place of secrets."""
        for name in VARIABLES:
            if isinstance(env.get(name), dict):
                raise InputError(f"env.{name} must be text, so that its flags can be edited and recorded.")
        kept = {name: value for name, value in env.items() if name not in VARIABLES and value is not None}
        kept |= {name: "" for name in VARIABLES if env.get(name) == ""}  # This clears the image's flags.
        return self._secrets.without_values(kept)


def _choose_trainer(data: Mapping[str, Any], model: Model | None, sections: Mapping[str, Any]) -> Trainer:
    if data.get("trainer"):
        return find_trainer(data["trainer"])
    if data.get("command"):
        return find_trainer(TRAINER_OF_COMMANDS)
    if model:
        return trainer_of_model(model)
    return find_trainer(min(sections, default=DEFAULT_TRAINER))


def _model_for_trainer(model: Model | None, trainer: Trainer) -> Model | None:
    """A user's command may take the flags of any model, but a model's params are for its own trainer."""
    if model is None:
        return None
    owner = trainer_of_model(model)
    if owner is trainer:
        return model
    if trainer.runs_users_command:
        return None
    raise InputError(
        f"The model {model.name} is for `trainer: {owner.name}`, not for `trainer: {trainer.name}`. Use that trainer, "
        "or leave `model` out and describe the model in this trainer's own params or options."
    )


def _warn_of_other_chip(model: Model | None, settings: Settings) -> Iterator[str]:
    if not model or not model.tuned_for:
        return
    chip = settings.hardware.chip
    if not chip or chip.name != model.tuned_for:
        yield (
            f"The model {model.name} was tuned for {model.tuned_for}, not for {settings.accelerator}. Its batch size "
            "and flags may be slow there, or not fit."
        )


def _warn_of_other_trainers_keys(settings: Settings, trainer: Trainer, sections: Mapping[str, Any]) -> Iterator[str]:
    if settings.command is not None and not trainer.runs_users_command:
        yield f"`command` has no effect with `trainer: {trainer.name}`."
    for name in sections:
        if name != trainer.name:
            yield f"`{name}` has no effect with `trainer: {trainer.name}`."


def _without_idle_policy(settings: Settings) -> Settings:
    """Drop xpk's placement policy where the accelerator has none, so that such runs are stored as they always were."""
    if settings.cluster.placement_policy != XPK_PLACEMENT_POLICY or settings.hardware.xpk_placement_policy:
        return settings
    cluster = settings.cluster.model_copy(update={"placement_policy": None})
    return settings.model_copy(update={"cluster": cluster})


def _with_absolute_paths(settings: Settings, layers: Sequence[Layer]) -> Settings:
    """Make the paths on this machine absolute, and give `source` its long form."""
    changes: dict[str, Any] = {}
    runs_here = not settings.cluster.is_named
    if runs_here and settings.python and "/" in settings.python:
        changes["python"] = _from_its_recipes_folder(settings.python, "python", layers)
    if runs_here and settings.output_dir and "://" not in settings.output_dir:
        changes["output_dir"] = os.path.expanduser(settings.output_dir)  # noqa: PTH111
        if settings.source:
            # A relative folder would be in the snapshot's copy, which is deleted.
            changes["output_dir"] = str(Path(changes["output_dir"]).absolute())
    if settings.source:
        source = Source(folder=settings.source) if isinstance(settings.source, str) else settings.source
        folder = _from_its_recipes_folder(source.folder, "source", layers)
        changes["source"] = source.model_copy(update={"folder": folder})
    if not changes:
        return settings
    return settings.model_copy(update=changes)


def _from_its_recipes_folder(path: str, key: str, layers: Sequence[Layer]) -> str:
    """Links are not followed, since the Python of a virtual environment is a link."""
    folder = Path()
    for layer in layers:
        if path in (layer.data.get(key), layer.map_at(key).get("folder")):
            folder = layer.folder
    return os.path.abspath(folder / os.path.expanduser(path))  # noqa: PTH100, PTH111


def _refuse_unsetting_flag_variables(env: Mapping[str, Any], layers: Sequence[Layer]) -> None:
    for name in VARIABLES:
        if env.get(name, "") is None and any(layer.map_at("env").get(name) for layer in layers):
            raise InputError(
                f"env.{name}: null takes no flag away, since flags accumulate. Remove them by name or glob."
            )


def _check_containers_per_host(settings: Settings) -> None:
    if settings.containers_per_host > 1 and not can_pair(settings.hardware):
        raise InputError(
            "containers_per_host: 2 is for Ironwood's hosts of four chips, which have two NUMA nodes, and not for "
            f"{settings.accelerator}. Leave it out."
        )


def _check_libtpu(settings: Settings) -> None:
    if not settings.libtpu:
        return
    if target_of(settings).pathways:
        raise InputError(
            f"libtpu: {settings.libtpu} would have no effect under Pathways, whose servers bring their own. Choose "
            "them with pathways.jax_version or pathways.server_image and pathways.proxy_image, or set libtpu for "
            "mcjax alone. To load a libtpu.so of your own, set TPU_LIBRARY_PATH for the servers in `role_env`."
        )
    if "TPU_LIBRARY_PATH" in settings.env_of("trainer"):
        raise InputError(f"libtpu: {settings.libtpu} would take the place of env.TPU_LIBRARY_PATH. Leave one out.")
    if target_of(settings).platform != "tpu":
        raise InputError(f"libtpu: {settings.libtpu} would have no effect on {settings.accelerator}. Leave it out.")
