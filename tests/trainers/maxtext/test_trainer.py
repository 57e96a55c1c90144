import pytest

from benchmarks.catalogue import built_in_models
from benchmarks.trainers.maxtext.trainer import MaxText
from tests.support.manifests import container_of, home_of, trainer_argv, trainer_env

LLAMA = {"model": "llama3_1_8b_8192", "accelerator": "v6e-256"}


@pytest.fixture
def dry(cli):
    return lambda **keys: cli.json("run", cli.recipe(**keys), "--dry-run")["items"]


def params_of(jobset):
    return dict(word.split("=", 1) for word in trainer_argv(jobset)[4:])


def fake_python(cli, lines):
    """A Python whose every module prints these lines."""
    (cli.folder / "lines").write_text("".join(f"{line}\n" for line in lines))
    (cli.folder / "python").write_text(f"#!/bin/sh\ncat {cli.folder}/lines\n")
    (cli.folder / "python").chmod(0o755)
    return "./python"


def test_every_model_renders_under_both_frameworks_even_where_it_could_not_run(cli):
    matrix = {"framework": ["mcjax", "pathways"], "model": list(built_in_models())}
    result = cli("run", cli.recipe(accelerator="v6e-256", slices=2, matrix=matrix), "--dry-run", "--json")
    assert result.stdout.count('"kind": "JobSet"') == 2 * len(built_in_models())
    assert "a real run would be refused. The model custom_moe_700b is broken" in result.stderr


def test_every_model_fits_its_own_accelerator(cli):
    cases = {name: {"model": name, **home_of(model)} for name, model in built_in_models().items()}
    said = cli("run", cli.recipe(matrix={"case": cases}), "--dry-run", "--json").stderr
    assert "does not fit" not in said
    assert "was tuned for" not in said
    assert "per_device_batch_size" not in said


@pytest.mark.parametrize(
    ("params", "said"),
    [
        ({"per_device_batch_size": 0.25}, "a batch of 64 on 256 devices, and the mesh splits a batch 256 ways"),
        ({"per_device_batch_size": 0.125, "ici_tensor_parallelism": 4}, "Use a multiple of 0.25,"),
        ({"per_device_batch_size": 1.5, "attention": "dot_product"}, "a batch of 384"),
        ({"per_device_batch_size": 1, "ici_pipeline_parallelism": 2, "num_pipeline_microbatches": 4}, "512 ways"),
        ({"per_device_batch_size": 0}, "Give a number above 0"),
        ({"per_device_batch_size": "four"}, "Give a number above 0"),
        ({"per_device_batch_size": 0.25, "ici_tensor_parallelism": 4}, "lacks the accelerator"),
        ({"per_device_batch_size": 0.25, "attention": "dot_product"}, "lacks the accelerator"),
    ],
)
def test_a_batch_that_the_mesh_cannot_split_is_refused(cli, params, said):
    assert said in cli.refusal("run", cli.recipe(**LLAMA, params=params))


def test_a_real_run_is_refused_for_what_a_dry_run_warns_of(cli):
    recipe = cli.recipe(model="llama2_70b_4096_rd_lr", accelerator="v6e-256")
    assert "Set params.dataset_path" in cli.refusal("run", recipe)
    for fix in ("params.dataset_path=gs://c4", "params.dataset_type=synthetic"):
        assert "dataset_path" not in cli("run", recipe, "--set", fix, "--dry-run").stderr
    two = next(name for name, model in built_in_models().items() if MaxText().fewest_slices(model) == 2)
    assert "slices" in cli.refusal("run", cli.recipe(model=two, accelerator="v6e-256"))


def test_a_model_away_from_its_accelerator_draws_a_warning(cli):
    said = cli("run", cli.recipe(**LLAMA | {"accelerator": "v5p-128"}), "--dry-run").stderr
    assert "tuned for tpu-v6e, not for v5p-128" in said


def test_the_users_param_beats_the_base_pathways_params(dry):
    [jobset] = dry(**LLAMA, framework="pathways", params={"metrics_file": "mine.txt"})
    params = params_of(jobset)
    assert (params["metrics_file"], params["enable_single_controller"]) == ("mine.txt", "true")


def test_each_trial_has_its_own_run_name_and_shares_the_scratch_folder(dry):
    jobsets = dry(**LLAMA, framework="pathways", repeats=2, output_dir="gs://b")
    assert len({params_of(it)["run_name"] for it in jobsets}) == 2
    assert len({container_of(it, "pathways-rm")["args"][1] for it in jobsets}) == 1


def test_the_base_config_follows_the_module(dry):
    assert trainer_argv(dry(**LLAMA, maxtext={"module": "MaxText.train"})[0])[2:4] == [
        "MaxText.train",
        "MaxText/configs/base.yml",
    ]
    assert trainer_argv(dry(**LLAMA, maxtext={"base_config": "mine.yml"})[0])[3] == "mine.yml"


def test_hlo_dumps_go_to_whoever_compiles(dry):
    keys = {**LLAMA, "output_dir": "gs://b", "maxtext": {"hlo_dump": True}}
    [mcjax], [pathways] = dry(**keys), dry(**keys, framework="pathways")
    assert params_of(mcjax)["dump_hlo"] == "true"
    assert "--xla_dump_to=/tmp/xla_dump/" in trainer_env(mcjax)["XLA_FLAGS"]
    assert f"--xla_dump_to={params_of(pathways)['base_output_directory']}/hlo" in str(
        container_of(pathways, "pathways-proxy")
    )


def test_a_profile_never_starts_past_the_end(cli, dry):
    assert "profiler" not in params_of(dry(**LLAMA, steps=10)[0])
    assert "profiler" not in params_of(dry(**LLAMA, maxtext={"profile": False})[0])
    assert "Raise `steps`" in cli.refusal("run", cli.recipe(**LLAMA, steps=4, maxtext={"profile": True}))


def test_profiled_steps_are_not_timed(cli):
    lines = [f"completed step: {step}, seconds: {1 if step in (2, 8) else 9}" for step in range(9)]
    recipe = cli.recipe(python=fake_python(cli, lines), steps=9, maxtext={"profile": {"first_step": 3, "steps": 4}})
    assert cli.json("run", recipe)["variants"][0]["step_time_s"] == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("logged", ["", ", Tokens/s/device: 1342.951"])
def test_ironwood_comes_out_at_the_published_tokens_per_chip(cli, monkeypatch, logged):
    monkeypatch.setattr("runner.local.check_machine", lambda *_: None)
    python = fake_python(cli, [f"completed step: {step}, seconds: 12.20{logged}" for step in range(30)])
    [variant] = cli.json("run", "llama3_1_70b_ironwood", "--set", f"python={python}")["variants"]
    assert variant["tokens_per_s_per_chip"] == pytest.approx(2687, rel=0.001)


def test_gpu_hosts_get_what_maxtext_reads_to_meet(cli):
    [jobset] = cli.json("run", "llama2_7b_h100", "--dry-run")["items"]
    env = trainer_env(jobset)
    assert "hardware=gpu" in trainer_argv(jobset)
    assert f"{env['JAX_COORDINATOR_IP']}:{env['JAX_COORDINATOR_PORT']}" == env["JAX_COORDINATOR_ADDRESS"]
    assert (env["NNODES"], env["NODE_RANK"]) == ("2", env["JAX_PROCESS_ID"])


def test_libtpu_is_an_axis(dry):
    jobsets = dry(**LLAMA, matrix={"libtpu": [None, "0.0.46"]})
    assert sorted("libtpu==0.0.46" in trainer_argv(it) for it in jobsets) == [False, True]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"libtpu": "0.0.46", "framework": "pathways"}, "no effect under Pathways"),
        ({"libtpu": "0.0.46", "accelerator": "h100-80gb-8"}, "no effect on h100"),
        ({"libtpu": "-e ."}, "Give a version"),
        ({"params": {"ici_fsdp_parallelism": 7}}, "Try ici_fsdp_parallelism=256"),
        ({"mesh": {"fsdp": -1}}, "ici_fsdp_parallelism"),
        ({"params": {"a=b": 1}}, "cannot be a MaxText key"),
        ({"params": {"steps": "many"}}, "whole number"),
        ({"accelerator": "trn2.48xlarge"}, "axlearn"),
    ],
)
def test_refusals(cli, keys, said):
    assert said in cli.refusal("run", cli.recipe(**LLAMA | keys), "--dry-run")


def test_the_catalogue_is_listed_filtered_and_shown(cli):
    assert len(cli.json("models")) == 89
    assert len(cli.json("models", "--accelerator", "v5p")) == len(cli.json("models", "--accelerator", "v5p-8")) == 9
    assert all(it["needs"] and "llama2" in it["name"] for it in cli.json("models", "LLAMA2", "--real-data"))
    assert "--xla_tpu_scoped_vmem_limit_kib=98304" in cli("models", "llama3-1-8b-8192").stdout
    assert "llama3_1_8b_8192" in cli.refusal("models", "lama3_1_8b_8192x")

    own = cli.recipe(models={"mine": {"extends": "llama3_1_8b_8192", "params": {"per_device_batch_size": 1}}})
    assert cli.json("models", "mine", "--file", own)["params"]["per_device_batch_size"] == 1


def test_an_own_model_may_need_any_param(cli):
    mine = {"extends": "llama3_1_8b_8192", "needs": {"load_parameters_path": "our checkpoint"}}
    recipe = cli.recipe(models={"mine": mine}, model="mine", accelerator="v6e-256")
    assert "Set params.load_parameters_path: our checkpoint" in cli.refusal("run", recipe)
