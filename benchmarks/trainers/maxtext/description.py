"""Describe a training for exports, from MaxText's params."""

from typing import Any

from benchmarks.spec.variant import Variant
from benchmarks.trainers.base import Description


def describe_params(variant: Variant) -> Description:
    params = variant.settings.params
    per_device = params.get("per_device_batch_size")
    length = params.get("max_target_length")
    return Description(
        architecture=_text(params.get("model_name")),
        global_batch=round(per_device * variant.devices) if isinstance(per_device, int | float) else None,
        sequence_length=round(length) if isinstance(length, int | float) else None,
        precision=_text(params.get("quantization") or params.get("dtype")),
        optimizer=_text(params.get("opt_type")),
        dataset=_text(params.get("dataset_type")),
    )


def _text(value: Any) -> str | None:
    return None if value is None else str(value)
