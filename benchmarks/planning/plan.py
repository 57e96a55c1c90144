"""Turn a request into a plan, which holds the variants and says how to compare them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.catalogue import CatalogueError
from benchmarks.errors import InputError
from benchmarks.planning import baselines, matrix, no_effect
from benchmarks.planning.compared_metric import check_compared_metric
from benchmarks.planning.definitions import Definitions
from benchmarks.planning.edits import edits_in, explain_idle_edits, find_malformed_edits
from benchmarks.planning.hiding import refuse_secrets_in_names, secrets_of
from benchmarks.planning.matrix import Axes
from benchmarks.planning.plan_size import check_size_of_bundles, check_size_of_trials, check_total_size
from benchmarks.planning.prices import prices_of_used_chips, warn_of_missing_prices
from benchmarks.planning.recipients import Recipients, recipients_of
from benchmarks.planning.request import Request
from benchmarks.planning.resolution import Resolver
from benchmarks.planning.trainers_flags import warn_of_flags_that_stay
from benchmarks.planning.two_compilers import warn_of_two_compilers
from benchmarks.spec.keys.prices import merged_prices
from benchmarks.spec.layers import Layer, merged
from benchmarks.spec.recipe import Recipe, Site, VariantKeys
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.validation import problems_in, validated
from benchmarks.spec.variant import Variant
from benchmarks.trainers.sections import is_section, model_for
from xla_flags import Edit

ENOUGH_REPEATS = 5
"""With 1% of noise between trials, this many repeats find a 3% effect nine times in ten."""
UNNAMED_RECIPE = "recipe"
_KEYS_THAT_CHOOSE_VARIANTS = {"framework", "accelerator", "model", "trainer", "matrix"}


@dataclass(frozen=True)
class Plan:
    name: str
    recipe: Recipe
    """Read it only for the keys that hold for the whole run. What to run is in `variants`."""
    variants: Sequence[Variant]
    repeats: int
    """The trials of each variant. With `repeats: auto`, this is the most."""
    secrets: Secrets = field(repr=False)
    warnings: Sequence[str] = ()
    files: frozenset[Path] = frozenset()
    """The files of the recipe, of all that it extends, and of the site's config."""
    recipients: Recipients | None = None
    prices: Mapping[str, float] = field(default_factory=dict)
    """The price of a chip-hour, for those of the variants' chips that have one."""

    @property
    def sequential(self) -> bool:
        return self.recipe.repeats == "auto"


def make_plan(request: Request) -> Plan:
    """Resolve every variant. Raises InputError with all the problems that it can find."""
    check_total_size(request.all_layers)
    request = replace(request, layers=[_without_empty_sections(layer) for layer in request.layers])
    problems: list[str] = []
    axes = matrix.read_axes(request.all_layers, problems)
    exclusions = matrix.read_exclusions(request.all_layers, axes, problems)
    all_choices = matrix.layers_of(axes)
    axes, overrides = _narrow(axes, request.overrides)
    layers = [*request.layers, *overrides]
    choices = matrix.layers_of(axes)
    definitions = Definitions(layers)
    check_size_of_bundles([*layers, *choices], request.edits, definitions)
    _check_layers(layers, choices, request.edits, definitions, problems)

    data = merged(layer.data for layer in layers)
    without_sections = {key: value for key, value in data.items() if key in Recipe.model_fields}
    without_sections["prices"] = merged_prices(layer.map_at("prices") for layer in layers)
    recipe = validated(without_sections, Recipe)
    name = recipe.name or UNNAMED_RECIPE
    repeats = _repeats(recipe, request.ab)
    check_size_of_trials(layers, axes, repeats, definitions)
    secrets = secrets_of([*layers, *choices, *_left_out(all_choices, choices)])
    recipients = recipients_of(recipe.notify, layers, secrets)
    resolver = Resolver(name, definitions, secrets, request.use_site_cluster)
    variants = list(_resolve_cells(request, overrides, matrix.cells(axes, exclusions), resolver))
    if not variants and not request.ab:
        raise InputError("matrix.exclude leaves no variant to run. Exclude less.")
    refuse_secrets_in_names(variants, recipe, secrets)
    warnings = _check_edits(request, overrides, axes, variants)
    if request.ab:
        variants = baselines.changed_pairs(variants)
    check_compared_metric(variants, [*request.layers, *choices, *overrides])
    compared_axis = baselines.compared_axis(request, recipe, axes)
    variants = baselines.with_baselines(variants, compared_axis)

    changes = [*choices, *overrides]
    warnings += no_effect.identical_variants(variants)
    warnings += baselines.warn_of_missing_baselines(variants, compared_axis)
    warnings += no_effect.overridden_by_narrower_key(request.layers, changes, variants)
    warnings += no_effect.overridden_by_an_axis(request.layers)
    warnings += no_effect.merged_meshes(request.layers, [choice.layer for choice in axes.get("mesh", ())])
    warnings += no_effect.overridden_by_mesh_rules(changes, variants)
    if resolver.overrode_steps:
        warnings += no_effect.overridden_steps([*changes, *layers])
    warnings += no_effect.absent_roles([*layers, *choices], variants)
    warnings += warn_of_two_compilers(variants)
    warnings += warn_of_missing_prices(recipe.prices, variants)
    _check_one_cluster(variants)
    if request.exact_workload_name and len(variants) == 1 and variants[0].settings.workload_name:
        variants = [variants[0].model_copy(update={"axes": {}})]
    files = frozenset(layer.file for layer in request.layers if layer.file)
    prices = prices_of_used_chips(recipe.prices, variants)
    return Plan(name, recipe, variants, repeats, secrets, warnings, files, recipients, prices)


def _left_out(all_choices: Sequence[Layer], chosen: Sequence[Layer]) -> list[Layer]:
    chosen_ids = set(map(id, chosen))
    return [layer for layer in all_choices if id(layer) not in chosen_ids]


def _without_empty_sections(layer: Layer) -> Layer:
    """Drop a trainer's section that has nothing after its key, as the recipe's own maps are dropped."""
    empty = [key for key, value in layer.data.items() if value is None and is_section(key)]
    if not empty:
        return layer
    return layer.with_data({key: value for key, value in layer.data.items() if key not in empty})


def _narrow(axes: Axes, overrides: Sequence[Layer]) -> tuple[Axes, list[Layer]]:
    """Let each override choose among the values of the axes. Return what is left of both."""
    remainders = []
    for position, override in enumerate(overrides):
        narrowed, remainder = matrix.narrowed(axes, override)
        given_anew_later = matrix.read_axes(overrides[position + 1 :], [])
        for axis in given_anew_later.keys() & axes.keys():
            narrowed[axis] = axes[axis]
        axes = narrowed
        remainders.append(remainder)
    return axes, remainders


def _check_layers(
    layers: Sequence[Layer],
    choices: Sequence[Layer],
    edits: Sequence[Edit],
    definitions: Definitions,
    matrix_problems: Sequence[str],
) -> None:
    problems: list[str] = []
    for layer in layers:
        problems += _problems_of_layer(layer, Site if layer.is_site else Recipe, definitions)
    for layer in choices:
        problems += _problems_of_layer(layer, VariantKeys, definitions)
    problems += matrix_problems
    problems += definitions.problems
    problems += find_malformed_edits(edits, definitions.bundles)
    if problems:
        raise InputError(*problems)


def _problems_of_layer(layer: Layer, keys: type[VariantKeys], definitions: Definitions) -> Iterator[str]:
    yield from problems_in(layer, model_for(layer.data, keys))
    yield from find_malformed_edits(edits_in(layer), definitions.bundles)
    model_name = layer.data.get("model")
    # If a definition was refused, it may be the one that is named here.
    if isinstance(model_name, str) and not definitions.problems:
        try:
            definitions.model(model_name)
        except CatalogueError as error:
            yield layer.problem(("model",), str(error))


def _resolve_cells(
    request: Request, overrides: Sequence[Layer], cells: Iterator[matrix.Cell], resolver: Resolver
) -> Iterator[Variant]:
    for cell in cells:
        axes = {axis: choice.value for axis, choice in cell.items()}
        layers = [*request.layers, *(choice.layer for choice in cell.values()), *overrides]
        if request.ab:
            yield resolver.variant({**axes, baselines.AB_AXIS: baselines.UNEDITED}, layers, ())
            axes[baselines.AB_AXIS] = baselines.EDITED
        yield resolver.variant(axes, layers, request.edits)


def _check_edits(request: Request, overrides: Sequence[Layer], axes: Axes, variants: Sequence[Variant]) -> list[str]:
    """Refuse edits that take effect in no variant, and return the warnings about flags."""
    if request.ab and not request.edits:
        raise InputError("--ab compares edited flags with unedited ones. Add an edit, such as --remove-xla-flag NAME.")
    recipe_layers = [layer for layer in (*request.layers, *matrix.layers_of(axes)) if not layer.is_site]
    idle_in_recipe = explain_idle_edits(_edits_of(recipe_layers), variants)
    problems = explain_idle_edits([*_edits_of(overrides), *request.edits], variants)
    if not _is_matrix_reshaped(request, axes):
        problems = idle_in_recipe + problems
    if problems:
        raise InputError(*problems)
    warnings = dict.fromkeys(idle_in_recipe)
    for variant in variants:
        warnings.update(dict.fromkeys(variant.flags.warnings))
    return [*warnings, *warn_of_flags_that_stay(variants)]


def _edits_of(layers: Sequence[Layer]) -> list[Edit]:
    edits = []
    for layer in layers:
        edits += edits_in(layer)
    return edits


def _is_matrix_reshaped(request: Request, axes: Axes) -> bool:
    """--set, or a recipe that gives its base's axis anew, may leave out the variants that an edit was written for."""
    defined_axes: list[str] = []
    for layer in request.layers:
        defined_axes += layer.map_at("matrix")
    if len(set(defined_axes)) < len(defined_axes):
        return True
    return any(override.data.keys() & {*_KEYS_THAT_CHOOSE_VARIANTS, *axes} for override in request.overrides)


def _check_one_cluster(variants: Sequence[Variant]) -> None:
    places = set()
    for variant in variants:
        cluster = variant.settings.cluster
        gke_cluster = (cluster.name, cluster.project, cluster.zone)
        places.add((cluster.context, cluster.kubeconfig, gke_cluster, cluster.namespace))
    if len(places) > 1:
        raise InputError("A run uses one cluster and one namespace. Make a run for each, and use `slicebench compare`.")


def _repeats(recipe: Recipe, is_ab: bool) -> int:
    if recipe.repeats == "auto":
        return recipe.max_repeats
    if recipe.repeats:
        return recipe.repeats
    return ENOUGH_REPEATS if is_ab else 1
