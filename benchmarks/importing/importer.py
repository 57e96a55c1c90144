"""The Python API's `import_recipe`, which `slicebench import` calls too."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.api.logged import Logged
from benchmarks.checks.local_images import how_to_push, is_local_only
from benchmarks.errors import InputError
from benchmarks.importing import recipe_file, trying
from benchmarks.importing.draft import Draft
from benchmarks.importing.flags import settle_flags
from benchmarks.importing.gaps import Missing, settle_names, take_out_gaps
from benchmarks.importing.host_command import add_host_command
from benchmarks.importing.manifests import is_manifest, read_manifest
from benchmarks.importing.scripts import as_it_was_typed, as_shell_text, file_reader, read_script
from benchmarks.importing.variables import Variables
from benchmarks.record import Record
from benchmarks.spec.files import read_text
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.secrets_in_text import PLACEHOLDER
from benchmarks.spec.variant import Variant
from benchmarks.trainers.registry import TRAINER_OF_COMMANDS, trainer_of
from xla_flags.shell.values import GAP, shown

_MOST_CHARACTERS = 100_000
_MOST_LINES = 3_000
_MOST_DOLLARS = 2_000
_KEYS_WITH_REFERENCES = ("env", "params")
_AS_BY_DEFAULT = {"slices": 1, "max_restarts": 0}
_EXAMPLE_VALUES = {"image": "IMAGE", "output_dir": "gs://BUCKET/FOLDER", "accelerator": "TYPE"}


class ImportedRecipe(Record):
    """What `import_recipe` made of a launch."""

    recipe: str | None
    """The file that was written."""
    text: str
    """The recipe, as YAML."""
    trainer: str | None
    accelerator: str | None
    params: int
    flags: int
    missing: list[Missing]
    """The values that the launch does not give."""
    secrets: list[str]
    """The variables to export before a run."""
    notes: list[str]
    warnings: list[str]
    next_command: str


def import_recipe(
    file: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    variables: Mapping[str, object] | None = None,
    launch: int | None = None,
    overwrite: bool = False,
) -> ImportedRecipe:
    """Turn a launch script, a command line or a manifest into a recipe, as `slicebench import` does. Nothing is run.

    `output` is the recipe's file; with none, the recipe is only returned. `variables` is `--var`, `launch` is
    `--launch`, and `overwrite` is `--force`. Raises InputError if the file holds no launch that can be read.
    """
    values = {name: str(value) for name, value in (variables or {}).items()}
    path = Path(file)
    imported = import_text(read_text(path), path, Path(output) if output else None, values, launch, overwrite)
    for warning in imported.warnings:
        Logged().warn(warning)
    for item in imported.missing:
        Logged().warn(f"the recipe lacks `{item.key}`. {item.explanation}")
    return imported


def import_text(
    text: str, file: Path | None, output: Path | None, values: Mapping[str, str], launch: int | None, overwrite: bool
) -> ImportedRecipe:
    """Import the text of `file`, which is None for the standard input."""
    origin = file.name if file else "the standard input"
    _check_size(text, origin)
    if re.search("[\0\ue000-\ue003]", text + "".join(values.values())):
        raise InputError(f"{origin} or a --var holds characters that are not text. Is it the right file?")
    if file and output and output.exists() and output.samefile(file):
        raise InputError(f"The recipe would replace {file} itself. Give it another name.")
    variables = Variables(values)
    default_name = output.stem if output else "recipe"
    try:
        draft, flag_count = _read(text, origin, file.parent if file else Path(), variables, launch, default_name)
    except InputError as error:
        raise InputError(*(variables.secrets.masked(shown(problem)) for problem in error.problems)) from None
    except RecursionError:
        raise InputError(f"{origin} is nested too deeply to be read.") from None

    missing = take_out_gaps(draft, variables)
    keys = _without_secrets(_without_idle_keys(draft.keys), variables.secrets)
    missing = [item.model_copy(update={"explanation": variables.secrets.masked(item.explanation)}) for item in missing]
    keys["needs"] = {item.key: item.explanation for item in missing if item.is_needed}
    trying.with_source_from(output.parent if output else Path(), keys)
    variant = trying.tried(keys, draft)
    keys = _without_idle_keys(keys)
    _tell(draft, keys, variant, variables)

    goes_to_a_cluster = bool(draft.tool) or "accelerator" in keys.get("needs", {})
    recipe = recipe_file.as_text(keys, origin, draft.tool, missing)
    if output:
        recipe_file.write(recipe, output, overwrite)
    return ImportedRecipe(
        recipe=str(output) if output else None,
        text=recipe,
        trainer=variant.settings.trainer if variant else keys.get("trainer"),
        accelerator=keys.get("accelerator"),
        params=len(variant.settings.params if variant and "model" in keys else keys.get("params", {})),
        flags=len(variant.flags.flags) if variant else flag_count,
        missing=missing,
        secrets=sorted(set(re.findall(r"from_env: ?(\w+)", recipe))),
        notes=[variables.secrets.masked(note) for note in dict.fromkeys(draft.notes)],
        warnings=[variables.secrets.masked(warning) for warning in dict.fromkeys(draft.warnings)],
        next_command=_next_command(output, keys, missing, variant, goes_to_a_cluster),
    )


def _check_size(text: str, origin: str) -> None:
    sizes = (
        (len(text), _MOST_CHARACTERS, "characters"),
        (text.count("\n"), _MOST_LINES, "lines"),
        (text.count("$"), _MOST_DOLLARS, "$ signs"),
    )
    for size, limit, unit in sizes:
        if size > limit:
            raise InputError(f"{origin} has more than {limit:,} {unit}, the limit. Keep only the lines of the launch.")


def _read(
    text: str, origin: str, folder: Path, variables: Variables, launch: int | None, default_name: str
) -> tuple[Draft, int]:
    read_file = file_reader(folder)
    text = as_it_was_typed(text)
    if is_manifest(text):
        draft = read_manifest(text, origin, variables, launch)
    else:
        draft = read_script(as_shell_text(text, origin, variables), read_file, variables, launch)
    if draft.tool and draft.command and not GAP.sub("", draft.command).strip():
        draft.left_open["command"] = draft.command
    elif draft.command or not draft.tool:
        add_host_command(draft, read_file, variables)
    elif draft.keys.get("pathways", {}).get("headless"):
        draft.set("trainer", TRAINER_OF_COMMANDS)
    elif "model" not in draft.keys:
        raise InputError(f"The launch in {origin} has no --command, so there is nothing to run.")
    trying.settle_accelerator(draft)
    trying.add_tools_defaults(draft)
    settle_names(draft, default_name)
    return draft, settle_flags(draft)


def _without_idle_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out what is empty, and the few defaults that launches spell out."""
    kept = {}
    for key, value in keys.items():
        if isinstance(value, dict) and key not in ("env", "params", "pod_patch"):
            value = _without_idle_keys(value)
        is_default = key in _AS_BY_DEFAULT and value == _AS_BY_DEFAULT[key]
        is_empty = value in ({}, []) and key != "xpk_storage"  # An empty list there still asks for some mounts.
        if not (is_empty or is_default):
            kept[key] = value
    return kept


def _without_secrets(keys: Mapping[str, Any], secrets: Secrets) -> dict[str, Any]:
    secrets.learn(dict(keys))
    hidden = dict(keys)
    for key in _KEYS_WITH_REFERENCES:
        if key in keys:
            hidden[key] = secrets.without_values(keys[key])
    hidden = secrets.with_placeholders(hidden, set())
    for key in _KEYS_WITH_REFERENCES:
        for name, value in hidden.get(key, {}).items():
            whole = PLACEHOLDER.fullmatch(value) if isinstance(value, str) else None
            if whole and not whole[2]:
                hidden[key][name] = {"from_env": whole[1]}
    return hidden


def _tell(draft: Draft, keys: Mapping[str, Any], variant: Variant | None, variables: Variables) -> None:
    """Add the notes and warnings that need the whole recipe."""
    draft.warnings += variables.warnings_of_unused()
    if variables.taken_as_unset:
        names = ", ".join(variables.taken_as_unset)
        draft.note(f"the script tests {names}, which nothing sets. For the other branch, give it with --var.")
    if is_local_only(keys.get("image", "")):
        advice = how_to_push(keys["image"], keys.get("cluster", {}).get("project"), "`image`")
        draft.warn(f"{keys['image']} is on your machine alone, and slicebench builds and pushes no images. {advice}")
    if not variant:
        return
    if trainer_of(variant).runs_users_command and "command" in keys:
        draft.note(
            "the program runs as a `command`, with the same arguments in every trial. To be measured, it must log "
            "steps as MaxText does, or the recipe needs a `step_pattern` or `metrics`."
        )
    trying.warn_of_the_coordinator(variant, draft)
    added = variant.settings.params.keys() - keys.get("params", {}).keys()
    if added and draft.is_pathways and "model" not in keys:
        draft.note(f"under Pathways, a run adds the params {', '.join(sorted(added))}. null takes one away.")


def _next_command(
    output: Path | None,
    keys: Mapping[str, Any],
    missing: Sequence[Missing],
    variant: Variant | None,
    goes_to_a_cluster: bool,
) -> str:
    words = ["slicebench", "run", str(output or "RECIPE")]
    names_a_cluster = "name" in keys.get("cluster", {})
    needs_chips = goes_to_a_cluster and not keys.get("accelerator", "").startswith("cpu")
    is_for_this_machine = not (names_a_cluster or needs_chips)
    if is_local_only(keys.get("image", "")) and not is_for_this_machine:
        words += ["--set", "image=IMAGE"]
    for item in missing:
        if item.key.startswith("--"):
            words.append(f"--add-xla-flag={item.key}=VALUE")
        elif (item.key in _EXAMPLE_VALUES and not is_for_this_machine) or (item.is_needed and item.key[0] != "$"):
            words += ["--set", f"{item.key}={_EXAMPLE_VALUES.get(item.key, 'VALUE')}"]
    if not (names_a_cluster or is_for_this_machine):
        words += ["--context", "CONTEXT"]
    if variant and variant.flags.flags:
        words += ["--ab", f"--remove-xla-flag={variant.flags.flags[-1].name}"]
    return shlex.join(words)
