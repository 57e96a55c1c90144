"""Describe MaxText's mesh and batch as the cost model's layout.

parallelism.py and batch.py decide what MaxText accepts. This refuses more only where the cost model has no figure.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from benchmarks.cost_model.errors import EstimateError
from benchmarks.cost_model.training import AXES, Layout, degrees_per_chip
from benchmarks.trainers.maxtext.batch import batch_problem, trained_sequences
from benchmarks.trainers.maxtext.parallelism import (
    MAXTEXT_AXES,
    OWN_MESH_PARAMS,
    axis_names,
    plan_from_axis_params,
)
from benchmarks.trainers.maxtext.typed_params import TypedParams
from benchmarks.trainers.mesh_shapes import MeshError, MeshPlan
from runner.hardware.chips import Chip

MESH_AXES = {
    "tensor": ("tensor", "tensor_transpose", "tensor_sequence"),
    "context": ("context", "sequence", "context_usp_ulysses"),
    "expert": ("expert",),
    "fsdp": ("fsdp", "fsdp_transpose"),
    "data": ("data",),
    "pipeline": ("pipeline",),
}
"""For each axis of the cost model, these axes of MaxText's releases count towards it."""


class MeshAndBatch(NamedTuple):
    layout: Layout
    global_batch: int
    notes: list[str]


def read_mesh_and_batch(given: TypedParams, layers: int, chip: Chip, chips_per_slice: int, slices: int) -> MeshAndBatch:
    """Return the layout and the batch that the params ask for. Raises EstimateError with a run's own reason."""
    devices_per_slice = chips_per_slice * chip.devices_per_chip
    plan = _checked_mesh(given, chip, devices_per_slice, slices)
    assert plan.ici and plan.dcn
    axes = axis_names(given.values)
    _refuse_other_axes(axes, plan.shape)
    ici = _degrees(axes, plan.ici)
    dcn = _degrees(axes, plan.dcn)
    for axis in ("tensor", "context", "expert"):
        if chip.platform == "tpu" and dcn[axis] > 1:
            raise EstimateError(f"{axis} parallelism between slices is not modelled; use it within a slice (ici_)")

    stages = ici["pipeline"] * dcn["pipeline"]
    microbatches = _pipeline_microbatches(given, stages)
    virtual_stages = _pipeline_repeats(given, layers, stages)
    devices = devices_per_slice * slices
    batch = trained_sequences(given.values, devices)
    replicas = math.prod(ici[axis] * dcn[axis] for axis in ("data", "fsdp", "expert"))
    if batch < 1 or batch % (replicas * microbatches):
        raise EstimateError(
            f"a batch of {batch} that {replicas} replicas with {microbatches} microbatch(es) cannot share evenly is "
            f"not modelled; make per_device_batch_size a multiple of {replicas * microbatches / devices:g}"
        )

    ici = degrees_per_chip(ici, chip)
    layout = Layout(
        tensor=ici["tensor"] * dcn["tensor"],
        context=ici["context"] * dcn["context"],
        expert=ici["expert"] * dcn["expert"],
        fsdp=ici["fsdp"] * dcn["fsdp"],
        data=ici["data"] * dcn["data"],
        pipeline=ici["pipeline"] * dcn["pipeline"],
        zero_stage=int(given.flag("shard_optimizer_over_data")),
        slices=slices,
        fsdp_slices=dcn["fsdp"],
        pipeline_slices=dcn["pipeline"],
    )
    if math.prod(plan.dcn) < slices:
        # With num_slices=1, MaxText lays its ici axes over all slices. Their traffic still crosses the slices.
        layout = layout.spanning(slices)
    layout = replace(
        layout,
        microbatch=batch // (layout.replicas * microbatches),
        virtual_stages=virtual_stages if layout.pipeline > 1 else 1,
    )
    global_batch = batch * given.count("gradient_accumulation_steps", 1)
    return MeshAndBatch(layout, global_batch, _notes(given, chip, axes, plan.shape))


def _checked_mesh(given: TypedParams, chip: Chip, devices_per_slice: int, slices: int) -> MeshPlan:
    try:
        plan = plan_from_axis_params(given.values, chip.platform, devices_per_slice, slices)
    except MeshError as error:
        raise _as_estimate_error(f"the mesh does not fit. {error}") from None
    problem = batch_problem(given.values, chip.platform, lambda: plan)
    if problem:
        raise _as_estimate_error(problem)
    return plan


def _as_estimate_error(sentences: str) -> EstimateError:
    return EstimateError(sentences.removesuffix("."))  # Whoever shows an EstimateError adds the full stop.


def _cost_model_axis(name: str) -> str | None:
    for axis, names in MESH_AXES.items():
        if name in names:
            return axis
    return None


def _refuse_other_axes(axes: Sequence[str], sizes: Sequence[int]) -> None:
    for name, size in zip(axes, sizes, strict=True):
        if size > 1 and _cost_model_axis(name) is None:
            raise EstimateError(f"{name} parallelism is not modelled; set its ici_ and dcn_ params to 1")


def _degrees(axes: Sequence[str], sizes: Sequence[int]) -> dict[str, int]:
    degrees = dict.fromkeys(AXES, 1)
    for name, size in zip(axes, sizes, strict=True):
        axis = _cost_model_axis(name)
        if axis:
            degrees[axis] *= size
    return degrees


def _pipeline_microbatches(given: TypedParams, stages: int) -> int:
    if stages == 1:
        return 1
    stated = given.count("num_pipeline_microbatches", -1, also=(-1,))
    if stated != -1:
        return stated
    return 2 * stages if given.flag("pipeline_delay_activation_forwarding") else stages


def _pipeline_repeats(given: TypedParams, layers: int, stages: int) -> int:
    if stages == 1:
        return 1
    per_stage = given.count("num_layers_per_pipeline_stage", 1)
    stated = given.count("num_pipeline_repeats", -1, also=(-1,))
    repeats, remainder = divmod(layers, stages * per_stage)
    if remainder or stated not in (-1, repeats):
        raise EstimateError(
            f"{layers} layers cannot be split into {stages} pipeline stages of {per_stage}; "
            "make stages x num_layers_per_pipeline_stage x num_pipeline_repeats equal the layers"
        )
    return repeats


def _notes(given: TypedParams, chip: Chip, axes: Sequence[str], sizes: Sequence[int]) -> list[str]:
    notes = []
    for name, size in zip(axes, sizes, strict=True):
        if size > 1 and name not in MAXTEXT_AXES:
            counted_as = _cost_model_axis(name)
            notes.append(f"MaxText 0.2.5 has no axis {name}: it is counted as {counted_as} parallelism")
    for key in OWN_MESH_PARAMS:
        if given.values.get(key):
            notes.append(f"not modelled: {key}; the mesh is taken from the size of each axis in the other params")
    if chip.devices_per_chip > 1:
        notes.append(f"the {chip.devices_per_chip} devices of a chip are counted as one, with their memory pooled")
    return notes
