"""Every way in calls one launch, so the same recipe gets the same checks and the same warnings."""

import logging

import pytest
from click.testing import CliRunner

import benchmarks

GPU_FLAG = "--xla_gpu_a=1"
# With no image, real data and no place for it, no bucket and a flag for other hardware, this has four warnings.
MODEL = {"framework": "pathways", "accelerator": "v6e-256", "model": "llama2_70b_4096_sc_real_data_tfds"}
COMMAND = {"framework": "pathways", "accelerator": "v6e-256", "command": ["bash", "-c", "train"], "image": "trainer"}


def warnings_in(text):
    return [line for line in text.splitlines() if line.startswith("Warning: ")]


def logged_warnings(caplog):
    records = [record for record in caplog.records if record.name == "slicebench"]
    return [record.message for record in records if record.levelno == logging.WARNING]


def dry_run_warnings(cli, *words):
    return warnings_in(cli(*words, f"--add-xla-flag={GPU_FLAG}", "--dry-run").stderr)


def test_a_model_gets_the_same_warnings_through_every_way_in(cli, caplog):
    recipe = cli.recipe(**MODEL, output_dir="/out")
    expected = dry_run_warnings(cli, "run", recipe)
    for words in ("names no image", "a real run would be refused", "scratch files", GPU_FLAG.partition("=")[0]):
        assert any(words in warning for warning in expected), words

    benchmarks.dry_run(recipe, add_xla_flags=[GPU_FLAG])
    assert logged_warnings(caplog) == [warning.replace("--add-xla-flag", "add_xla_flags") for warning in expected]

    own_module = benchmarks.recipe_main(benchmarks.Recipe(**MODEL, output_dir="/out"))
    assert warnings_in(CliRunner().invoke(own_module, [f"--add-xla-flag={GPU_FLAG}", "--dry-run"]).stderr) == expected

    assert dry_run_warnings(cli, "soak", recipe, "--duration=1h") == expected
    assert dry_run_warnings(cli, "flags", "ablate", recipe, "--only=xla_gpu_a") == expected

    maxtext_flags = (
        "--device_type=v6e-256",
        f"--selected_model_names={MODEL['model']}",
        "--selected_model_framework=pathways",
        "--set=output_dir=/out",
    )
    assert dry_run_warnings(cli, "recipe", "pw_mcjax_benchmark_recipe", *maxtext_flags) == expected

    runner_flags = ("--device_type=v6e-256", f"--model_name={MODEL['model']}", "--base_output_directory=/out")
    assert dry_run_warnings(cli, "recipe", "benchmark_runner", "xpk", "--use_pathways=true", *runner_flags) == expected


def test_a_command_gets_the_same_warnings_from_xpks_verb(cli):
    expected = dry_run_warnings(cli, "run", cli.recipe(**COMMAND))
    assert len(expected) == 2
    xpk_flags = ("--workload=w", "--tpu-type=v6e-256", "--docker-image=trainer", "--command=train")
    assert dry_run_warnings(cli, "workload", "create-pathways", *xpk_flags) == expected


def test_a_supervisor_only_adds_warnings_of_its_own(cli):
    recipe = cli.recipe(**MODEL, time_limit="1h")
    expected = dry_run_warnings(cli, "run", recipe)
    supervised = ("--store=gs://bucket/runs", "--supervisor-image=supervisor")
    assert dry_run_warnings(cli, "run", recipe, "--in-cluster", *supervised) == expected
    assert dry_run_warnings(cli, "schedule", "create", recipe, "--cron=@daily", *supervised) == expected


def test_a_real_run_gives_the_same_warnings_from_python(cli, caplog):
    recipe = cli.fake_recipe(repeats=1, output_dir="gs://no-credentials/out", xla_flags={"add": GPU_FLAG})
    expected = warnings_in(cli("run", recipe).stderr)
    assert len(expected) == 2
    assert "Cannot check the output bucket gs://no-credentials" in expected[1]
    benchmarks.run(recipe)
    assert logged_warnings(caplog) == expected


def test_restarts_that_would_lose_their_checkpoints_are_warned_of_without_soak(cli):
    keys = {"image": "trainer", "checkpoints": {}, "cluster": {"context": "gke"}}
    assert "checkpoints go with their pod" in cli("run", cli.recipe(**keys, max_restarts=1), "--dry-run").stderr
    assert "checkpoints go with their pod" not in cli("run", cli.recipe(**keys), "--dry-run").stderr


def test_a_cluster_with_no_image_is_refused_before_it_is_contacted(cli):
    recipe = cli.fake_recipe(cluster={"context": "absent"})
    assert "needs an image" in cli.refusal("run", recipe)
    with pytest.raises(benchmarks.InputError, match="needs an image"):
        benchmarks.run(recipe)


@pytest.mark.parametrize("option", ["--in-cluster", "--detach"])
def test_a_bisection_by_check_prints_its_answer_wherever_trials_would_go(cli, option):
    recipe = cli.fake_recipe(xla_flags={"add": ["--xla_backend_optimization_level=2", "--xla_no_such_flag=1"]})
    assert "--xla_no_such_flag=1" in cli("flags", "bisect", recipe, "--by=check", option).stdout
