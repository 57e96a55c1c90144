import itertools
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.cost_model import (
    ARCHITECTURES,
    IDEAL,
    Architecture,
    EstimateError,
    Layout,
    Numerics,
    Remat,
    Sketch,
    Training,
    complete,
    estimate,
    find_architecture,
    find_chip,
    search,
)
from benchmarks.cost_model.efficiencies import is_calibrated
from benchmarks.cost_model.remat import REMATS
from benchmarks.estimates.remat_names import find_remat
from runner.hardware.chips import CHIPS

MT_NLG = find_architecture("mt-nlg-530b")
TINY = Architecture(layers=4, hidden=512, heads=8, kv_heads=8, head_dim=64, ffn=2048, vocab=1024, gated=False)


def training(model="llama3.1-8b", chip="tpu-v5p", layout=None, batch=256, seq_len=4096, remat="full", **rest):
    model = find_architecture(model) if isinstance(model, str) else model
    return Training(model, CHIPS[chip], layout or Layout(fsdp=64), batch, seq_len, find_remat(remat), **rest)


def run(*args, **kwargs):
    return estimate(training(*args, **kwargs))


@pytest.mark.parametrize(
    ("name", "billions", "active"),
    [
        ("mt-nlg-530b", 529.5, 529.5),
        ("llama2-7b", 6.74, 6.74),
        ("llama3.1-405b", 405.9, 405.9),
        ("gemma2-9b", 9.24, 9.24),
        ("gemma2-27b", 27.2, 27.2),
        ("mixtral-8x7b", 46.7, 12.9),
        ("deepseek3-671b", 671, 37.5),
        ("llama4-17b-128e", 400.7, 17.2),
        ("deepseek2-236b", 236, 21.4),
        ("gemma3-27b", 27.0, 27.0),
        ("gemma4-26b", 25.2, 3.82),
        ("gemma4-31b", 30.7, 30.7),
        ("gpt-oss-120b", 116.8, 5.71),
        ("kimi-k2-1t", 1026, 32.9),
        ("qwen3-32b", 32.8, 32.8),
        ("qwen3-235b-a22b", 235, 22.2),
        ("qwen3-next-80b-a3b", 79.7, 3.87),
        ("qwen3.5-397b-a17b", 397, 17.35),
    ],
)
def test_parameter_counts_are_the_known_ones(name, billions, active):
    model = find_architecture(name)
    assert (model.parameters / 1e9, model.active_parameters / 1e9) == pytest.approx((billions, active), rel=0.002)


def test_llama_has_exactly_its_checkpoints_parameters():
    assert find_architecture("llama3.1-8b").parameters == 8_030_261_248


@pytest.mark.parametrize(("chips", "seconds", "mfu"), [(2240, 60.1, 0.302), (2800, 50.2, 0.290), (3360, 44.4, 0.273)])
@pytest.mark.parametrize(("chip", "zero_stage"), [("a100-80", None), ("a100-40", 3)])
def test_mt_nlg(chips, seconds, mfu, chip, zero_stage):
    layout = {"tensor": 8, "pipeline": 35, "sequence_parallel": False}
    if zero_stage is not None:
        layout["zero_stage"] = zero_stage
    known = Sketch(MT_NLG, CHIPS[chip], chips, 1920, 2048, layout=layout, remat=REMATS["full"], flash_attention=False)
    result = estimate(complete(known))
    assert result.step_time_s == pytest.approx(seconds, rel=0.15)
    assert result.mfu * result.step_time_s / seconds == pytest.approx(mfu, abs=0.001)
    assert result.budget(270e9).steps == 68_665


def test_ideal_compute_is_flops_over_peak():
    result = run(TINY, "h100", Layout(), 1, 128, "none", flash_attention=False)
    flops = 6 * 128 * (4 * 12 * 512**2 + 1024 * 512) + 12 * 4 * 512 * 128**2
    assert result.model_flops == result.executed_flops_per_chip == flops
    assert result.ideal.compute == pytest.approx(flops / 989e12)
    assert estimate(result.training, IDEAL).expected == result.ideal


def test_float32_memory_by_part():
    plain = {"numerics": Numerics("fp32"), "flash_attention": False}
    memory = run(TINY, layout=Layout(), batch=1, seq_len=128, remat="none", **plain).memory
    state = (memory.weights, memory.gradients, memory.optimizer)
    assert state == pytest.approx([n * TINY.parameters for n in (4, 4, 8)], rel=1e-3)
    assert memory.activations == 4 * 4 * 128 * (8 * 512 + 2 * 2048 + 2 * 8 * 128)


def test_each_zero_stage_shards_one_more_part():
    plain, one, two, three = (run(layout=Layout(data=64, zero_stage=stage)).memory for stage in range(4))
    assert not plain.fits and three.fits
    assert (one.optimizer, one.gradients) == (plain.optimizer / 64, plain.gradients)
    assert (two.gradients, two.weights) == (plain.gradients / 64, one.weights)
    assert three == run(layout=Layout(fsdp=64)).memory


def test_recomputation_trades_time_for_memory():
    names = ("none", "minimal", "save_dot_except_mlp", "save_qkv_proj", "full")
    results = [run(remat=name) for name in names]
    for less, more in itertools.pairwise(results):
        assert less.step_time_s < more.step_time_s
        assert less.memory.activations > more.memory.activations


def test_offload_moves_bytes_to_the_host_and_takes_time():
    kept, moved = run(remat="save_qkv_proj"), run(remat="qkv_proj_offloaded")
    assert moved.memory.activations + moved.memory.host == kept.memory.activations
    assert moved.expected.compute == kept.expected.compute
    assert moved.expected.host_offload > kept.expected.host_offload == 0
    optimizer = run(offload_optimizer=True).memory
    assert (optimizer.optimizer, optimizer.host) == (0, kept.memory.optimizer)


@pytest.mark.parametrize("virtual_stages", [1, 4])
def test_bubble(virtual_stages):
    time = run(layout=Layout(pipeline=8, virtual_stages=virtual_stages), batch=32).expected
    layers_traffic = time.pipeline_bubble * 32 * virtual_stages / 7 - time.compute - time.pipeline_transfers
    assert 0 < layers_traffic < time.memory_traffic


@pytest.mark.parametrize("chip", ["tpu-v6e", "h100", "trainium2"])
@pytest.mark.parametrize("axis", ["tensor", "context", "expert", "fsdp", "data"])
def test_each_axis_pays_for_its_own_collective_only(chip, axis):
    time = vars(run("mixtral-8x7b", chip, Layout(**{axis: 8}, zero_stage=0 if axis != "context" else 1)).expected)
    paid = {name for name in ("tensor", "context", "expert", "fsdp", "data", "cross_slice") if time[name]}
    assert paid == {"context": {"context", "data"}, "expert": {"expert", "fsdp"}}.get(axis, {axis})


def test_fsdp_between_slices_costs_more_than_data():
    data = run(chip="tpu-v5e", layout=Layout(fsdp=64, data=2, slices=2))
    fsdp = run(chip="tpu-v5e", layout=Layout(fsdp=128, slices=2, fsdp_slices=2))
    assert 0 < data.expected.cross_slice < fsdp.expected.cross_slice
    assert "assumed" in data.notes[0]


def test_windows_and_low_precision_save_time():
    gemma = find_architecture("gemma3-12b")
    assert run(gemma, seq_len=65536).step_time_s < 0.7 * run(replace(gemma, window=0), seq_len=65536).step_time_s
    assert 1.1 < run(chip="h100").step_time_s / run(chip="h100", numerics=Numerics("fp8")).step_time_s < 2


def test_budget():
    result = run()
    budget = result.budget(256 * 4096 * 3600, 2.5)
    seconds = result.step_time_s
    assert (budget.days, budget.chip_hours, budget.cost) == pytest.approx((seconds / 24, 64 * seconds, 160 * seconds))
    assert result.budget(1e9).cost is None
    assert result.budget(1e9, ideal=True).days < result.budget(1e9).days


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(sorted(name for name, it in ARCHITECTURES.items() if it.layers % 2 == it.heads % 8 == 0)),
    st.sampled_from(sorted(name for name, chip in CHIPS.items() if is_calibrated(chip))),
    st.sampled_from(sorted(REMATS)),
    st.tuples(*[st.sampled_from([1, 2, 8])] * 5),
    st.sampled_from([1, 2]),
    st.integers(0, 3),
)
def test_the_ideal_is_a_bound(model, chip, remat, degrees, pipeline, zero_stage):
    tensor, context, fsdp, data, microbatch = degrees
    layout = Layout(tensor, context, 1, fsdp, data, pipeline, microbatch, zero_stage=zero_stage).spanning(data)
    result = run(model, chip, layout, 1024, remat=remat)
    low, high = result.step_time_range_s
    assert 0 < result.ideal.total <= low < result.step_time_s < high
    assert min(*vars(result.expected).values(), *vars(result.memory).values()) >= 0
    assert result.causal_mfu < 1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: training(MT_NLG, layout=Layout(pipeline=28)), "105 layers cannot be split by pipeline = 28.*21"),
        (lambda: training(MT_NLG, layout=Layout(pipeline=106)), "105 layers"),
        (lambda: training(layout=Layout(data=7)), "256 sequences"),
        (lambda: training(layout=Layout(tensor=3)), "32 heads"),
        (lambda: training(layout=Layout(expert=2)), "1 experts"),
        (lambda: training(layout=Layout(context=3)), "4096 tokens"),
        (lambda: training(layout=Layout(pipeline=8, virtual_stages=3)), "4 layers of a stage"),
        (lambda: training(layout=Layout(fsdp=64, microbatch=3)), "microbatch = 3"),
        (lambda: training(layout=Layout(fsdp=64, slices=2)), "2 slices"),
        (lambda: training(chip="a100-80", numerics=Numerics("fp8")), "no published fp8"),
        (lambda: Layout(tensor=0), "tensor is 0"),
        (lambda: Layout(data=2.0), "whole number"),
        (lambda: Layout(zero_stage=4), "0, 1, 2 or 3"),
        (lambda: Numerics(weights="fp64"), "fp64"),
        (lambda: Remat("mine", frozenset({"keys"})), "unknown tensor"),
        (lambda: replace(TINY, kv_heads=3), "kv_heads"),
        (lambda: replace(IDEAL, matmul=0), "matmul"),
        (lambda: run().budget(float("nan")), "token budget"),
        (lambda: run().budget(1e9, -1), "price"),
        (lambda: find_architecture("mamba"), "not modelled"),
        (lambda: find_chip("a100"), "a100-40, a100-80"),
        (lambda: find_remat("save_qvk"), "unknown remat"),
        (lambda: search(training("llama3.1-405b", "tpu-v5e", Layout(fsdp=8))), "no layout fits"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(EstimateError, match=message):
        build()


@pytest.mark.parametrize(
    ("name", "kept", "offloaded"),
    [
        ("offload_input_qkv_out", "", "input query key value out"),
        ("Offload input", "", "input"),
        ("offload_input_save_context", "context", "input"),
        ("out_proj_offloaded", "input", "out"),
        ("save_dot_except_mlp_and_out", "input query key value", ""),
        ("Full recompute", "input", ""),
        ("recompute_mlp", "input query key value out context scores elementwise", ""),
    ],
)
def test_remat_names_are_read_by_their_words(name, kept, offloaded):
    remat = find_remat(name)
    assert (remat.kept, remat.offloaded) == (set(kept.split()), set(offloaded.split()))


def test_search_ranks_distinct_layouts_that_fit():
    start = training("llama2-70b", "h100", Layout(tensor=8, fsdp=8), batch=64)
    found = search(start, top=5)
    times = [result.step_time_s for result in found]
    assert len({result.training.layout for result in found}) == 5
    assert times == sorted(times) and times[0] <= estimate(start).step_time_s
    assert all(result.memory.fits and result.training.layout.chips == 64 for result in found)
    assert (
        search(start, remats=[REMATS["full"], REMATS["minimal"]], axes=["tensor", "fsdp"])[0].training.remat.name
        == "minimal"
    )
    narrow = search(start, axes=["fsdp"], accumulate=False)
    assert [result.training.layout for result in narrow] == [Layout(fsdp=64)]


def test_estimating_loads_nothing_heavy():
    code = (
        "import sys; from benchmarks.cost_model import *;"
        "from benchmarks.trainers.maxtext.to_training import from_maxtext;"
        "estimate(from_maxtext({}, find_chip('v6e'), 8)); print({'numpy', 'scipy', 'jax'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
