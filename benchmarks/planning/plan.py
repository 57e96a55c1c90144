"""A request (a recipe and the command line's changes) becomes a plan (variants, and how to compare them)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchmarks.catalogue import CatalogueError, Model, built_in_models, find_model, with_own_models
from benchmarks.errors import InputError
from benchmarks.planning import matrix, no_effect
from benchmarks.planning.edits import edits_in, idle, malformed
from benchmarks.planning.matrix import Axes, label
from benchmarks.planning.resolution import Resolver
from benchmarks.spec.layers import Layer, merged
from benchmarks.spec.recipe import Recipe, Site, VariantKeys
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.validation import problems_in, validated
from benchmarks.spec.variant import Variant, all_bundles
from xla_flags import BUNDLES, Bundle, Edit, FlagError
from xla_flags.bundles import fold
from xla_flags.spelling import did_you_mean

AB_AXIS = "flags"
ENOUGH_REPEATS = 5
"""With 1% of noise between trials, this finds a 3% effect nine times in ten."""


@dataclass(frozen=True)
class Request:
    layers: Sequence[Layer]
    """The site's, then the recipe's."""
    overrides: Sequence[Layer] = ()
    """The command line's."""
    edits: Sequence[Edit] = ()
    ab: bool = False
    use_site_cluster: bool = False


@dataclass(frozen=True)
class Plan:
    name: str
    recipe: Recipe
    """For the keys that hold for the whole run. What to run is in `variants`."""
    variants: Sequence[Variant]
    repeats: int
    """With `repeats: auto`, the most."""
    models: Mapping[str, Model] = field(repr=False)
    secrets: Secrets = field(repr=False)
    warnings: Sequence[str] = ()

    @property
    def sequential(self) -> bool:
        return self.recipe.repeats == "auto"


def make_plan(request: Request) -> Plan:
    """Raises InputError with every problem that it can find."""
    problems: list[str] = []
    axes = matrix.read_axes([*request.layers, *request.overrides], problems)
    exclusions = matrix.read_exclusions([*request.layers, *request.overrides], axes, problems)
    overrides = []
    for position, override in enumerate(request.overrides):
        narrowed, rest = matrix.narrowed(axes, override)
        later = matrix.read_axes(request.overrides[position + 1 :], [])  # a later --set matrix.AXIS wins
        axes = {axis: axes[axis] if axis in later else narrowed[axis] for axis in axes}
        overrides.append(rest)
    layers = [*request.layers, *overrides]
    choices = [choice.layer for choices in axes.values() for choice in choices]
    models = _check(layers, choices, request.edits, problems)

    data = merged(layer.data for layer in layers)
    recipe = validated({key: value for key, value in data.items() if key in Recipe.model_fields}, Recipe)
    name, secrets = recipe.name or "recipe", Secrets()
    resolver = Resolver(name, models, secrets, request.use_site_cluster)
    variants = list(_variants(request, overrides, matrix.cells(axes, exclusions), resolver))
    if not variants and not request.ab:
        raise InputError("matrix.exclude leaves no variant to run. Exclude less.")
    warnings = _check_edits(request, overrides, axes, variants)
    if request.ab:
        variants = _changed_pairs(variants)
    comparison = _comparison(request, recipe, axes)
    variants = _with_baselines(variants, *comparison)
    warnings += (
        *no_effect.twins(variants),
        *no_effect.without_baseline(variants, *comparison),
        *no_effect.overruled(request.layers, [*choices, *overrides], variants),
        *no_effect.under_an_axis(request.layers),
        *no_effect.inherited_axes(request.layers, [choice.layer for choice in axes.get("mesh", ())]),
        *no_effect.outranked([*choices, *overrides], layers, variants),
        *no_effect.absent_roles([*layers, *choices], variants),
    )
    _check_one_cluster(variants)
    repeats = (
        recipe.max_repeats if recipe.repeats == "auto" else recipe.repeats or (ENOUGH_REPEATS if request.ab else 1)
    )
    return Plan(name, recipe, variants, repeats, models, secrets, warnings)


def own_definitions(layers: Sequence[Layer], problems: list[str]) -> tuple[Mapping[str, Bundle], Mapping[str, Model]]:
    """The built-in bundles and models, and the layers' own. A layer may repeat a definition, as a tuned recipe does."""
    bundles, places = dict(BUNDLES), dict.fromkeys(BUNDLES, "the built-in bundles")
    for layer in layers:
        try:
            own = Recipe.model_validate({"bundles": layer.data.get("bundles", {})}).bundles
        except ValueError:
            continue  # reported with the layer's other problems
        for name, bundle in own.items():
            path = ("bundles", name)
            if fold(name) in places and bundles.get(fold(name)) != bundle.named(fold(name)):
                problems.append(layer.problem(path, f"duplicate name, also in {places[fold(name)]}. Rename one."))
            places[fold(name)] = layer.where(path)
            try:
                bundle.named(name).parsed()
            except FlagError as error:
                problems.append(layer.problem(path, str(error)))
        bundles |= {fold(name): all_bundles(own)[fold(name)] for name in own}
    models, earlier = built_in_models(), dict[str, Any]()
    for layer in layers:
        if isinstance(tables := layer.data.get("models"), dict):
            tables = {name: table for name, table in tables.items() if (name, table) not in earlier.items()}
            earlier |= tables
        try:
            if tables:
                models = with_own_models(tables, layer.where(("models",)), models, bundles)
        except (CatalogueError, FlagError) as error:
            problems.append(str(error))
    return bundles, models


def _check(
    layers: Sequence[Layer], choices: Sequence[Layer], edits: Sequence[Edit], problems: list[str]
) -> Mapping[str, Model]:
    found: list[str] = []
    in_definitions: list[str] = []
    bundles, models = own_definitions(layers, in_definitions)
    for layer, model in (
        *((it, Site if it.is_site else Recipe) for it in layers),
        *((it, VariantKeys) for it in choices),
    ):
        found += problems_in(layer, model)
        found += malformed(edits_in(layer), bundles)
        try:
            if isinstance(layer.data.get("model"), str) and not in_definitions:  # it may be one that was refused
                find_model(layer.data["model"], models)
        except CatalogueError as error:
            found.append(layer.problem(("model",), str(error)))
    if found := [*found, *problems, *in_definitions, *malformed(edits, bundles)]:
        raise InputError(*found)
    return models


def _variants(
    request: Request, overrides: Sequence[Layer], cells: Iterator[matrix.Cell], resolver: Resolver
) -> Iterator[Variant]:
    for cell in cells:
        axes = {axis: choice.value for axis, choice in cell.items()}
        layers = [*request.layers, *(choice.layer for choice in cell.values()), *overrides]
        if request.ab:
            yield resolver.variant({**axes, AB_AXIS: "unedited"}, layers, ())
            axes[AB_AXIS] = "edited"
        yield resolver.variant(axes, layers, request.edits)


def _check_edits(request: Request, overrides: Sequence[Layer], axes: Axes, variants: Sequence[Variant]) -> list[str]:
    if request.ab and not request.edits:
        raise InputError("--ab compares edited flags with unedited ones. Add an edit, such as --remove-xla-flag NAME.")
    layers = [*request.layers, *(choice.layer for choices in axes.values() for choice in choices)]
    in_recipe = list(idle((edit for layer in layers if not layer.is_site for edit in edits_in(layer)), variants))
    on_command_line = list(idle([*(edit for layer in overrides for edit in edits_in(layer)), *request.edits], variants))
    # --set, or a recipe that gives its base's axis anew, may leave out the variants that an edit was written for.
    defined = [axis for layer in request.layers for axis in layer.data.get("matrix", {})]
    reshaped = len(set(defined)) < len(defined) or any(
        it.data.keys() & {"framework", "accelerator", "model", "trainer", "matrix", *axes} for it in request.overrides
    )
    if problems := [*(() if reshaped else in_recipe), *on_command_line]:
        raise InputError(*problems)
    return list(dict.fromkeys([*in_recipe, *(it for variant in variants for it in variant.flags.warnings)]))


def _changed_pairs(variants: Sequence[Variant]) -> list[Variant]:
    pairs = zip(variants[::2], variants[1::2], strict=True)
    changed = [variant for a, b in pairs if a.flags.effect() != b.flags.effect() for variant in (a, b)]
    if not changed:
        raise InputError("The edits change no variant's flags, so --ab has nothing to compare. See `flags explain`.")
    return changed


def _comparison(request: Request, recipe: Recipe, axes: Axes) -> tuple[str | None, Any]:
    """The axis that verdicts go along, and the value that they go against."""
    if request.ab:
        if AB_AXIS in axes:
            raise InputError(f"--ab adds the axis `{AB_AXIS}`, which the matrix has already. Rename the matrix's.")
        return AB_AXIS, "unedited"
    if recipe.compare and recipe.compare not in axes:
        layer = next(it for it in reversed([*request.layers, *request.overrides]) if "compare" in it.data)
        hint = did_you_mean(recipe.compare, axes) or f" The axes are: {', '.join(axes) or 'none'}."
        raise InputError(layer.problem(("compare",), f"{recipe.compare} is not an axis of the matrix.{hint}"))
    axis = recipe.compare or next((axis for axis in axes if len(axes[axis]) > 1), None)
    return axis, axes[axis][0].value if axis else None


def _with_baselines(variants: Sequence[Variant], axis: str | None, first: Any) -> list[Variant]:
    if len({variant.name for variant in variants}) < len(variants):
        raise InputError("Two variants have one name. Give each axis distinct values, or name them: {first: ...}.")
    if axis is None:
        return list(variants)

    def others(variant: Variant) -> tuple[str, ...]:
        return tuple(label(value) for name, value in variant.axes.items() if name != axis)

    baselines = {others(it): it.name for it in variants if label(it.axes[axis]) == label(first)}
    return [
        it if baselines.get(others(it)) == it.name else it.model_copy(update={"baseline": baselines.get(others(it))})
        for it in variants
    ]


def _check_one_cluster(variants: Sequence[Variant]) -> None:
    clusters = [variant.settings.cluster for variant in variants]
    if len({(it.context, it.kubeconfig, it.name, it.project, it.zone, it.namespace) for it in clusters}) > 1:
        raise InputError("A run uses one cluster and one namespace. Make a run for each, and use `slicebench compare`.")
