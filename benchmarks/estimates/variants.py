"""A variant as the estimator sees it. A dry run never imports this."""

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
    find_remat,
)
from benchmarks.errors import InputError
from benchmarks.spec.keys.estimates import OnPaper, Shape
from benchmarks.spec.variant import Variant
from benchmarks.trainers.registry import trainer_of
from runner.hardware.chips import Chip

_FOR_ANY_TRAINING = {"tokens", "price", "efficiencies"}
_WHOLE_SHAPE = ("layers", "hidden", "heads", "ffn", "vocab")


def training_of(variant: Variant) -> Training:
    """Raises EstimateError where the variant cannot be estimated."""
    settings, chip = variant.settings, variant.accelerator.chip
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
    try:
        return estimate(training_of(variant))
    except (EstimateError, InputError):
        return None


def _architecture(given: str | Shape) -> Architecture:
    if isinstance(given, str):
        return find_architecture(given)
    shape: dict[str, Any] = given.model_dump(exclude_none=True, exclude={"like"})
    if given.like:
        return replace(find_architecture(given.like), **shape)
    if missing := [key for key in _WHOLE_SHAPE if key not in shape]:
        raise EstimateError(f"estimate.architecture lacks {', '.join(missing)}; give them, or a name in `like`")
    return Architecture(**{"kv_heads": shape["heads"], "head_dim": max(1, shape["hidden"] // shape["heads"]), **shape})


def _on_paper(variant: Variant, chip: Chip, paper: OnPaper, architecture: Architecture) -> Training:
    choices: dict[str, Any] = {
        "global_batch": variant.chips,
        "seq_len": 2048,
        "precision": "bf16",
        "flash_attention": True,
    }
    given = paper.model_dump(include=set(choices), exclude_none=True)
    notes = [f"{key} not given: chose {str(value).lower()}" for key, value in choices.items() if key not in given]
    given = choices | given
    sketch = Sketch(
        architecture,
        chip,
        variant.chips,
        slices=variant.settings.slices,
        remat=find_remat(paper.remat) if paper.remat else None,
        numerics=Numerics(given.pop("precision")),
        offload_optimizer=bool(paper.offload_optimizer),
        offload_weights=bool(paper.offload_weights),
        **given,
        **(paper.layout.model_dump() if paper.layout else {}),
    )
    training = complete(sketch)
    return replace(training, notes=(*notes, *training.notes))
