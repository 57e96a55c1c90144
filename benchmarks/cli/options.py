"""Options that several commands take, and the request that they make of a recipe."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

from benchmarks.errors import InputError
from benchmarks.planning.request import Request
from benchmarks.spec.files import read_text
from benchmarks.spec.keys.flag_edits import option_edits
from benchmarks.spec.layers import Layer, bundled_recipes, key_path, nested, recipe_layers, set_layer, site_layers
from benchmarks.spec.recipe import Recipe
from runner.errors import Unreachable
from xla_flags import Edit, FlagError, parse_flags
from xla_flags.edits import Action
from xla_flags.parsing import by_compiler
from xla_flags.routing import Channel

F = TypeVar("F", bound=Callable[..., Any])
Options = Mapping[str, Any]

# In the order in which they apply.
_EDITS: Mapping[str, tuple[Action, Channel | None, str, str]] = {
    "--add-xla-bundle": ("add_bundle", None, "[ROLE:]NAME", "Add a bundle of flags."),
    "--remove-xla-bundle": ("remove_bundle", None, "[ROLE:]NAME", "Leave out a bundle."),
    "--remove-xla-flag": ("remove", None, "[ROLE:]WHAT", "Remove flags by name, name=value or glob."),
    "--add-xla-flag": ("add", None, "[ROLE:]FLAG", "Add flags. Roles are trainer, proxy, server and worker."),
    "--remove-neuron-cc-flag": ("remove", "NEURON_CC_FLAGS", "WHAT", "Remove flags of Trainium's compiler."),
    "--add-neuron-cc-flag": ("add", "NEURON_CC_FLAGS", "FLAG", "Add flags for Trainium's compiler."),
}
# Options that are short for --set.
_SETTINGS = {
    "context": "cluster.context",
    "kubeconfig": "cluster.kubeconfig",
    "namespace": "cluster.namespace",
    "max_parallel": "max_parallel",
    "max_chips": "max_chips",
}


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _recipes(context: click.Context, parameter: click.Parameter, start: str) -> list[CompletionItem]:
    """The shell completes files, unless only a bundled recipe starts like this."""
    bundled = [CompletionItem(name) for name in bundled_recipes() if name.startswith(start)]
    is_file = any(file.name.startswith(start) for file in Path().iterdir())
    return bundled if bundled and not is_file else [CompletionItem(start, type="file")]


def _run_ids(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from benchmarks.store.runs import Store, default_place

    with contextlib.suppress(InputError, Unreachable):
        if "://" not in (place := context.params.get("store") or default_place()):  # a bucket would be too slow
            return [run_id for run_id in Store(place).run_ids() if run_id.startswith(start)]
    return []


PATH = click.Path(readable=False)
"""Text that the shell completes as a path. Whoever opens it checks it."""
recipe_argument = partial(click.argument, "recipe", shell_complete=_recipes)
run_argument = click.argument("run_id", metavar="RUN", shell_complete=_run_ids)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
store_option = click.option(
    "--store", type=PATH, metavar="PLACE", help="A folder, or gs://bucket/prefix.  [default: ~/.local/share/slicebench]"
)
retry_option = click.option("--retry-failed", is_flag=True, help="Run again the trials that did not succeed.")
edit_options = together(
    *(click.option(name, multiple=True, metavar=metavar, help=text) for name, (_, _, metavar, text) in _EDITS.items()),
    click.option(
        "--xla-flags-file",
        multiple=True,
        type=PATH,
        metavar="FILE",
        help="Add the flags in a file, or a script's export.",
    ),
)
set_option = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change a setting, or narrow an axis."
)
ab_option = click.option("--ab", is_flag=True, help="Compare the edited flags with the unedited ones.")
cluster_options = together(
    click.option("--context", metavar="NAME", help="Use the cluster of this kubeconfig context."),
    click.option("--kubeconfig", type=PATH, metavar="FILE", help="Use the cluster in this kubeconfig."),
    click.option("--on-cluster", is_flag=True, help="Use the cluster that the site's config file names."),
    click.option("--namespace", metavar="NAME", help="[default: default]"),
)
recipe_options = together(set_option, edit_options)
"""For any command that reads a recipe."""
pacing_options = together(
    click.option("--max-parallel", type=click.IntRange(1), help="Trials that may hold chips at once.  [default: 1]"),
    click.option("--max-chips", type=click.IntRange(1), help="Chips that the run may hold at once."),
)
supervisor_options = together(
    click.option(
        "--supervisor-image",
        metavar="IMAGE",
        envvar="SLICEBENCH_SUPERVISOR_IMAGE",
        show_envvar=True,
        help="An image that holds slicebench.",
    ),
    click.option(
        "--supervisor-service-account",
        metavar="NAME",
        help="An existing one. By default one is made, with the least rights.",
    ),
    click.option("--no-probe", is_flag=True, help="Do not first prove that a pod can write to the store."),
)
in_cluster_options = together(
    click.option("--in-cluster", is_flag=True, help="Have a Job on the cluster drive the run, and leave."),
    supervisor_options,
)
execution_options = together(
    cluster_options,
    pacing_options,
    click.option("--run-id", metavar="ID", help="Name the run. The same id again resumes it."),
    retry_option,
    click.option("--check", is_flag=True, help="First have the real compilers check the flags."),
    click.option("--libtpu", metavar="VERSION|PATH", help="The libtpu that checks TPU flags: your image's."),
    in_cluster_options,
    click.option("--dry-run", is_flag=True, help="Print one JobSet for each trial, and run nothing."),
    store_option,
    json_option,
)
"""For any command that runs trials."""


def is_in_cluster(options: Options) -> bool:
    if not options.get("in_cluster") and (options.get("supervisor_service_account") or options.get("no_probe")):
        raise InputError("--supervisor-service-account and --no-probe are for a supervisor. Add --in-cluster.")
    return bool(options.get("in_cluster"))


def edits_from(options: Options) -> list[Edit]:
    edits = [
        edit
        for name, (action, channel, _, _) in _EDITS.items()
        for edit in option_edits(name, action, options.get(name[2:].replace("-", "_"), ()), channel)
    ]
    # A file is like a bundle: what is typed can remove or override its flags.
    files = (edit for file in options.get("xla_flags_file", ()) for edit in _file_edits(file))
    bundles = [edit for edit in edits if edit.action.endswith("bundle")]
    return [*bundles, *files, *(edit for edit in edits if edit not in bundles)]


def _file_edits(file: str) -> list[Edit]:
    pieces = by_compiler(read_text(Path(file)))
    with contextlib.suppress(FlagError):  # reported with the recipe's problems
        if not any(for_neuron or parse_flags(text) for for_neuron, text in pieces):
            raise InputError(f"--xla-flags-file {file}: it holds no flag. Is it the right file?")
    return [Edit("add", text, file, channel="NEURON_CC_FLAGS" if for_neuron else None) for for_neuron, text in pieces]


def option_layer(option: str, key: str, value: Any) -> Layer:
    return Layer(nested(key_path(key), value), option)


def request_from(recipe: Recipe | str | Sequence[Layer], options: Options, overrides: Sequence[Layer] = ()) -> Request:
    """`overrides` are the command's own options, which --set may change in turn."""
    shorthands = [
        option_layer(f"--{name.replace('_', '-')}", key, options[name])
        for name, key in _SETTINGS.items()
        if options.get(name) is not None
    ]
    return Request(
        layers=[*site_layers(), *(recipe_layers(recipe) if isinstance(recipe, Recipe | str) else recipe)],
        overrides=[*overrides, *map(set_layer, options.get("assignments", ())), *shorthands],
        edits=edits_from(options),
        ab=options.get("ab", False),
        use_site_cluster=options.get("on_cluster", False),
    )
