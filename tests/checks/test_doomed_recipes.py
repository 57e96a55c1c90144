"""`check` fails a MaxText recipe that cannot work. tests/system/maxtext holds the same rules to real MaxText."""

import json

import pytest

import benchmarks
from benchmarks.catalogue import built_in_models
from benchmarks.checks.doomed import param_and_memory_findings
from benchmarks.checks.params import check_params
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer, bundled_recipes, recipe_layers
from tests.support.manifests import home_of
from tests.support.scripted_compiler.machine import NEW, ScriptedMachine

LLAMA = {"model": "llama3_1_70b_8192_bf16_tpu7x_4x4x4", "image": "example.com/maxtext:1"}
TYPO = {"per_device_batchsize": 2}
FAR_TOO_LARGE = {"per_device_batch_size": 16}


def plan_of(**recipe):
    return make_plan(Request([Layer(LLAMA | recipe, "test")]))


def findings_of(**recipe):
    return [(finding.severity, finding.message) for finding in param_and_memory_findings(plan_of(**recipe))]


def the_finding(severity, **recipe):
    [finding] = findings_of(**recipe)
    assert finding[0] == severity, finding
    return finding[1]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return ScriptedMachine(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("params", "said"),
    [
        (TYPO, "params.per_device_batchsize: MaxText 0.2.5 has no such param. Did you mean per_device_batch_size?"),
        ({"REMAT_POLICY": "full"}, "Did you mean remat_policy?"),
        ({"remat": "full"}, "Did you mean remat_policy?"),
        ({"output_dir": "gs://bucket"}, "Leave it out of `params`: the recipe has a key `output_dir`"),
        ({"context_parallel_strategy": "allgather"}, "Did you mean all_gather?"),
        ({"context_sharding": "fsdp"}, "The choices are context, expert."),
        ({"remat_policy": "fulll"}, 'does not allow "fulll". Did you mean full?'),
        ({"attention": "Flash"}, "Did you mean flash?"),
        ({"model_name": "llama3.1-70"}, "Did you mean llama3.1-70b?"),
        ({"query_proj": "host"}, "The choices are remat, device, offload."),
        ({"mu_dtype": "bf16"}, "Did you mean bfloat16?"),
        ({"sa_q_layout": "seq_minor"}, "Did you mean SEQ_MINOR?"),
        ({"sa_block_q": 1024.5}, "Give a whole number."),
        ({"megablox": "maybe"}, "Give true or false."),
        ({"dropout_rate": 1.5}, "Give a number of at least 0 and at most 1."),
        ({"dataset_name": 4}, "Put it in quotes"),
        ({"dataset_type": "None"}, "does not allow"),
        ({"lora": {"lora_rnak": 8}}, "Did you mean lora.lora_rank?"),
        ({"base_num_decoder_layers": 2}, "llama3.1-70b sets it to 80. To change the model, set params.override_model"),
    ],
)
def test_what_maxtext_refuses_is_an_error_that_names_the_fix(params, said):
    message = the_finding("error", params=params)
    assert said in message
    assert "check.extra_params" in message


@pytest.mark.parametrize(
    "params",
    [
        {"sa_block_q": "1024", "learning_rate": "3e-4", "megablox": "False", "max_target_length": 8192.0},
        {"quantization": "None", "tokenizer_path": "none", "train_data_columns": "text", "mu_dtype": "float8_e5m2"},
        {"lora.lora_rank": 8, "dpo": {"dpo_beta": 0.2}, "vllm_hf_overrides.architectures": ["a"]},
        {"base_num_decoder_layers": 80},
        {"context_parallel_strategy": "All_Gather"},
        {"moe_mlpwi_0": "device", "moe_mlpwi_1": "device"},  # A dense model has no such tensors to fill the memory.
        {"base_num_decoder_layers": 2, "override_model_config": True},
        {"hf_access_token": {"from_env": "TOKEN"}, "data_shuffle_seed": {"from_env": "TOKEN"}},
        {"sa_q_layout": "unused", "attention": "dot_product", "max_target_length": 128},
    ],
)
def test_what_maxtext_takes_passes(params):
    assert findings_of(params=params) == []


@pytest.mark.parametrize(
    ("params", "versions"),
    [
        ({"fsdp_shard_on_exp": True}, "3eb77db3 (2025-10) to 98a3d4c (2026-01)"),
        ({"skip_step_on_nan": True}, "0.2.7"),
        ({"kv_quant_dtype": "fp8"}, "0.2.7"),
    ],
)
def test_what_only_other_versions_know_is_a_warning_and_no_typo(params, versions):
    message = the_finding("warning", params=params)
    assert f"It is for MaxText {versions}." in message
    assert "Did you mean" not in message


def test_random_routing_without_expert_parallelism_is_for_older_versions():
    qwen = "qwen3_235b_a22b_4096_bf16_tpu7x_4x8x8"
    assert "from 0.2.4 on" in the_finding("warning", model=qwen)
    assert findings_of(model=qwen, params={"ici_expert_parallelism": 4, "per_device_batch_size": 1}) == []


def test_no_model_and_no_bundled_recipe_fails():
    cases = {name: {"model": name, **home_of(model)} for name, model in built_in_models().items()}
    plans = [plan_of(matrix={"case": cases, "framework": ["mcjax", "pathways"]})]
    plans += [make_plan(Request(recipe_layers(name))) for name in bundled_recipes()]
    for plan in plans:
        assert [finding.message for finding in param_and_memory_findings(plan) if finding.severity == "error"] == []


def test_a_fork_names_its_params_or_turns_the_check_off():
    params = {"our_kernel": 1, "our_tiles": 2, "sa_q_layout": "OURS"}
    assert len(findings_of(params=params)) == 3
    assert findings_of(params=params, check={"params": False}) == []
    check = {"extra_params": ["our_*", "sa_q_layout"]}
    assert "per_device_batchsize" in the_finding("error", params=params | TYPO, check=check)


def test_the_keys_of_check_do_not_change_what_runs():
    [strict] = plan_of().variants
    [lenient] = plan_of(check={"params": False, "memory": False, "extra_params": "ours"}).variants
    assert strict.facts() == lenient.facts()


def test_a_checkout_in_source_has_the_last_word(tmp_path):
    package = tmp_path / "fork/src/maxtext"
    write(
        package / "configs/base.yml",
        "\ufeffour_kernel: 1\r\nmodel_name: default\r\nremat_policy: full\r\nhardware: tpu",
    )
    write(package / "configs/types.py", "class Config(BaseModel):\n  our_tiles: int = Field(1)\n")
    write(package / "configs/models/ours-9b.yml", "base_emb_dim: 64\n")
    write(package / "layers/decoders.py", 'if cfg.remat_policy == "save_ours":\n')
    fork = {"model": None, "trainer": "maxtext", "accelerator": "v6e-8", "source": str(tmp_path / "fork")}
    params = {"our_kernel": 2, "our_tiles": 2, "model_name": "ours-9b", "remat_policy": "save_ours"}

    plan = plan_of(**fork, params=params)
    assert check_params(plan.variants[0], plan.recipe.check)[:2] == (f"checked against the MaxText in {package}", ())
    assert "Did you mean our_kernel?" in the_finding("error", **fork, params=params | {"our_kernal": 2})
    assert "Other versions of MaxText have it" in the_finding("error", **fork, params=params | {"megablox": True})
    assert "Did you mean full?" in the_finding("error", **fork, params=params | {"remat_policy": "fulll"})


def test_a_config_file_is_checked_with_those_that_it_extends(tmp_path):
    write(
        tmp_path / "code/ours/big.yml", "base_config: small.yml\ndtype: bf17\nscan_layers: ${megablox}\nrope_type: yarn"
    )
    write(tmp_path / "code/ours/small.yml", "base_config: base.yml\nrope_type: wool\nscan_layer: false\n")
    message = the_finding("error", source=str(tmp_path / "code"), maxtext={"base_config": "ours/big.yml"})
    assert "small.yml: scan_layer: MaxText 0.2.5 has no such param. Did you mean scan_layers?" in message


@pytest.mark.parametrize("text", [None, "a: [", "- a list", "base_config: ours.yml"])
def test_a_config_file_that_cannot_be_read_is_named_and_the_memory_only_warns(tmp_path, text):
    if text:
        write(tmp_path / "ours.yml", text)
    recipe = {"source": str(tmp_path), "maxtext": {"base_config": "ours.yml"}, "params": FAR_TOO_LARGE}
    plan = plan_of(**recipe)
    assert "without those in ours.yml" in check_params(plan.variants[0], plan.recipe.check).line
    assert "knows only the params that are in `params`" in the_finding("warning", **recipe)


def test_a_file_of_this_machine_is_not_taken_for_the_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "ours.yml", "scan_layer: false\n")
    assert findings_of(maxtext={"base_config": "ours.yml"}) == []
    assert "scan_layers" in the_finding("error", maxtext={"base_config": "ours.yml"}, image=None)


def test_maxtexts_variables_are_checked_too():
    assert findings_of(env={"M_SCAN_LAYERS": "false", "M_XYZZY": "1"}) == []
    assert "env.M_ROPE_TYPE" in the_finding("error", env={"M_ROPE_TYPE": "wool"})
    assert "on its command line too" in the_finding("error", env={"M_REMAT_POLICY": "full"})
    assert "ignores this. Did you mean scan_layers?" in the_finding("warning", env={"M_SCAN_LAYER": "false"})


def test_another_module_may_have_params_of_its_own():
    assert "The module ours.train may have" in the_finding("warning", params=TYPO, maxtext={"module": "ours.train"})
    the_finding("error", params=TYPO, maxtext={"module": "MaxText.train"})
    the_finding("warning", params=TYPO, maxtext={"module": "MaxText.train", "base_config": "ours.yml"})


def test_twice_the_memory_fails_and_a_nearer_miss_warns():
    assert "set `check.memory` to false" in the_finding("error", params=FAR_TOO_LARGE)
    assert "may not fit" in the_finding("warning", params=FAR_TOO_LARGE, check={"memory": False})
    assert "may not fit" in the_finding("warning", params={"per_device_batch_size": 4})


def test_a_model_that_cannot_be_estimated_passes(cli, machine):
    machine.install(NEW)
    recipe = cli.recipe(trainer="maxtext", accelerator="v6e-8", params={"model_name": "granite-3.0-1b-a400m"})
    [variant] = cli.json("check", recipe, "--libtpu", NEW)["variants"]
    assert any(line.startswith("memory: not estimated") for line in variant["checks"])


def test_check_shows_it_all_although_libtpu_cannot_be_installed(cli, machine):
    recipe = cli.recipe(**LLAMA, params=TYPO | FAR_TOO_LARGE)
    said = cli("check", recipe, "--libtpu", NEW, status=1).stdout
    for words in (
        "params: checked against MaxText 0.2.5",
        "has no such param",
        "does not fit",
        "could not be installed",
    ):
        assert words in said


@pytest.mark.parametrize("params", [TYPO, FAR_TOO_LARGE])
def test_the_api_and_run_check_find_the_same(cli, machine, params):
    machine.install(NEW)
    # The scripted compiler knows few flags.
    sound = LLAMA | {"xla_flags": {"remove": ["ironwood_base", "ironwood_native_bf16", "vmem_limit=61440"]}}
    assert benchmarks.check(cli.recipe(**sound), libtpu=NEW).ok
    recipe = cli.recipe(**sound, params=params)
    result = benchmarks.check(recipe, libtpu=NEW)
    [finding] = result.variants[0].findings
    assert not result.ok
    refused = cli("run", recipe, "--check", "--libtpu", NEW, "--dry-run", status=1)
    assert f"Error: {finding.message}" in refused.stderr
    assert not refused.stdout


def test_a_run_without_check_warns_once_and_launches(cli):
    params = TYPO | FAR_TOO_LARGE | {"fsdp_shard_on_exp": True}
    result = cli("run", cli.recipe(**LLAMA, params=params, matrix={"slices": [1, 2]}), "--dry-run", "--json")
    assert result.stderr.count("Warning: params.") == 1
    assert "Did you mean per_device_batch_size?" in result.stderr
    assert len(json.loads(result.stdout)["items"]) == 2
