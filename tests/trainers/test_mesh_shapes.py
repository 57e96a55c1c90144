import re
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.catalogue import built_in_models
from benchmarks.trainers.maxtext.parallelism import MAXTEXT_AXES, plan_maxtext_mesh
from benchmarks.trainers.mesh_shapes import HybridShape, MeshError, plan_mesh, select_mesh
from runner.hardware.accelerators import find_accelerator
from tests.support.manifests import home_of

# The outcomes of AXLearn's create_device_mesh with pull request 1146 (b6f21819), on devices numbered granule by
# granule. Each row starts with the platform, devices, granules and the shape asked for.
# Then: outcome, shape, ici, dcn, axes that cross granules.
TILED = [
    ("tpu", 64, 1, [1, -1, 4], "single_granule", [1, 16, 4], [1, 16, 4], [1, 1, 1], []),
    ("tpu", 128, 2, [2, 16, 4], "hybrid", [2, 16, 4], [1, 16, 4], [2, 1, 1], [0]),
    ("tpu", 128, 2, [8, 16], "hybrid", [8, 16], [4, 16], [2, 1], [0]),
    ("tpu", 256, 4, [1, 1, 1, -1, 1, 4], "hybrid", [1, 1, 1, 64, 1, 4], [1, 1, 1, 16, 1, 4], [1, 1, 1, 4, 1, 1], [3]),
    ("tpu", 256, 4, [1, -1, 1, 64, 1, 1], "hybrid", [1, 4, 1, 64, 1, 1], [1, 1, 1, 64, 1, 1], [1, 4, 1, 1, 1, 1], [1]),
    ("tpu", 256, 4, HybridShape([1, -1, 4], [-1, 1, 1]), "hybrid", [4, 16, 4], [1, 16, 4], [4, 1, 1], [0]),
    ("tpu", 256, 4, HybridShape([1, 1, 64], [2, 2, 1]), "hybrid", [2, 2, 64], [1, 1, 64], [2, 2, 1], [0, 1]),
    ("gpu", 8, 1, [1, 8], "single_granule", [1, 8], [1, 8], [1, 1], []),
    ("gpu", 32, 4, [4, 8], "hybrid", [4, 8], [1, 8], [4, 1], [0]),
    ("neuron", 32, 1, [-1, 8], "single_granule", [4, 8], [4, 8], [1, 1], []),
    ("neuron", 512, 8, [16, 32], "hybrid", [16, 32], [2, 32], [8, 1], [0]),
]
# Then: shape, axes that cross granules.
FALLBACKS = [
    ("gpu", 32, 4, [2, 16], [2, 16], [0, 1]),
    ("gpu", 32, 4, [1, 4, 1, 8, 1, 1], [1, 4, 1, 8, 1, 1], [1]),
    ("gpu", 32, 4, [-1, 8], [4, 8], [0]),
    ("cpu", 8, 4, [2, 4], [2, 4], [0, 1]),
    ("neuron", 512, 8, [1, 1, 1, -1, 1, 4], [1, 1, 1, 128, 1, 4], [3]),
    ("neuron", 512, 8, [1, -1, 1, 128, 1, 4], [1, 1, 1, 128, 1, 4], [3]),
    ("neuron", 1024, 16, [1, -1, 1, 128, 1, 4], [1, 2, 1, 128, 1, 4], [1, 3]),
]
REFUSED = [
    ("tpu", 256, 4, [2, 128], "first_axis_not_divisible"),
    ("tpu", 128, 2, [1, 1], "no_divisible_axis"),
    ("tpu", 128, 2, [2, 32], "ici_product"),
    ("tpu", 64, 1, [-1, -1], "two_inferred_axes"),
    ("tpu", 64, 1, [-1, 5], "cannot_infer"),
    ("gpu", 32, 4, [2, 8], "device_count"),
    ("gpu", 30, 4, [30], "uneven_granules"),
    ("neuron", 64, 1, [1, -1, 1, 128, 1, 4], "cannot_infer"),
    ("neuron", 512, 8, HybridShape([4, 16, 4], [2, 1, 1]), "dcn_product"),
    ("neuron", 512, 8, HybridShape([8, 1, 16], [2, -1, 1]), "ici_product"),
]

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
sizes = st.sampled_from([-1, 1, 1, 2, 3, 4, 8, 16])
shapes = st.integers(1, 4).flatmap(
    lambda axes: (side := st.lists(sizes, min_size=axes, max_size=axes)) | st.builds(HybridShape, side, side)
)


@pytest.mark.parametrize("case", TILED, ids=str)
def test_hybrid_and_single_meshes_are_axlearns(case):
    platform, devices, granules, asked, outcome, *expected = case
    plan = plan_mesh(asked, platform, devices, granules)
    assert (plan.outcome, plan.warning) == (outcome, None)
    assert [list(part) for part in (plan.shape, plan.ici, plan.dcn, plan.axes_crossing_granules)] == expected


@pytest.mark.parametrize("case", FALLBACKS, ids=str)
def test_fallbacks_are_axlearns(case):
    platform, devices, granules, asked, shape, crossing = case
    plan = plan_mesh(asked, platform, devices, granules)
    assert (plan.outcome, plan.ici, plan.dcn) == ("standard_fallback", None, None)
    assert (list(plan.shape), list(plan.axes_crossing_granules)) == (shape, crossing)
    assert "falls back to a standard mesh" in plan.warning


@pytest.mark.parametrize("case", REFUSED, ids=str)
def test_refusals_are_axlearns(case):
    platform, devices, granules, asked, reason = case
    with pytest.raises(MeshError) as caught:
        plan_mesh(asked, platform, devices, granules)
    assert caught.value.reason == reason


def test_an_error_on_tpu_offers_a_plain_shape_and_the_same_shape_as_a_hybrid():
    with pytest.raises(MeshError) as caught:
        plan_mesh([2, 128], "tpu", 256, 4)
    assert str(caught.value) == (
        "The mesh [2, 128] does not fit 4 slices of 64 devices: its first axis above 1 goes across the slices, "
        "and 2 is no multiple of 4. Try [4, 64] or {ici: [1, 64], dcn: [2, 2]}."
    )


@seeded
@given(shapes, st.sampled_from(["tpu", "gpu"]), st.sampled_from([1, 4, 6, 64]), st.integers(1, 6))
def test_a_shape_fits_or_every_suggestion_does(shape, platform, per_granule, granules):
    devices = per_granule * granules
    try:
        fitting = [plan_mesh(shape, platform, devices, granules)]
    except MeshError as error:
        fitting = [plan_mesh(other, platform, devices, granules) for other in error.suggestions]
    assert {prod(plan.shape) for plan in fitting} == {devices}


@seeded
@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.data())
def test_a_fallbacks_crossing_axes_are_those_along_which_the_granule_changes(rest, data):
    shape = [1, 2, *rest]
    devices = prod(shape)
    granules = data.draw(st.sampled_from([count for count in range(2, devices + 1) if devices % count == 0]))
    granule = (np.arange(devices) // (devices // granules)).reshape(shape)
    crossing = tuple(axis for axis in range(len(shape)) if np.ptp(granule, axis=axis).any())
    assert plan_mesh(shape, "gpu", devices, granules).axes_crossing_granules == crossing


@pytest.mark.parametrize("shape", [[], [0, 4], [-2, -2], [2.0, 2], [True, 4], ["4"], HybridShape([4], [1, 1])], ids=str)
def test_malformed_shapes_are_refused(shape):
    with pytest.raises(MeshError) as caught:
        plan_mesh(shape, "cpu", 4)
    assert caught.value.reason == "bad_shape"


def test_the_first_rule_that_matches_in_full_wins():
    rules = [("tpu-v6e-256-(4|8)", "many"), ("tpu-v6e-256", "one"), ("tpu-.*", "any")]
    selectors = ["tpu-v6e-256-4", "tpu-v6e-256", "tpu-v6e-256-2", "my-tpu-v4"]
    assert [select_mesh(rules, selector, "default") for selector in selectors] == ["many", "one", "any", "default"]


def test_a_bad_rule_is_refused_even_after_the_one_that_matches():
    with pytest.raises(MeshError, match=r"'v6e-\(' is no regular expression"):
        select_mesh([("cpu", 1), ("v6e-(", 2)], "cpu", 0)


def parallelism(**sizes):
    return {f"{name}_parallelism": size for name, size in sizes.items()}


def above_one(side):
    return {axis: size for axis, size in zip(MAXTEXT_AXES, side, strict=True) if size > 1}


@pytest.mark.parametrize(
    ("params", "platform", "slices", "ici", "dcn"),
    [
        ({}, "tpu", 2, {"fsdp": 8}, {"data": 2}),
        (parallelism(ici_tensor="4", dcn_fsdp=2), "tpu", 6, {"fsdp": 2, "tensor": 4}, {"data": 3, "fsdp": 2}),
        (parallelism(ici_fsdp=8, dcn_fsdp=4), "gpu", 4, {"fsdp": 8}, {"fsdp": 4}),
        ({"num_slices": 1}, "gpu", 4, {"fsdp": 32}, {}),
        ({}, "cpu", 2, {"fsdp": 16}, {}),
        (parallelism(dcn_fsdp=-1), "tpu", 1, {"fsdp": 8}, {}),
        (parallelism(dcn_diloco=-1), "tpu", 2, {"fsdp": 8}, {"diloco": 2}),
        ({"custom_mesh": "hybrid_ring_64x4"}, "tpu", 1, {"fsdp": 8}, {}),
    ],
)
def test_maxtexts_mesh(params, platform, slices, ici, dcn):
    plan = plan_maxtext_mesh(params, platform, 8, slices)
    assert (above_one(plan.ici), above_one(plan.dcn), plan.warning) == (ici, dcn, None)


@pytest.mark.parametrize(
    ("params", "slices", "reason", "words"),
    [
        (parallelism(ici_fsdp=7), 1, "ici_product", "Try ici_fsdp_parallelism=8."),
        (parallelism(ici_tensor=16), 1, "cannot_infer", "ici_fsdp_parallelism=-1 (by default)"),
        (parallelism(ici_tensor=-1), 1, "two_inferred_axes", "Try ici_fsdp_parallelism=1."),
        (parallelism(dcn_fsdp=-1), 2, "two_inferred_axes", "Try dcn_data_parallelism=1."),
        (parallelism(dcn_fsdp=2), 1, "dcn_product", "slices that MaxText sees is 1"),
        (parallelism(dcn_data=1), 2, "dcn_product", "Try dcn_data_parallelism=2."),
        (parallelism(ici_fsdp=0), 1, "bad_shape", "ici_fsdp_parallelism is 0"),
        ({"num_slices": 4}, 2, "num_slices", "JAX will count 2"),
        ({"custom_mesh": "hybrid_ring_64x4"}, 2, "custom_mesh", "needs ici axes of 4 x 64, and they are 8"),
    ],
)
def test_maxtext_params_that_cannot_fit(params, slices, reason, words):
    with pytest.raises(MeshError, match=re.escape(words)) as caught:
        plan_maxtext_mesh(params, "tpu", 8, slices)
    assert caught.value.reason == reason


@seeded
@given(st.dictionaries(st.from_regex(r"(ici|dcn)_(data|fsdp|tensor)", fullmatch=True), sizes), st.integers(1, 4))
def test_the_params_that_an_error_suggests_fit(asked, slices):
    params = parallelism(**asked)
    for _side in ("dcn", "ici"):
        try:
            plan_maxtext_mesh(params, "tpu", 16, slices)
        except MeshError as error:
            params |= dict(re.findall(r"(\w+)=(\d+)", str(error).partition("Try")[2]))
    assert prod(plan_maxtext_mesh(params, "tpu", 16, slices).shape) == 16 * slices


def test_maxtexts_own_mesh_rules_are_not_judged():
    assert plan_maxtext_mesh({"custom_mesh_and_rule": "pure-fsdp", "ici_fsdp_parallelism": 7}, "tpu", 8, 1) is None


def test_every_model_fits_its_slice_and_one_uses_an_axis_that_maxtext_dropped():
    def plan(model):
        home = home_of(model)
        return plan_maxtext_mesh(model.params, "tpu", find_accelerator(home["accelerator"]).devices, home["slices"])

    assert [name for name, model in built_in_models().items() if plan(model).warning] == ["llama3_1_70b_129024"]
