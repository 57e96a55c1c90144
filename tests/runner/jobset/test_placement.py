"""Where the pods that hold chips go, on clusters of several kinds."""

import pytest

from tests.runs.test_dry_runs import jobs, pod
from tests.support.dry_runs import without_the_cost

POLICY = "cloud.google.com/placement-policy-name"
TOPOLOGY = "cloud.google.com/gke-tpu-topology"
SLICE_TOPOLOGY = "cloud.google.com/gke-tpu-slice-topology"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
BASE = {"command": ["train"], "image": "example.com/trainer:1", "accelerator": "tpu7x-4x4x8"}

each_framework = pytest.mark.parametrize("framework", ["mcjax", "pathways"])


@pytest.fixture
def dry(cli):
    return lambda **keys: cli.json("run", cli.recipe(**BASE | keys), "--dry-run")["items"][0]


def job_on_chips(jobset):
    return jobset["spec"]["replicatedJobs"][-1]


def pod_annotations(jobset):
    return job_on_chips(jobset)["template"]["spec"]["template"]["metadata"].get("annotations", {})


def has_a_pool_for_each_slice(jobset):
    of_job = job_on_chips(jobset)["template"].get("metadata", {}).get("annotations", {})
    return EXCLUSIVE in jobset["metadata"]["annotations"] | of_job


@each_framework
@pytest.mark.parametrize(
    ("setting", "selected"), [(None, None), ("xpk", "tpu7x-256-4x4x8-placement-policy"), ("mine-1f", "mine-1f")]
)
def test_a_placement_policy_is_selected_only_when_asked_for(dry, framework, setting, selected):
    jobset = dry(framework=framework, cluster={"placement_policy": setting})
    assert pod(job_on_chips(jobset))["nodeSelector"].get(POLICY) == selected
    assert has_a_pool_for_each_slice(jobset)


def test_xpks_policy_is_no_setting_of_a_slice_that_needs_none(cli):
    """Otherwise every run of xpk's and MaxText's commands would differ from its earlier runs."""
    recipe = cli.recipe(**BASE | {"accelerator": "v6e-16"}, cluster={"placement_policy": "xpk", "context": "gke"})
    volume = "cluster.volumes=[{path: /results, pvc: results}]"
    printed = cli("run", recipe, "--dry-run", "--in-cluster", "--store", "/results/store", "--set", volume).stdout
    assert "head_node_pool" in printed
    assert "placement_policy" not in printed


@each_framework
def test_a_super_slice_spans_node_pools(dry, framework):
    jobset = dry(framework=framework, cluster={"slicing": "super", "queue": "q", "placement_policy": "xpk"})
    assert pod(job_on_chips(jobset))["nodeSelector"] == {"cloud.google.com/gke-tpu-accelerator": "tpu7x"}
    assert pod_annotations(jobset) == {SLICE_TOPOLOGY: "4x4x8"}
    assert not has_a_pool_for_each_slice(jobset)


@each_framework
@pytest.mark.parametrize(
    ("accelerator", "slices", "for_kueue"),
    [
        ("v6e-4x4", 1, {"podset-required-topology": "cloud.google.com/gke-tpu-slice-4x4-id"}),
        ("tpu7x-2x2x2", 1, {"podset-required-topology": "cloud.google.com/gke-tpu-partition-2x2x2-id"}),
        (
            "v6e-4x4",
            3,
            {"podset-slice-required-topology": "cloud.google.com/gke-tpu-slice-4x4-id", "podset-slice-size": "4"},
        ),
    ],
)
def test_a_sub_slice_shares_a_node_pool(dry, framework, accelerator, slices, for_kueue):
    jobset = dry(framework=framework, accelerator=accelerator, slices=slices, cluster={"slicing": "sub", "queue": "q"})
    wanted = {f"kueue.x-k8s.io/{name}": value for name, value in for_kueue.items()}
    assert pod_annotations(jobset) == {SLICE_TOPOLOGY: accelerator.partition("-")[2], **wanted}
    assert TOPOLOGY not in pod(job_on_chips(jobset))["nodeSelector"]
    assert not has_a_pool_for_each_slice(jobset)


def test_a_sites_slicing_leaves_other_hardware_alone(dry):
    assert pod_annotations(dry(accelerator="cpu-2x1", cluster={"slicing": "super"})) == {}


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"cluster": {"slicing": "sub"}}, "Set `cluster.queue`"),
        ({"accelerator": "tpu7x-2x2x4"}, "joins cubes of 4x4x4 chips"),
        ({"accelerator": "v5p-128"}, "is for tpu7x, and not for v5p-128"),
        ({"accelerator": "v5p-128", "cluster": {"slicing": "sub", "queue": "q"}}, "is for v6e and tpu7x"),
        ({"workload_name": "n" * 29}, "at most 28 characters"),
    ],
)
def test_slices_that_cannot_be_made_are_refused(cli, keys, complaint):
    recipe = cli.recipe(**BASE | {"cluster": {"slicing": "super", "queue": "q"}} | keys)
    assert complaint in " ".join(cli.refusal("run", recipe, "--dry-run").split())


@each_framework
@pytest.mark.parametrize(
    ("cluster", "label"),
    [
        ({"flex_start": True}, "cloud.google.com/gke-flex-start"),
        ({"node_selector": {"cloud.google.com/gke-queued": "true"}}, "cloud.google.com/gke-queued"),
    ],
)
def test_pods_on_flex_start_nodes_tolerate_their_taint(dry, framework, cluster, label):
    spec = pod(job_on_chips(dry(framework=framework, cluster=cluster)))
    assert spec["nodeSelector"][label] == "true"
    assert {"key": "cloud.google.com/gke-queued", "operator": "Exists"} in spec["tolerations"]


@each_framework
def test_with_the_settings_for_autopilot_nothing_reaches_into_the_host(dry, framework):
    jobset = dry(framework=framework, cluster={"privileged": False, "host_network": False, "head_node_pool": None})
    for job in jobs(jobset).values():
        assert pod(job)["hostNetwork"] is False
    for word in ("privileged", "hostPath", "hostPort"):
        assert word not in str(jobset)


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"accelerator": "v6e-4"}, "Multislice only on node pools of several hosts"),
        ({"accelerator": "b200-8"}, "No fast network is set up"),
        ({"accelerator": "b200-8", "env": {"NCCL_DEBUG": "INFO"}}, "No fast network is set up"),
    ],
)
def test_several_hosts_with_no_fit_network_get_a_warning(cli, keys, warning):
    recipe = cli.recipe(**BASE | keys)
    assert warning in " ".join(cli("run", recipe, "--dry-run", "--set", "slices=2").stderr.split())
    assert without_the_cost(cli("run", recipe, "--dry-run").stderr) == ""


@pytest.mark.parametrize(
    "keys",
    [
        {"env": {"NCCL_NET": "Socket"}},
        {"cluster": {"resources": {"trainer": {"vpc.amazonaws.com/efa": 32}}}},
        {"cluster": {"pod_patch": {"trainer": {"metadata": {"annotations": {"networking.gke.io/interfaces": "[]"}}}}}},
    ],
)
def test_gpu_hosts_whose_network_was_chosen_get_none(cli, keys):
    recipe = cli.recipe(**BASE | {"accelerator": "b200-8", "slices": 2} | keys)
    assert without_the_cost(cli("run", recipe, "--dry-run").stderr) == ""
