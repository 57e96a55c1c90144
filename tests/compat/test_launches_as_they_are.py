"""Launches in the shapes that tpu-recipes publishes either run as they are, or say how they differ."""

import subprocess
from pathlib import Path

import pytest

from tests.support.manifests import container_of, trainer_argv, trainer_env
from tests.support.source_trees import checkout

RUNNER = ("recipe", "benchmark_runner")
FLAGS = ("--project=proj", "--zone=us-east5-b", "--cluster_name", "xpk", "--device_type=v6e-256")
FLAGS += ("--base_output_directory=gs://out", "--run-id=r")
PUSHED = ("--base_docker_image", "example.com/maxtext")
CREATE = ("workload", "create", "--cluster=gke", "--project=proj", "--workload=w", "--tpu-type=v6e-8", "--command=true")
OLD_FLAG = "--2a886c8_chip_config_name=megachip_tccontrol"


@pytest.fixture
def dry(cli):
    """Returns the JobSet, and what was said."""
    return lambda *args: (cli.json(*args, "--dry-run")["items"][0], cli(*args, "--dry-run").stderr)


def test_the_runner_with_no_verb_does_what_xpk_does(cli, dry):
    jobset, said = dry(*RUNNER, *FLAGS, *PUSHED)
    assert jobset == dry(*RUNNER, "xpk", *FLAGS, *PUSHED)[0]
    assert "the image's libtpu is used" in said
    under_pathways = dry(*RUNNER, "--use_pathways", "true", "--pathways_proxy_image=p", *FLAGS, *PUSHED)[0]
    assert container_of(under_pathways, "pathways-proxy")["image"] == "p"
    assert "on-device" in cli(*RUNNER, "--help").stdout
    assert "No such command 'xkp'" in cli.refusal(*RUNNER, "xkp", *FLAGS)


def test_with_no_verb_a_date_installs_that_nightly(cli, dry):
    jobset, _ = dry(*RUNNER, *FLAGS, *PUSHED, "--libtpu_version=20241203")
    assert "libtpu-nightly==0.1.dev20241203" in trainer_argv(jobset)
    assert "libtpu-releases" in trainer_env(jobset)["PIP_FIND_LINKS"]
    assert trainer_env(jobset)["TPU_PREMAPPED_BUFFER_SIZE"] == "4294967296"
    assert "such as 20241119" in cli.refusal(*RUNNER, *FLAGS, *PUSHED, "--libtpu_version=latest", "--dry-run")


def test_with_the_verb_only_the_type_installs_a_nightly(dry):
    args = (*RUNNER, "xpk", *FLAGS, *PUSHED, "--libtpu_version=0.0.30.dev20251101+nightly")
    jobset, said = dry(*args)
    assert "PIP_FIND_LINKS" not in trainer_env(jobset)
    assert "the image's libtpu is used" in said
    assert "libtpu-wheels" in trainer_env(dry(*args, "--libtpu_type=nightly-libtpu")[0])["PIP_FIND_LINKS"]


@pytest.mark.parametrize(
    ("library", "model", "is_added", "is_warned_of"),
    [
        (None, "mistral_7b", False, True),
        (f'FLAGS = " {OLD_FLAG}"', "mistral_7b", True, False),
        ('FLAGS = ""', "mistral_7b", False, False),
        (None, "gpt_3_175b", False, False),
        (f'FLAGS = " {OLD_FLAG}"', "gpt_3_175b", False, False),
    ],
)
def test_the_flag_that_maxtext_dropped_follows_the_checkout(dry, library, model, is_added, is_warned_of):
    if library:
        Path("benchmarks").mkdir()
        Path("benchmarks/xla_flags_library.py").write_text(library)
    jobset, said = dry(*RUNNER, "xpk", *FLAGS, *PUSHED, f"--model_name={model}")
    assert (OLD_FLAG in trainer_env(jobset)["LIBTPU_INIT_ARGS"]) == is_added
    assert (f"--add-xla-flag={OLD_FLAG}" in said) == is_warned_of


def test_the_advised_flag_is_taken_and_ends_the_warning(dry):
    jobset, said = dry(*RUNNER, "xpk", *FLAGS, *PUSHED, "--model_name=mistral_7b", f"--add-xla-flag={OLD_FLAG}")
    assert OLD_FLAG in trainer_env(jobset)["LIBTPU_INIT_ARGS"]
    assert "January 2026" not in said


@pytest.mark.parametrize(
    ("args", "option"),
    [
        ((*CREATE, "--base-docker-image=my_base_image:v1"), "--base-docker-image"),
        ((*CREATE, "--docker-image=my_base_image:v1"), "--docker-image"),
        ((*RUNNER, *FLAGS, "--base_docker_image=my_base_image:v1"), "--base_docker_image"),
        (("run", "maxtext_tiny", "--set=image=my_base_image:v1", "--set=cluster={name: a, project: proj}"), "the key"),
    ],
)
def test_a_local_image_is_refused_with_the_push_to_make(cli, dry, args, option):
    for said in (cli.refusal(*args), dry(*args)[1]):
        assert "\n  docker tag my_base_image:v1 gcr.io/proj/my_base_image:v1\n" in said
        assert "\n  docker push gcr.io/proj/my_base_image:v1\n" in said
        assert f"gcr.io/proj/my_base_image:v1 as {option}" in said


@pytest.mark.parametrize(
    "image", ["python:3.10", "ubuntu", "owner/my_image", "localhost/a_b:test", "gcr.io/p/al_runner", "python:3_x"]
)
def test_an_image_that_a_cluster_can_pull_draws_no_warning(dry, image):
    assert "Warning" not in dry(*CREATE, f"--base-docker-image={image}")[1]


def test_a_base_image_that_may_be_local_draws_a_warning(dry):
    assert "docker push gcr.io/proj/my-base" in dry(*CREATE, "--base-docker-image=my-base")[1]


def test_an_image_need_not_be_pushed_for_this_machine_or_if_it_is_on_the_nodes(cli, dry):
    cli("run", cli.recipe(image="my_image", command=["sh", "-c", "exit 3"]), status=1)
    patch = "--set=cluster.pod_patch.trainer.spec.containers=[{name: trainer, imagePullPolicy: Never}]"
    assert dry(*CREATE, "--docker-image=my_image", patch)[1] == ""


@pytest.mark.parametrize(
    ("flags", "words", "remedy"),
    [
        (["--tpu-type=tpu7x-4x4x4"], "ran it twice", "--use-parallel-containers"),
        (["--tpu-type=tpu7x-4x4x4"], "ran it twice", "--no-use-parallel-containers"),
        (["--max-restarts=2"], "any failure causes a restart", "--restart-on-exit-codes=42"),
        (["--max-restarts=2"], "any failure causes a restart", "--restart-on-user-code-failure"),
        (["--reservation=mine"], "always select such nodes", "--reservation="),
        (["--command=python3 -m MaxText.train base.yml"], "slicebench import", "--command=python3 train.py"),
    ],
)
def test_a_difference_from_xpk_is_told_only_where_it_applies(dry, flags, words, remedy):
    args = (*CREATE, "--docker-image=example/i", "--no-dependency-auto-download", "--no-sandbox-kubeconfig", *flags)
    assert words in dry(*args)[1]
    assert dry(*args, remedy)[1] == ""


def test_files_that_xpk_would_treat_otherwise_are_named(cli, dry):
    tree = checkout(cli.folder / "tree")
    args = (*CREATE, "--script-dir=tree")
    (tree / ".gitignore").write_text("*.model\ndata/\n__pycache__\n")
    (tree / ".dockerignore").write_text("# Large\n.git\n/data/\n\nnotes/*\n!notes/keep.md\na**b\n")
    for name in ("data/big.npz", "src/__pycache__/speed.pyc", "notes/keep.md"):
        (tree / name).parent.mkdir()
        (tree / name).touch()
    assert "Warning" not in dry(*args)[1]

    (tree / "tokenizer.model").touch()
    (tree / "notes/private.md").touch()
    said = dry(*args)[1]
    assert "git ignores tokenizer.model, so" in said
    assert "the pods also get notes/private.md. " in said

    subprocess.run(["git", "add", "--force", "tokenizer.model"], cwd=tree, check=True)
    assert "Warning" not in dry(*args, "--set=source={folder: tree, exclude: [private.md]}")[1]


def test_a_model_that_only_older_maxtext_takes_runs_with_the_older_module(dry):
    args = (*RUNNER, *FLAGS, *PUSHED, "--device_type=v5p-1024", "--model_name=deepseek3_671b_v5p_1024")
    assert "--set maxtext.module=MaxText.train" in dry(*args)[1]
    assert "refused" not in dry(*args, "--set=maxtext.module=MaxText.train")[1]
