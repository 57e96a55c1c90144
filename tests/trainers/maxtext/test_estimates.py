import pytest

from benchmarks.cost_model import EstimateError, Layout, Numerics, estimate, search
from benchmarks.trainers.maxtext.from_layout import maxtext_layout_params
from benchmarks.trainers.maxtext.to_training import from_maxtext
from runner.hardware.chips import CHIPS

V6E = CHIPS["tpu-v6e"]


def test_a_tuned_config():
    params = {
        "model_name": "llama3.1-405b",
        "per_device_batch_size": 1,
        "max_target_length": "8192",
        "ici_tensor_parallelism": 4,
        "dcn_fsdp_parallelism": 2,
        "remat_policy": "custom",
        "decoder_layer_input": "offload",
        "query_proj": "offload",
        "context": "device",
        "quantization": "int8",
        "weight_dtype": "bfloat16",
        "dataset_type": "synthetic",
    }
    training = from_maxtext(params, V6E, 256, 4)
    assert training.layout == Layout(tensor=4, fsdp=128, data=2, microbatch=4, slices=4, fsdp_slices=2)
    assert (training.global_batch, training.seq_len) == (1024, 8192)
    assert (training.remat.kept, training.remat.offloaded) == ({"context"}, {"input", "query"})
    assert training.numerics == Numerics("int8", "bf16", "bf16", "bf16")


@pytest.mark.parametrize(("scale", "shape"), [(1, (16, 2048, 16)), (16, (32, 4096, 64)), (32, (32, 8192, 64))])
def test_global_parameter_scale(scale, shape):
    model = from_maxtext({"global_parameter_scale": scale}, V6E, 8).architecture
    assert (model.layers, model.hidden, model.heads) == shape


def test_overrides_make_a_model_of_experts():
    params = {"base_mlp_dim": 1024, "num_experts": 16, "num_experts_per_tok": 2, "mlp_activations": ["gelu"]}
    model = from_maxtext(params, V6E, 8).architecture
    assert model.parameters - model.active_parameters == 16 * 14 * 2 * 2048 * 1024


def test_the_batch_counts_devices_not_chips():
    training = from_maxtext({"per_device_batch_size": 2}, CHIPS["tpu-7x"], 64)
    assert (training.global_batch, training.layout) == (256, Layout(fsdp=64, microbatch=4))


def test_a_second_minus_one_beside_the_default_is_refused():
    with pytest.raises(EstimateError, match=r"only one axis can be -1\. Try dcn_data_parallelism=1$"):
        from_maxtext({"dcn_fsdp_parallelism": -1}, V6E, 8, 2)
    assert from_maxtext({"dcn_fsdp_parallelism": -1, "dcn_data_parallelism": 1}, V6E, 8, 2).layout.fsdp_slices == 2


def test_an_axis_of_an_older_release_is_counted_and_noted():
    training = from_maxtext({"ici_sequence_parallelism": 4}, V6E, 8)
    assert training.layout.context == 4
    assert training.notes == ("MaxText 0.2.5 has no axis sequence: it is counted as context parallelism",)


def test_slices_that_maxtext_takes_for_one_are_still_crossed():
    assert from_maxtext({"num_slices": 1}, V6E, 8, 2).layout == Layout(fsdp=16, microbatch=12, slices=2, fsdp_slices=2)


@pytest.mark.parametrize(
    ("chip", "chips", "slices"), [("tpu-v5p", 16, 2), ("h100", 8, 4), ("tpu-7x", 16, 1), ("trainium2", 16, 2)]
)
def test_layouts_found_by_search_survive_as_params(chip, chips, slices):
    params = {"model_name": "mixtral-8x7b", "per_device_batch_size": 2, "ici_fsdp_transpose_parallelism": 2}
    found = search(from_maxtext(params, CHIPS[chip], chips, slices), top=40)
    assert len(found) > 20
    for result in found:
        again = from_maxtext(params | maxtext_layout_params(result.training), CHIPS[chip], chips, slices)
        assert again.global_batch == result.training.global_batch
        if CHIPS[chip].devices_per_chip == 1:
            assert estimate(again).expected == result.expected


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"model_name": "deepseek4-284b"}, "not modelled, as it has compressed attention"),
        ({"model_name": "qwen3-235b"}, "a name such as qwen3-.*qwen3-235b-a22b"),
        ({"ici_tensor_parallelism": 3}, "make 3, which does not divide the 8 devices"),
        ({"ici_fsdp_parallelism": -1, "ici_data_parallelism": -1}, "only one axis can be -1"),
        ({"ici_autoregressive_parallelism": 2}, "autoregressive parallelism is not modelled"),
        ({"per_device_batch_size": 0.5, "attention": "dot_product"}, "not modelled; .* a multiple of 1$"),
        ({"per_device_batch_size": 0.5}, "multiple of 1"),
        ({"per_device_batch_size": "many"}, "per_device_batch_size"),
        ({"global_parameter_scale": 3}, "power of two"),
        ({"remat_policy": "most"}, "remat_policy"),
        ({"remat_policy": "custom", "out_proj": "disk"}, "out_proj"),
        ({"quantization": "int4"}, "not modelled"),
        ({"ici_pipeline_parallelism": 2, "num_layers_per_pipeline_stage": 3}, "16 layers"),
    ],
)
def test_bad_params(params, message):
    with pytest.raises(EstimateError, match=message):
        from_maxtext(params, V6E, 8)
