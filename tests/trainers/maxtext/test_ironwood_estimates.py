"""Trainings like those that are published for Ironwood fit, and a row of a table agrees with MaxText's params."""

import pytest

from benchmarks.cost_model import estimate
from benchmarks.estimates.csv_rows import read_table
from benchmarks.trainers.maxtext.to_training import from_maxtext
from runner.hardware.chips import CHIPS

IRONWOOD = CHIPS["tpu-7x"]
OFFLOAD = {"remat_policy": "custom", "decoder_layer_input": "offload"}
KEEP_ATTENTION = {"remat_policy": "custom", "context": "device", "qkv_proj": "device"}
NARROW_STATE = {"mu_dtype": "bfloat16", "grad_dtype": "bfloat16"}


@pytest.mark.parametrize("quantization", ["", "fp8_full"])
@pytest.mark.parametrize(
    ("model", "chips", "per_device", "length", "more"),
    [
        ("deepseek3-671b", 128, 8, 4096, OFFLOAD | NARROW_STATE),
        ("deepseek3-671b-2dfsdp", 256, 8, 4096, OFFLOAD | {"ici_fsdp_transpose_parallelism": 2}),
        ("gemma4-26b", 64, 16, 4096, {}),
        ("gemma4-31b", 64, 4, 8192, {"remat_policy": "custom", "out_proj": "device", "mlpwo": "device"}),
        ("gpt-oss-120b", 64, 10, 8192, OFFLOAD),
        ("llama3.1-405b", 256, 3, 8192, OFFLOAD | {"num_vocab_tiling": 4}),
        ("llama3.1-70b", 64, 2, 8192, KEEP_ATTENTION),
        ("llama3.1-70b", 256, 0.125, 131072, KEEP_ATTENTION | {"ici_context_parallelism": 8}),
        ("qwen3-235b-a22b", 256, 16, 4096, OFFLOAD),
    ],
)
def test_both_ways_in_fit_and_agree(model, chips, per_device, length, more, quantization):
    params = {"model_name": model, "per_device_batch_size": per_device, "max_target_length": length}
    from_params = estimate(from_maxtext(params | more | {"quantization": quantization}, IRONWOOD, chips))
    cells = [model, "tpu-7x", chips, 1, more.get("ici_context_parallelism", 1), length, int(2 * chips * per_device)]
    table = f"model,chip,chips,tp,cp,seq_len,global_batch,precision\n{','.join(map(str, cells))},{quantization}"
    from_row = estimate(read_table(table)[0].training)
    assert from_params.memory.fits and from_row.memory.fits
    assert from_row.step_time_s == pytest.approx(from_params.step_time_s, rel=0.08)


@pytest.mark.parametrize(("optimizer", "share"), [("adamw", 6 / 8), ("adam_pax", 1), ("muon", 2 / 4)])
def test_mu_dtype_narrows_the_first_moment(optimizer, share):
    wide, narrow = (from_maxtext({"opt_type": optimizer, "mu_dtype": it}, IRONWOOD, 4) for it in ("", "bfloat16"))
    assert estimate(narrow).memory.optimizer == pytest.approx(share * estimate(wide).memory.optimizer)


@pytest.mark.parametrize(
    ("params", "dispatch", "capacity_factor"),
    [
        ({}, "sorted", 1),
        ({"capacity_factor": 1.25}, "sorted", 1),
        ({"sparse_matmul": False, "capacity_factor": 1.25}, "one_hot", 1.25),
        ({"sparse_matmul": False}, "all", 1),
    ],
)
def test_only_the_dense_products_drop_tokens(params, dispatch, capacity_factor):
    training = from_maxtext({"model_name": "mixtral-8x7b", **params}, IRONWOOD, 64)
    assert (training.dispatch, training.capacity_factor) == (dispatch, capacity_factor)


def test_params_change_the_newer_parts_of_a_model():
    deepseek = from_maxtext({"model_name": "deepseek3-671b", "mtp_num_layers": 1}, IRONWOOD, 256).architecture
    assert deepseek.parameters / 1e9 == pytest.approx(671 + 11.5, rel=0.002)
    hybrid = from_maxtext({"model_name": "qwen3-next-80b-a3b", "gdn_num_value_heads": 16}, IRONWOOD, 64).architecture
    assert hybrid.linear.value_heads == 16
