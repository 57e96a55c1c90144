"""The layouts worth measuring for a variant, and a recipe that measures them."""

from collections.abc import Sequence
from typing import Any

from benchmarks.cost_model import Estimate, EstimateError, Training, search
from benchmarks.cost_model.remat import LADDER, REMATS
from benchmarks.cost_model.training import AXES
from benchmarks.estimates.variants import training_of
from benchmarks.planning.plan import Request
from benchmarks.spec.keys.estimates import Split
from benchmarks.spec.layers import merged
from benchmarks.spec.recipe import Recipe
from benchmarks.spec.variant import Variant
from benchmarks.trainers.maxtext.from_layout import maxtext_layout_params, maxtext_model_params
from benchmarks.trainers.registry import is_only_on_paper

AXIS = "layout"
_REPEATS = 3
_MAXTEXT_REMATS = [remat for remat in LADDER if remat.name != "selective"]


def best_layouts(variant: Variant, top: int) -> list[Estimate]:
    """Only what the trainer can run. The model, the chips and the global batch stay as they are."""
    training, paper = training_of(variant), variant.settings.estimate
    if measured_by(variant) == "builtin":
        if training.chip.devices_per_chip > 1:
            raise EstimateError("the builtin trainer's layouts are searched only on chips with one device each")
        remats = [REMATS["none"], REMATS["full"]]
        return search(training, top=top, axes=("tensor", "fsdp", "data"), remats=remats, accumulate=False)
    stated = paper and paper.remat
    if stated and training.remat.name not in REMATS.keys() - {"selective"}:
        raise EstimateError(f"MaxText has no remat policy {stated}; name one of its own, or leave it to the search")
    remats = [training.remat] if stated else _MAXTEXT_REMATS
    remats = [*remats, training.remat] if not is_only_on_paper(variant) and training.remat not in remats else remats
    # With two devices a chip, two layouts can come to the same params.
    best = search(training, top=2 * top, remats=remats, zero_stages=(0, 1), ends_as_layers=False)
    cases = [_case(measured_by(variant), it.training) for it in best]
    return [it for rank, it in enumerate(best) if cases[rank] not in cases[:rank]][:top]


def layout_name(training: Training) -> str:
    degrees = (f"{axis}{degree}" for axis in AXES if (degree := getattr(training.layout, axis)) > 1)
    return "-".join(degrees) or "one-chip"


def layouts_recipe(source: str | None, request: Request, variant: Variant, best: Sequence[Estimate]) -> dict[str, Any]:
    """`source` is the recipe that `request` was made from. The first layout is the baseline."""
    settings, trainer = variant.settings, measured_by(variant)
    cases = {layout_name(it.training): _case(trainer, it.training) for it in best}
    recipe: dict[str, Any] = {"description": "The layouts that are fastest on paper, best first."}
    if trainer is None and settings.estimate:
        recipe |= {"accelerator": settings.accelerator, "slices": settings.slices}
        recipe["estimate"] = settings.estimate.model_dump(mode="json", exclude_none=True, exclude={"layout"})
        return {**recipe, "matrix": {AXIS: cases}}
    if source is None or is_only_on_paper(variant):
        recipe |= {"trainer": "maxtext", "accelerator": settings.accelerator, "slices": settings.slices}
        recipe["params"] = {**maxtext_model_params(best[0].training), "dataset_type": "synthetic"}
        recipe["params"]["enable_checkpointing"] = False
        return {**recipe, "repeats": _REPEATS, "matrix": {AXIS: cases}}
    if settings.mesh_rules or any(axis.partition(".")[0] == "mesh" for axis in variant.axes):
        raise EstimateError(
            "mesh_rules or a mesh in the matrix would override the layouts; search a recipe without them"
        )
    whole = merged(layer.data for layer in (*request.layers, *request.overrides))
    overrides = merged(layer.data for layer in request.overrides)
    matrix: dict[str, Any] = {"exclude": []} if "exclude" in whole.get("matrix", {}) else {}
    for axis, value in variant.axes.items():
        values = whole["matrix"][axis]
        matrix[axis] = {value: values[value]} if isinstance(values, dict) and str(value) in values else [value]
    axis = AXIS if AXIS not in matrix else f"searched_{AXIS}"
    recipe |= {"extends": source, "repeats": whole.get("repeats", _REPEATS)}
    recipe |= {key: value for key, value in overrides.items() if key in Recipe.model_fields.keys() - variant.axes}
    recipe |= {"mesh": None} if settings.mesh else {}
    return {**recipe, "matrix": {**matrix, axis: cases}, "compare": axis}


def measured_by(variant: Variant) -> str | None:
    """The trainer that can be told a layout. None for AXLearn, a command, and Trainium, where MaxText does not run."""
    if not is_only_on_paper(variant):
        return variant.settings.trainer if variant.settings.trainer in ("builtin", "maxtext") else None
    return None if variant.accelerator.platform == "neuron" else "maxtext"


def _case(trainer: str | None, training: Training) -> dict[str, Any]:
    layout = training.layout
    if trainer is None:
        split = {key: getattr(layout, key) for key in Split.model_fields}
        return {"estimate": {"layout": split, "remat": training.remat.name}}
    if trainer == "maxtext":
        return {"params": {**maxtext_layout_params(training), "remat_policy": training.remat.name}}
    mesh: dict[str, Any] = {"data": layout.data, "fsdp": layout.fsdp, "model": layout.tensor}
    if layout.slices > 1:
        within = {"data": layout.data // layout.data_slices, "fsdp": layout.fsdp // layout.fsdp_slices}
        mesh = {"ici": mesh | within, "dcn": {"data": layout.data_slices, "fsdp": layout.fsdp_slices}}
    return {"mesh": mesh, "params": {"remat": training.remat.name == "full"}}
