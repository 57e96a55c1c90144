"""MaxText's command lines, by their dry runs."""

import subprocess
import sys

import pytest

RECIPE = ("recipe", "pw_mcjax_benchmark_recipe")
CLUSTER = ("--cluster_name=gke", "--project=proj", "--zone=us-east5-b", "--device_type=v6e-256", "--runner=example/mt")
TRILLIUM = (
    *("xpk", "--project=proj", "--zone=us-east5-b", "--device_type=v6e-256", "--num_slices=2", "--cluster_name=gke"),
    *("--base_output_directory=gs://out", "--model_name=gpt_3_175b_bf16"),
)


def pods(jobset):
    return [job["template"]["spec"]["template"]["spec"] for job in jobset["spec"]["replicatedJobs"]]


def containers(jobset):
    return {it["name"]: it for pod in pods(jobset) for it in (*pod.get("initContainers", ()), *pod["containers"])}


def cell(jobset):
    words = containers(jobset)["trainer"]["command"]
    model = next((word.removeprefix("model_name=") for word in words if word.startswith("model_name=")), None)
    framework = "pathways" if "pathways-proxy" in containers(jobset) else "mcjax"
    return framework, model, jobset["spec"]["replicatedJobs"][-1]["replicas"]


@pytest.fixture
def dry(cli):
    return lambda *args: cli.json(*args, "--dry-run")["items"]


def test_every_flag_reaches_its_place(dry):
    (jobset,) = dry(
        *(*RECIPE, *CLUSTER, "--user=Alice", "--priority", "very high", "--selected_model_framework=pathways"),
        *("--server_image=s", "--proxy_image=p", "--colocated_python_image=c", "--benchmark_steps=7"),
        *("--worker_flags", " --w1=1  --w2=2", "--proxy_flags=--p=1", "--server_flags=--s=1", "--no-headless"),
        *("--selected_model_names=llama2_7b_4096", "--num_slices_list=3", "--max_restarts=4", "--workload_id=mine"),
        *("--xpk_path=~/xpk", "--skip-validation", "--bq_enable=false"),
    )
    found, labels = containers(jobset), jobset["metadata"]["labels"]
    assert jobset["metadata"]["name"] == "mine"
    assert (labels["slicebench/user"], labels["kueue.x-k8s.io/queue-name"]) == ("Alice", "multislice-queue")
    assert cell(jobset) == ("pathways", "llama2-7b", 3)
    assert {name: it["image"] for name, it in found.items()} == {
        "trainer": "example/mt",
        "pathways-proxy": "p",
        "pathways-rm": "s",
        "pathways-worker": "s",
        "colocated-python-sidecar": "c",
    }
    own = {"--w1=1", "--w2=2", "--p=1", "--s=1"}
    assert {name: own & set(it["args"]) for name, it in found.items() if "args" in it} == {
        "pathways-worker": {"--w1=1", "--w2=2"},
        "pathways-proxy": {"--p=1"},
        "pathways-rm": {"--s=1"},
    }
    assert {pod["priorityClassName"] for pod in pods(jobset)} == {"very-high"}
    assert jobset["spec"]["failurePolicy"]["maxRestarts"] == 4
    assert "steps=7" in found["trainer"]["command"]
    assert any(it.startswith("base_output_directory=gs://alice-us-east5/alice/") for it in found["trainer"]["command"])


@pytest.mark.parametrize(
    ("flag", "cells"),
    [
        ("--device_type=v6e-256", {("mcjax", "llama3.1-8b", 1), ("pathways", "llama3.1-8b", 1)}),
        ("--cluster_name=gke", {("mcjax", "llama3.1-8b", 1), ("pathways", "llama3.1-8b", 1)}),
        ("--selected_model_names=llama2_7b_v5e_256", {("mcjax", "llama2-7b", 1), ("pathways", "llama2-7b", 1)}),
        ("--num_slices_list=8", {("mcjax", None, 8), ("mcjax", None, 1)}),  # the stand-in is one process
    ],
)
def test_a_lone_flag_is_heeded(dry, flag, cells):
    assert set(map(cell, dry(*RECIPE, flag))) == cells


def test_a_cluster_brings_no_placeholder_project_or_image(cli):
    result = cli(*RECIPE, "--cluster_name=gke", "--dry-run")
    assert "names no image" in result.stderr
    assert "tpu-v5-lite-podslice" in result.stdout and "cloud-tpu-cluster" not in result.stdout
    assert "--runner" in cli.refusal(*RECIPE, "--cluster_name=gke")


def test_a_cluster_of_cpus_keeps_the_builtin_trainer(dry):
    for jobset in dry(*RECIPE, "--context=test", "--device_type=cpu-2x1"):
        assert "benchmarks.trainers.transformer" in containers(jobset)["trainer"]["command"]
        assert "kueue.x-k8s.io/queue-name" not in jobset["metadata"]["labels"]


def test_a_trainer_that_is_chosen_gets_no_default_model(dry):
    (jobset,) = dry(*RECIPE, *CLUSTER, "--selected_model_framework=mcjax", "--set=command=[train]")
    trainer = containers(jobset)["trainer"]
    assert trainer["command"] == ["train"]
    assert not {"LIBTPU_INIT_ARGS", "SLICEBENCH_PARAMS"} & {entry["name"] for entry in trainer["env"]}


def test_the_sites_file_beats_upstreams_defaults_and_loses_to_flags(cli, dry, monkeypatch):
    site = cli.recipe(file="site.yaml", cluster={"queue": "ours", "priority": "low"}, output_dir="gs://site")
    monkeypatch.setenv("SLICEBENCH_CONFIG", site)
    (jobset,) = dry(*RECIPE, *CLUSTER, "--selected_model_framework=mcjax", "--priority=high")
    assert jobset["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "ours"
    assert pods(jobset)[0]["priorityClassName"] == "high"
    assert "base_output_directory=gs://site/" in " ".join(containers(jobset)["trainer"]["command"])


def test_each_framework_may_have_its_own_models_and_names_stay_distinct(dry):
    models = "--selected_model_names=llama3_8b_8192,Pathways:llama2_7b_4096,mcjax:mistral_7b"
    jobsets = dry(*RECIPE, *CLUSTER, models, "--num_slices_list=1,2", "--workload_id=sweep")
    wanted = [("pathways", "llama3-8b"), ("pathways", "llama2-7b"), ("mcjax", "llama3-8b"), ("mcjax", "mistral-7b")]
    assert sorted(map(cell, jobsets)) == sorted((*it, slices) for it in wanted for slices in (1, 2))
    names = {it["metadata"]["name"] for it in jobsets}
    assert len(names) == 8 and all(name.startswith("sweep-") for name in names)


def test_temp_key_fixes_the_names(dry):
    first, again, other = (dry(*RECIPE, *CLUSTER, f"--temp_key={key}") for key in ("abc", "abc", "xyz"))
    assert first == again
    assert not {it["metadata"]["name"] for it in first} & {it["metadata"]["name"] for it in other}


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["--selected_model_framework=pathway"], "Did you mean pathways"),
        (["--selected_model_names=llama3_1_8b_819"], "llama3_1_8b_8192"),
        (["--selected_model_names=mcjax:default_32", "--selected_model_framework=pathways"], "not selected"),
        (["--selected_model_names=mcjax:default_32", "--selected_model_framework=pathways,mcjax"], "no model for"),
        (["--num_slices_list=1,x"], "'x' is not a number"),
        (["--num_slices_list=0"], "--num_slices_list"),
        (["--num_slices_list="], "empty"),
        (["--worker_flags=--x=1", "--selected_model_framework=mcjax"], "none has a worker"),
        (["--headless", "--selected_model_framework=mcjax"], "Pathways alone"),
        (["--bq_enable=true", "--bq_db_project=p"], "--bq_db_dataset"),
        (["--bq_enable", "--bq_db_project=p", "--bq_db_dataset=d", "--detach"], "slicebench export"),
        (["--temp_key=a", "--run-id=b"], "both name the run"),
        (["--delete"], "needs a cluster"),
        (["--device_type=v6e-255"], "v6e-256"),
    ],
)
def test_bad_flags_are_refused(cli, args, complaint):
    assert complaint in cli.refusal(*RECIPE, *args, "--dry-run")


def test_bigquery_is_checked_first_and_gets_failed_trials_too(cli, monkeypatch):
    calls = []
    monkeypatch.setattr("benchmarks.reports.bigquery.check_bigquery", lambda *table: calls.append(table))
    monkeypatch.setattr(
        "benchmarks.reports.bigquery.export_to_bigquery",
        lambda run, *table: calls.append((*table, [run.trial(it).summary().state for it in run.trial_ids()])),
    )
    one_failure = ("--set=command=[sh, -c, exit 3]", "--set=repeats=1", "--selected_model_framework=mcjax")
    cli(*RECIPE, *one_failure, "--bq_enable=True", "--bq_db_project=p", "--bq_db_dataset=d", status=1)
    assert calls == [("p", "d"), ("p", "d", ["failed"])]


@pytest.mark.parametrize("args", [(*RECIPE, "--headless"), ("recipe", "pw_headless_mode")])
def test_headless_has_servers_alone(cli, dry, args):
    (jobset,) = dry(*args, "--user=alice")
    assert "needs a cluster" in cli.refusal(*args)
    assert containers(jobset).keys() == {"pathways-proxy", "pathways-rm", "pathways-worker"}
    if "pw_headless_mode" in args:
        assert (jobset["metadata"]["name"], jobset["spec"]["replicatedJobs"][1]["replicas"]) == ("alice-headless", 2)


def test_the_remote_python_recipe_needs_and_adds_its_sidecar(cli, dry):
    assert "--colocated_python_image" in cli.refusal("recipe", "pw_remote_python_recipe", "--dry-run")
    (jobset,) = dry("recipe", "pw_remote_python_recipe", *CLUSTER, "--colocated_python_image=side")
    assert containers(jobset)["colocated-python-sidecar"]["image"] == "side"
    assert "steps=1000000" in containers(jobset)["trainer"]["command"]


def test_a_published_trillium_command_runs_as_a_module(tmp_path):
    argv = [sys.executable, "-m", "benchmarks.benchmark_runner", *TRILLIUM, "--base_docker_image=maxtext_base_image"]
    result = subprocess.run([*argv, "--dry-run"], capture_output=True, text=True, check=True, cwd=tmp_path)
    assert "model_name=gpt3-175b" in result.stdout and "replicas: 2" in result.stdout
    assert "not layered" in result.stderr and "Push it once" in result.stderr


def test_maxtexts_local_image_gives_way_to_the_sites(cli, dry, monkeypatch):
    args = ("recipe", "benchmark_runner", *TRILLIUM, "--base_docker_image=maxtext_base_image")
    assert "Push it once" in cli.refusal(*args)
    monkeypatch.setenv("SLICEBENCH_CONFIG", cli.recipe(file="site.yaml", image="example/pushed"))
    assert containers(dry(*args)[0])["trainer"]["image"] == "example/pushed"


def test_benchmark_runner_takes_pathways_flags_on_either_side_of_the_verb(cli, dry):
    pathways = ("--use_pathways=True", "--pathways_runner_image=r", "--pathways_server_image=s")
    before = dry("recipe", "benchmark_runner", *pathways, *TRILLIUM, "--run-id=x")
    assert before == dry("recipe", "benchmark_runner", *TRILLIUM, *pathways, "--run-id=x")
    assert [containers(before[0])[name]["image"] for name in ("trainer", "pathways-rm")] == ["r", "s"]
    assert "--use_pathways" in cli.refusal("recipe", "benchmark_runner", *TRILLIUM, pathways[1], "--dry-run")


def test_benchmark_runner_installs_the_libtpu_that_is_named(cli, dry):
    args = ("recipe", "benchmark_runner", *TRILLIUM, "--libtpu_type=nightly-libtpu")
    assert "0.0.46" in " ".join(containers(dry(*args, "--libtpu_version=0.0.46")[0])["trainer"]["command"])
    assert "--libtpu_version" in cli.refusal(*args, "--dry-run")
    assert "TPU_LIBRARY_PATH" in cli.refusal(*args, "--libtpu_type=custom", "--dry-run")
