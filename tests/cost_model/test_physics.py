"""Experts, 8-bit products and long contexts cost what their arithmetic says."""

from dataclasses import replace

import pytest

from benchmarks.cost_model import Layout, Numerics, Training, estimate, find_architecture
from benchmarks.cost_model.attention import AttentionKind
from benchmarks.cost_model.step_work import work_of
from benchmarks.estimates.remat_names import find_remat
from runner.hardware.chips import CHIPS


def training(model="llama3.1-70b", chip="tpu-7x", microbatch=4, seq_len=4096, remat="full", **rest):
    model = find_architecture(model) if isinstance(model, str) else model
    layout = Layout(**rest.pop("layout", {"fsdp": 64}), microbatch=microbatch)
    return Training(model, CHIPS[chip], layout, layout.replicas * microbatch, seq_len, find_remat(remat), **rest)


def work(*args, **kwargs):
    return work_of(training(*args, **kwargs))


@pytest.mark.parametrize(("window", "chunked"), [(0, False), (4, False), (16, False), (17, False), (32, True)])
def test_flash_attention_computes_each_block_that_the_mask_leaves_a_part_of(window, chunked):
    length, block = 128, 8

    def sees(query, key):
        if chunked:
            return key <= query and key // window == query // window
        return 0 <= query - key < (window or length)

    pairs = [(query, key) for query in range(length) for key in range(length) if sees(query, key)]
    blocks = {(query // block, key // block) for query, key in pairs}
    kind = AttentionKind(1, 1, 1, 128, 128, 0, 0, 0, 0, window=window, chunked=chunked)
    assert kind.computed_keys(length, block) == len(blocks) * block**2 / length
    assert kind.attended_keys(length, causal=True) == pytest.approx(len(pairs) / length, abs=0.51)


def test_without_its_window_a_model_has_only_global_layers():
    gemma = find_architecture("gemma3-12b")
    assert replace(gemma, window=0).parameters == gemma.parameters


def test_a_narrow_head_saves_no_softmax_and_only_one_of_its_products():
    llama = find_architecture("llama3.1-70b")
    wide, narrow = work(replace(llama, head_dim=256)), work(replace(llama, head_dim=64))
    assert narrow.softmax_s == wide.softmax_s
    assert narrow.attention_s / wide.attention_s == pytest.approx((256 + 64) / (256 + 256))


def test_saving_the_context_spares_one_pass_of_attention():
    assert work(remat="save_context").attention_s / work().attention_s == pytest.approx(3.5 / 4.5)


def test_fp8_speeds_up_only_the_layers_products_and_the_gathers_of_weights():
    plain, fp8 = work(), work(numerics=Numerics("fp8"))
    assert (plain.speedup, fp8.speedup) == (1, 2)
    assert (fp8.attention_s, fp8.unquantized_s) == (plain.attention_s, plain.unquantized_s)
    assert fp8.traffic_s > plain.traffic_s
    assert fp8.fsdp[0].link_s / plain.fsdp[0].link_s == pytest.approx((1 + 1 + 2) / (2 + 2 + 2))
    assert work(chip="tpu-v6e", numerics=Numerics("fp8")).speedup == 1


def test_fp8_saves_the_products_inputs_in_one_byte():
    plain, fp8 = (estimate(training(remat="none", numerics=Numerics(it))).memory for it in ("bf16", "fp8"))
    assert plain.activations - fp8.activations == 80 * 4 * 4096 * (2 * 8192 + 28672)


def test_fp8_gains_less_where_attention_fills_the_step():
    def gain(**length):
        plain, fp8 = (estimate(training(numerics=Numerics(it), **length)).step_time_s for it in ("bf16", "fp8"))
        return plain / fp8

    assert gain(seq_len=8192) > 1.4 > 1.2 > gain(seq_len=131072, microbatch=1) > 1


def test_experts_with_few_tokens_waste_their_tiles():
    # One sequence on each of a chip's two devices gives each of 128 experts 256 rows, and a tile has 512.
    few, many = work("qwen3-235b-a22b", microbatch=2), work("qwen3-235b-a22b", microbatch=32)
    assert 16 * few.expert_s / many.expert_s == pytest.approx((1 + 512 / 256) / (1 + 512 / 4096))
    spread = work("qwen3-235b-a22b", microbatch=2, layout={"fsdp": 8, "expert": 8})
    assert spread.expert_s == pytest.approx(many.expert_s / 16)
    assert spread.expert.link_s > few.expert.link_s == 0


def test_fsdp_gathers_every_expert_although_a_token_uses_few():
    qwen = find_architecture("qwen3-235b-a22b")
    assert work(qwen).fsdp == work(replace(qwen, experts_per_token=1)).fsdp


def test_each_dispatch_has_its_own_cost():
    by_sort = work("mixtral-8x7b")
    by_mask = work("mixtral-8x7b", dispatch="one_hot", capacity_factor=1.25)
    to_all = work("mixtral-8x7b", dispatch="all")
    assert by_sort.sorting_s > by_mask.sorting_s == to_all.sorting_s == 0
    assert by_mask.unquantized_s > by_sort.unquantized_s == to_all.unquantized_s
    assert to_all.expert_s / by_mask.expert_s == pytest.approx(8 / (2 * 1.25))


def test_the_mlps_output_is_recomputed_only_where_something_reads_it():
    assert work(remat="save_mlpwo").flops == work().flops
    assert work("gemma4-31b", remat="save_mlpwo").dense_s < work("gemma4-31b").dense_s
    assert work("gpt-oss-20b", remat="save_mlpwo").expert_s / work("gpt-oss-20b").expert_s == pytest.approx(11 / 12)


def test_a_prediction_layer_adds_a_layer_and_its_logits():
    llama = find_architecture("llama3.1-8b")
    plain, predicting = work(llama), work(replace(llama, prediction_layers=1))
    assert predicting.dense_s / plain.dense_s == pytest.approx(33 / 32)
    assert predicting.unquantized_s / plain.unquantized_s == pytest.approx(2 + 2 * llama.hidden / llama.vocab)


def test_linear_attention_does_not_grow_with_the_length():
    hybrid = find_architecture("qwen3-next-80b-a3b")
    all_linear = replace(hybrid, global_layer_step=0)
    assert all_linear.flops_per_token(4096, causal=True) == all_linear.flops_per_token(65536, causal=True)
    assert hybrid.flops_per_token(4096, causal=True) < hybrid.flops_per_token(65536, causal=True)


def test_what_no_run_has_tested_gets_a_wider_range_and_a_note():
    dense, experts = estimate(training()), estimate(training("qwen3-235b-a22b"))
    assert experts.error_band == 2 * dense.error_band
    assert dense.notes == () and "twice as wide" in experts.notes[0]


def test_sending_every_token_to_every_expert_multiplies_the_saved_activations():
    def saved(dispatch):
        return estimate(training("mixtral-8x7b", remat="minimal", dispatch=dispatch)).memory.activations

    assert 3 < saved("all") / saved("sorted") < 8 / 2
