"""The JobSets of Pathways, and the warnings about its settings."""

import json

import pytest

from tests.runs.test_dry_runs import containers, env, jobs, pod
from tests.support.dry_runs import without_the_cost

PUBLIC = "us-docker.pkg.dev/cloud-tpu-v2-images/cloud-pathways"
EARLY = "us-docker.pkg.dev/cloud-tpu-v2-images/pathways"
SIDECAR = f"{PUBLIC}/colocated_python_sidecar"
INSECURE = "IFRT_PROXY_USE_INSECURE_GRPC_CREDENTIALS"
SERVERS = ("pathways-rm", "pathways-proxy", "pathways-worker")
BASE = {
    "command": ["train"],
    "image": "example.com/trainer:1",
    "accelerator": "v6e-16",
    "slices": 2,
    "output_dir": "gs://bucket/runs",
}


@pytest.fixture
def dry(cli):
    """Returns the JobSets of a Pathways recipe with these keys, and what the dry run said."""

    def dry(**keys):
        if "framework" not in keys.get("matrix", {}):
            keys["framework"] = "pathways"
        result = cli("run", cli.recipe(**BASE | keys), "--dry-run", "--json")
        return json.loads(result.stdout)["items"], " ".join(without_the_cost(result.stderr).split())

    return dry


def scratch_folders(jobsets):
    folders = set()
    for jobset in jobsets:
        for name in SERVERS:
            [flag] = [arg for arg in containers(jobset)[name]["args"] if arg.startswith("--gcs_scratch_location=")]
            folders.add(flag.partition("=")[2])
    return folders


def test_the_usual_recipe_gets_no_warning(dry):
    assert dry()[1] == ""


def test_trials_runs_and_recipes_share_one_scratch_folder(dry):
    first, _ = dry(name="first", repeats=3, matrix={"slices": [1, 2]})
    second, _ = dry(name="second", output_dir="gs://bucket/some/other/folder/")
    assert scratch_folders([*first, *second]) == {"gs://bucket/pathways-scratch"}


@pytest.mark.parametrize(
    ("keys", "folder"),
    [
        ({"pathways": {"scratch": "gs://mine/tmp/"}}, "gs://mine/tmp"),
        ({"output_dir": "/mnt/runs"}, "gs://cloud-pathways-staging/tmp"),
        ({"compare_by": "first_step", "pathways": {"cold_cache": False}}, "gs://bucket/pathways-scratch"),
    ],
)
def test_another_scratch_folder_is_shared_too(dry, keys, folder):
    assert scratch_folders(dry(repeats=2, **keys)[0]) == {folder}


@pytest.mark.parametrize("keys", [{"compare_by": "first_step"}, {"pathways": {"cold_cache": True}}])
def test_a_cold_cache_has_a_folder_for_each_trial_and_no_lifecycle_rule(dry, keys):
    jobsets, _ = dry(repeats=3, **keys)
    assert len(scratch_folders(jobsets)) == 3
    without_rules = [name for name in SERVERS if "--enable_gcs_olm=false" in containers(jobsets[0])[name]["args"]]
    assert without_rules == ["pathways-rm", "pathways-worker"]


def test_the_head_starts_before_the_workers(dry):
    [jobset], _ = dry()
    assert jobset["spec"]["startupPolicy"] == {"startupPolicyOrder": "InOrder"}
    assert list(jobs(jobset)) == ["pathways-head", "worker"]


@pytest.mark.parametrize(
    ("keys", "flag"),
    [
        ({"pathways": {"elastic_slices": 2}}, "--num_elastic_slices=2"),
        ({"pathways": {"elastic_slices": 2, "jax_version": "0.11.1"}}, "--num_elastic_instances=2"),
        (
            {"pathways": {"elastic_slices": 2}, "xla_flags": {"proxy": {"add": ["--num_elastic_instances=1"]}}},
            "--num_elastic_instances=1",
        ),
    ],
)
def test_every_slice_may_be_elastic_and_the_proxy_is_told_once(dry, keys, flag):
    [jobset], _ = dry(**keys)
    assert [arg for arg in containers(jobset)["pathways-proxy"]["args"] if "elastic" in arg] == [flag]
    assert jobs(jobset)["worker"]["template"]["spec"]["podReplacementPolicy"] == "Failed"


def test_more_elastic_slices_than_slices_are_refused(cli):
    recipe = cli.recipe(**BASE, framework="pathways", pathways={"elastic_slices": 3})
    assert "at most the number of slices, 2" in cli.refusal("run", recipe, "--dry-run")


@pytest.mark.parametrize(
    ("pathways", "server", "proxy"),
    [
        ({}, f"{EARLY}/server:latest", f"{EARLY}/proxy_server:latest"),
        ({"jax_version": "0.12.0.1"}, f"{PUBLIC}/server:jax-0.12.0.1", f"{PUBLIC}/proxy_server:jax-0.12.0.1"),
        ({"jax_version": "0.9.2"}, f"{EARLY}/server:jax-0.9.2", f"{EARLY}/proxy_server:jax-0.9.2"),
        ({"jax_version": "0.11.1", "server_image": "own:1"}, "own:1", f"{PUBLIC}/proxy_server:jax-0.11.1"),
        (
            {"jax_version": "0.11.1", "proxy_image": f"{EARLY}/proxy_server:latest"},
            f"{PUBLIC}/server:jax-0.11.1",
            f"{EARLY}/proxy_server",
        ),
        ({"colocated_python_image": SIDECAR}, f"{PUBLIC}/server:latest", f"{PUBLIC}/proxy_server:latest"),
        (
            {"colocated_python_image": f"{SIDECAR}:20261108-jax_0.11.1", "jax_version": "0.11.1"},
            f"{PUBLIC}/server:20261108-jax_0.11.1",
            f"{PUBLIC}/proxy_server:20261108-jax_0.11.1",
        ),
    ],
)
def test_the_servers_images_follow_the_jax_version_and_the_sidecar(dry, pathways, server, proxy):
    [jobset], said = dry(pathways=pathways)
    assert [containers(jobset)[name]["image"] for name in SERVERS] == [server, proxy, server]
    assert said == ""


@pytest.mark.parametrize("folder", [None, "/tmp/sidecar", "/dev/shm"])
def test_the_worker_and_the_sidecar_share_a_folder_in_memory(dry, folder):
    flag = "--cloud_pathways_sidecar_shm_directory"
    flags = {"worker": {"add": [f"{flag}={folder}"]}} if folder else {}
    [jobset], _ = dry(pathways={"colocated_python_image": SIDECAR}, xla_flags=flags)
    folder = folder or "/tmp/shared-memory"

    assert [arg for arg in containers(jobset)["pathways-worker"]["args"] if flag in arg] == [f"{flag}={folder}"]
    volumes = {volume["name"]: volume for volume in pod(jobs(jobset)["worker"])["volumes"]}
    mounted = set()
    for name in ("pathways-worker", "colocated-python-sidecar"):
        container = containers(jobset)[name]
        assert env(container)["CLOUD_PATHWAYS_SIDECAR_SHM_DIRECTORY"] == folder
        [mount] = [mount for mount in container["volumeMounts"] if mount["mountPath"] == folder]
        mounted.add(mount["name"])
    [shared] = mounted
    assert volumes[shared]["emptyDir"] == {"medium": "Memory"}


@pytest.mark.parametrize("insecure", [False, True])
def test_authentication_is_off_only_by_choice_and_then_on_both_sides(dry, insecure):
    [jobset], said = dry(cluster={"host_network": False}, pathways={"insecure_grpc": insecure})
    without = {name for name, container in containers(jobset).items() if env(container).get(INSECURE) == "true"}
    assert without == ({"trainer", "pathways-proxy"} if insecure else set())
    assert ("pathways.insecure_grpc: true" in said) is not insecure


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"env": {INSECURE: "true"}}, "only one of the trainer and the proxy"),
        ({"pathways": {"colocated_python_image": "own:1"}}, "same Pathways release"),
        ({"pathways": {"colocated_python_image": SIDECAR, "server_image": "own:1"}}, "and not with own:1"),
        ({"pathways": {"jax_version": "0.11.1", "server_image": "a", "proxy_image": "b"}}, "has no effect"),
        ({"pathways": {"jax_version": "0.11.1", "colocated_python_image": f"{SIDECAR}:jax-0.12.0"}}, "for JAX 0.12.0"),
        ({"pathways": {"server_image": f"{PUBLIC}/server:jax-0.11.1"}}, "Set `pathways.proxy_image` too"),
        ({"pathways": {"elastic_slices": 2}, "duration": "2d"}, "Raise `pathways.max_slice_restarts`"),
        ({"accelerator": "tpu7x-128", "containers_per_host": 2}, "no effect under Pathways"),
    ],
)
def test_settings_that_do_not_fit_together_get_a_warning(dry, keys, warning):
    assert warning in dry(**keys)[1]


@pytest.mark.parametrize(
    ("keys", "warnings"),
    [
        ({"matrix": {"framework": ["mcjax", "pathways"], "slices": [1, 2]}}, 1),
        ({"matrix": {"framework": ["pathways", "mcjax"]}}, 1),
        ({"matrix": {"framework": ["mcjax", "pathways"]}, "pathways": {"jax_version": "0.11.1"}}, 0),
        ({"matrix": {"slices": [1, 2], "framework": ["mcjax", "pathways"]}, "compare": "slices"}, 0),
        ({"matrix": {"framework": ["mcjax", "pathways"]}, "accelerator": "cpu-2x1"}, 0),
    ],
)
def test_a_comparison_of_the_frameworks_says_once_that_it_also_compares_compilers(dry, keys, warnings):
    assert dry(**keys)[1].count("also compares two compilers") == warnings


def test_a_libtpu_of_its_own_makes_mcjax_another_compiler_although_the_servers_are_pinned(cli):
    sides = {"mcjax": {"libtpu": "0.0.40"}, "pathways": {"framework": "pathways"}}
    recipe = cli.recipe(**BASE, pathways={"jax_version": "0.11.1"}, matrix={"side": sides})
    assert "and libtpu 0.0.40" in " ".join(cli("run", recipe, "--dry-run").stderr.split())
