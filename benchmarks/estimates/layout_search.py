"""Find the layouts that are worth measuring for a variant, and make a recipe that measures them."""

from collections.abc import Sequence
from typing import Any

from benchmarks.cost_model import Estimate, EstimateError, Training
from benchmarks.cost_model.training import AXES
from benchmarks.estimates.variants import training_of
from benchmarks.planning.request import Request
from benchmarks.spec.keys.estimates import Split
from benchmarks.spec.layers import merged
from benchmarks.spec.variant import Variant
from benchmarks.trainers.base import Trainer
from benchmarks.trainers.registry import TRAINER_OF_MODELS, find_trainer, is_only_on_paper, trainer_of
from benchmarks.trainers.sections import is_recipe_key

AXIS = "layout"
_REPEATS = 3
_DESCRIPTION = "The layouts that are fastest on paper, best first."


def measured_by(variant: Variant) -> Trainer | None:
    """Return the trainer that can take a layout from a recipe, or None if the user must pass the layout on."""
    trainer = find_trainer(TRAINER_OF_MODELS) if is_only_on_paper(variant) else trainer_of(variant)
    if trainer.takes_layouts and trainer.runs_on(variant.accelerator.platform):
        return trainer
    return None


def best_layouts(variant: Variant, top: int) -> list[Estimate]:
    """Return the fastest layouts that the trainer can run. The model, the chips and the global batch stay the same."""
    trainer = measured_by(variant)
    searching_trainer = trainer or find_trainer(TRAINER_OF_MODELS)
    # With two devices on a chip, two layouts can come to the same keys, so twice as many are asked for.
    candidates = searching_trainer.best_layouts(variant, training_of(variant), 2 * top)
    distinct = []
    seen_keys = []
    for candidate in candidates:
        keys = _layout_keys(trainer, candidate.training)
        if keys not in seen_keys:
            seen_keys.append(keys)
            distinct.append(candidate)
    return distinct[:top]


def layout_name(training: Training) -> str:
    """Return a name such as tensor4-fsdp16."""
    degrees = {axis: getattr(training.layout, axis) for axis in AXES}
    return "-".join(f"{axis}{degree}" for axis, degree in degrees.items() if degree > 1) or "one-chip"


def layouts_recipe(base: str | None, request: Request, variant: Variant, best: Sequence[Estimate]) -> dict[str, Any]:
    """Return a recipe that compares the layouts with the first. `base` is the recipe that `request` was made from."""
    settings = variant.settings
    trainer = measured_by(variant)
    cases = {layout_name(estimate.training): _layout_keys(trainer, estimate.training) for estimate in best}
    hardware = {"accelerator": settings.accelerator, "slices": settings.slices}
    if trainer is None and settings.estimate:
        paper = settings.estimate.model_dump(mode="json", exclude_none=True, exclude={"layout"})
        return {"description": _DESCRIPTION, **hardware, "estimate": paper, "matrix": {AXIS: cases}}
    if base is None or is_only_on_paper(variant):
        trainer = trainer or find_trainer(TRAINER_OF_MODELS)
        model_keys = trainer.model_keys(best[0].training)
        recipe = {"description": _DESCRIPTION, "trainer": trainer.name, **hardware, **model_keys}
        return {**recipe, "repeats": _REPEATS, "matrix": {AXIS: cases}}
    return _extending_recipe(base, request, variant, cases)


def _extending_recipe(base: str, request: Request, variant: Variant, cases: dict[str, Any]) -> dict[str, Any]:
    if variant.settings.mesh_rules or any(axis.partition(".")[0] == "mesh" for axis in variant.axes):
        raise EstimateError(
            "mesh_rules or a mesh in the matrix would override the layouts; search a recipe without them"
        )
    whole_recipe = merged(layer.data for layer in request.all_layers)
    recipe = {"description": _DESCRIPTION, "extends": base, "repeats": whole_recipe.get("repeats", _REPEATS)}
    for key, value in merged(layer.data for layer in request.overrides).items():
        if is_recipe_key(key) and key not in variant.axes:
            recipe[key] = value
    if variant.settings.mesh:
        recipe["mesh"] = None
    matrix = _matrix_of_one_cell(whole_recipe.get("matrix", {}), variant)
    axis = f"searched_{AXIS}" if AXIS in matrix else AXIS
    return {**recipe, "matrix": {**matrix, axis: cases}, "compare": axis}


def _matrix_of_one_cell(whole_matrix: dict[str, Any], variant: Variant) -> dict[str, Any]:
    matrix: dict[str, Any] = {}
    if "exclude" in whole_matrix:
        matrix["exclude"] = []
    for axis, value in variant.axes.items():
        values = whole_matrix[axis]
        if isinstance(values, dict) and str(value) in values:
            matrix[axis] = {value: values[value]}
        else:
            matrix[axis] = [value]
    return matrix


def _layout_keys(trainer: Trainer | None, training: Training) -> dict[str, Any]:
    if trainer:
        return trainer.layout_keys(training)
    split = {key: getattr(training.layout, key) for key in Split.model_fields}
    return {"estimate": {"layout": split, "remat": training.remat.name}}
