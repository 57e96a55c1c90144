"""Describe a variant to the cost model."""

from dataclasses import replace
from typing import Any

from benchmarks.cost_model import (
    Architecture,
    Estimate,
    EstimateError,
    Numerics,
    Sketch,
    Training,
    complete,
    estimate,
    find_architecture,
)
from benchmarks.cost_model.notes import Choice
from benchmarks.errors import InputError
from benchmarks.estimates.remat_names import find_remat
from benchmarks.spec.keys.estimates import OnPaper, Shape
from benchmarks.spec.variant import Variant
from benchmarks.trainers.registry import is_only_on_paper, trainer_of
from runner.hardware.chips import Chip

_FOR_ANY_TRAINING = {"tokens", "price", "efficiencies"}
_WHOLE_SHAPE = ("layers", "hidden", "heads", "ffn", "vocab")


def training_of(variant: Variant) -> Training:
    """Return the training that the variant describes. Raises EstimateError if it cannot be estimated."""
    settings = variant.settings
    chip = variant.accelerator.chip
    paper = settings.estimate or OnPaper()
    if chip is None:
        raise EstimateError(
            f"there are no peak rates for {settings.accelerator}; name a TPU, a GPU or Trainium, as with "
            "--set accelerator=v6e-8"
        )
    architecture = _architecture(paper.architecture) if paper.architecture else None
    described = paper.model_dump(exclude_none=True, exclude={"architecture", *_FOR_ANY_TRAINING})
    if not described:
        training = trainer_of(variant).training(variant, architecture)
        if training:
            return training
    if architecture:
        return _on_paper(variant, chip, paper, architecture)
    if described:
        raise EstimateError(
            f"estimate.{min(described)} needs estimate.architecture; give that, or set the trainer's own params instead"
        )
    raise EstimateError(f"what `trainer: {settings.trainer}` trains is not known; describe it in estimate.architecture")


def estimate_if_any(variant: Variant) -> Estimate | None:
    """Return the variant's estimate, or None if it cannot be estimated."""
    try:
        return estimate(training_of(variant))
    except (EstimateError, InputError):
        return None


def mesh_warning(variant: Variant) -> str | None:
    """Return the warning that a run gives about the variant's mesh, if there is one."""
    if is_only_on_paper(variant):
        return None
    try:
        mesh = trainer_of(variant).mesh(variant)
    except InputError:
        return None  # Where the estimate depends on the mesh, `training_of` raises this.
    return mesh.warning if mesh else None


def _architecture(given: str | Shape) -> Architecture:
    if isinstance(given, str):
        return find_architecture(given)
    shape: dict[str, Any] = given.model_dump(exclude_none=True, exclude={"like"})
    if given.like:
        return replace(find_architecture(given.like), **shape)
    missing = [key for key in _WHOLE_SHAPE if key not in shape]
    if missing:
        raise EstimateError(f"estimate.architecture lacks {', '.join(missing)}; give them, or a name in `like`")
    shape.setdefault("kv_heads", shape["heads"])
    shape.setdefault("head_dim", max(1, shape["hidden"] // shape["heads"]))
    return Architecture(**shape)


def _on_paper(variant: Variant, chip: Chip, paper: OnPaper, architecture: Architecture) -> Training:
    defaults = {"global_batch": variant.chips, "seq_len": 2048, "precision": "bf16", "flash_attention": True}
    values: dict[str, Any] = paper.model_dump(include=set(defaults), exclude_none=True)
    choices = []
    for key, default in defaults.items():
        if key not in values:
            values[key] = default
            choices.append(Choice(key, str(default).lower()))
    sketch = Sketch(
        architecture,
        chip,
        variant.chips,
        global_batch=values["global_batch"],
        seq_len=values["seq_len"],
        slices=variant.settings.slices,
        layout=paper.layout.model_dump(exclude_none=True) if paper.layout else {},
        remat=find_remat(paper.remat) if paper.remat else None,
        numerics=Numerics(values["precision"]),
        flash_attention=values["flash_attention"],
        offload_optimizer=bool(paper.offload_optimizer),
        offload_weights=bool(paper.offload_weights),
    )
    training = complete(sketch)
    return replace(training, notes=(*choices, *training.notes))
