"""The options that several commands share, and the request that they make of a recipe."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks.cli.option_classes import Options, option
from benchmarks.errors import InputError
from benchmarks.planning.request import Request
from benchmarks.spec.files import read_text
from benchmarks.spec.keys.flag_edits import option_edits
from benchmarks.spec.layers import Layer, recipe_layers, set_layer, site_layers
from benchmarks.spec.recipe import Recipe
from xla_flags import Edit, FlagError, parse_flags
from xla_flags.parsing import by_compiler

PATH = click.Path(readable=False)
"""The shell completes this type as a path. Whoever opens the path checks it."""


class JsonOption(Options):
    as_json: bool = option("--json", is_flag=True, help="Print the result as JSON.")


class StoreOption(Options):
    store: str | None = option(
        "--store",
        type=PATH,
        metavar="PLACE",
        help="A folder, or gs://bucket/prefix.  [default: ~/.local/share/slicebench]",
    )


json_option = JsonOption.as_keywords
store_option = StoreOption.as_keywords


class SetOption(Options):
    assignments: Sequence[str] = option(
        "--set", multiple=True, metavar="KEY=VALUE", help="Change a setting, or narrow an axis."
    )


class RecipeOptions(SetOption):
    """These are for any command that reads a recipe and its flags."""

    add_xla_bundle: Sequence[str] = option(
        "--add-xla-bundle", multiple=True, metavar="[ROLE:]NAME", help="Add a bundle of flags."
    )
    remove_xla_bundle: Sequence[str] = option(
        "--remove-xla-bundle", multiple=True, metavar="[ROLE:]NAME", help="Leave out a bundle."
    )
    remove_xla_flag: Sequence[str] = option(
        "--remove-xla-flag", multiple=True, metavar="[ROLE:]WHAT", help="Remove flags by name, name=value or glob."
    )
    add_xla_flag: Sequence[str] = option(
        "--add-xla-flag",
        multiple=True,
        metavar="[ROLE:]FLAG",
        help="Add flags. Roles are trainer, proxy, server and worker.",
    )
    remove_neuron_cc_flag: Sequence[str] = option(
        "--remove-neuron-cc-flag", multiple=True, metavar="WHAT", help="Remove flags of Trainium's compiler."
    )
    add_neuron_cc_flag: Sequence[str] = option(
        "--add-neuron-cc-flag", multiple=True, metavar="FLAG", help="Add flags for Trainium's compiler."
    )
    xla_flags_file: Sequence[str] = option(
        "--xla-flags-file",
        multiple=True,
        type=PATH,
        metavar="FILE",
        help="Add the flags in a file, or a script's export.",
    )

    def edits(self) -> list[Edit]:
        """Return the flag edits in the order in which they apply.

        Files come early, like bundles, so that what is typed can remove or override their flags.
        """
        edits = [
            *option_edits("--add-xla-bundle", "add_bundle", self.add_xla_bundle),
            *option_edits("--remove-xla-bundle", "remove_bundle", self.remove_xla_bundle),
        ]
        for file in self.xla_flags_file:
            edits += _edits_in_file(file)
        edits += option_edits("--remove-xla-flag", "remove", self.remove_xla_flag)
        edits += option_edits("--add-xla-flag", "add", self.add_xla_flag)
        edits += option_edits("--remove-neuron-cc-flag", "remove", self.remove_neuron_cc_flag, "NEURON_CC_FLAGS")
        edits += option_edits("--add-neuron-cc-flag", "add", self.add_neuron_cc_flag, "NEURON_CC_FLAGS")
        return edits


class AbOptions(RecipeOptions):
    """These are for any command that can compare edited flags with unedited ones."""

    ab: bool = option("--ab", is_flag=True, help="Compare the edited flags with the unedited ones.")


class ClusterOptions(Options):
    context: str | None = option(
        "--context", sets="cluster.context", metavar="NAME", help="Use the cluster of this kubeconfig context."
    )
    kubeconfig: str | None = option(
        "--kubeconfig", sets="cluster.kubeconfig", type=PATH, metavar="FILE", help="Use the cluster in this kubeconfig."
    )
    on_cluster: bool = option("--on-cluster", is_flag=True, help="Use the cluster that the site's config file names.")
    namespace: str | None = option("--namespace", sets="cluster.namespace", metavar="NAME", help="[default: default]")


class PacingOptions(Options):
    max_parallel: int | None = option(
        "--max-parallel",
        sets="max_parallel",
        type=click.IntRange(1),
        help="Trials that may hold chips at once.  [default: 1]",
    )
    max_chips: int | None = option(
        "--max-chips", sets="max_chips", type=click.IntRange(1), help="Chips that the run may hold at once."
    )
    chip_hours: float | None = option(
        "--chip-hours", sets="chip_hours", type=float, help="Stop before this is spent, with the best answer so far."
    )


def request_from(recipe: Recipe | str | Sequence[Layer], options: Options, own_layers: Sequence[Layer] = ()) -> Request:
    """Return the request that a recipe and the shared options make. --set wins over the command's `own_layers`."""
    layers = list(site_layers())
    if isinstance(recipe, Recipe | str):
        layers += recipe_layers(recipe)
    else:
        layers += recipe

    overrides = list(own_layers)
    if isinstance(options, SetOption):
        overrides += [set_layer(assignment) for assignment in options.assignments]
    for group in (ClusterOptions, PacingOptions):
        if isinstance(options, group):
            overrides += options.layers_of(group, keep_empty_text=True)

    return Request(
        layers=layers,
        overrides=overrides,
        edits=options.edits() if isinstance(options, RecipeOptions) else (),
        ab=isinstance(options, AbOptions) and options.ab,
        use_site_cluster=isinstance(options, ClusterOptions) and options.on_cluster,
    )


def _edits_in_file(file: str) -> list[Edit]:
    try:
        pieces = by_compiler(read_text(Path(file)))
    except FlagError as error:
        raise InputError(f"{file}: {error}") from None
    with contextlib.suppress(FlagError):  # Planning reports a malformed flag, together with the recipe's problems.
        if not any(is_for_neuron or parse_flags(text) for is_for_neuron, text in pieces):
            raise InputError(f"--xla-flags-file {file}: it holds no flag. Is it the right file?")
    edits = []
    for is_for_neuron, text in pieces:
        edits.append(Edit("add", text, file, channel="NEURON_CC_FLAGS" if is_for_neuron else None))
    return edits
