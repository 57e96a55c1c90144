"""Recipes as the real webhook sees them, the user's own code in pods, and Trainium's ranks."""

import json
import random
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.catalogue import built_in_models
from benchmarks.spec.layers import bundled_recipes
from runner.kubernetes import Api
from runner.kubernetes.checks import _validate
from runner.settings import Cluster
from tests.conftest import ROOT
from tests.support.manifests import home_of
from tests.support.source_trees import TRAIN, checkout
from tests.system.cluster.testbed.host import locked
from tests.system.cluster.testbed.images import push
from tests.system.cluster.testbed.layout import NODES, STATE

LONG = "A very long name, with Capitals_and spaces " * 5


@pytest.fixture
def where(cluster, namespace):
    return {"kubeconfig": str(cluster.kubeconfig), "context": cluster.context, "namespace": namespace}


@pytest.fixture
def accept(where):
    """A server-side dry run of each JobSet, and of its Jobs."""

    def accept(jobsets):
        with ThreadPoolExecutor(4) as threads:
            assert set(threads.map(lambda jobset: _validate(api, jobset), jobsets)) == {None}

    api = Api(Cluster(**where))
    yield accept
    api.close()


def test_the_webhook_accepts_every_model_under_both_frameworks(cli, where, accept):
    cases = {name: {"model": name, **home_of(model)} for name, model in built_in_models().items()}
    matrix = {"case": cases, "framework": ["mcjax", "pathways"]}
    recipe = cli.recipe(name=LONG, image="example.com/maxtext:1", cluster=where, matrix=matrix)
    jobsets = cli.json("run", recipe, "--dry-run")["items"]
    assert len({jobset["metadata"]["name"] for jobset in jobsets}) == 2 * len(cases)
    accept(jobsets)


def test_the_webhook_accepts_every_bundled_recipe(cli, namespace, accept):
    accepted = set()
    for recipe, path in bundled_recipes().items():
        if "architecture" in path.read_text():  # for `estimate` alone
            continue
        for name in (recipe, LONG):
            settings = (f"name={name}", f"cluster.namespace={namespace}", "repeats=1")
            accept(cli.json("run", recipe, "--dry-run", *(f"--set={it}" for it in settings))["items"])
        accepted.add(recipe)
    assert accepted >= {"neuron_fuji", "fuji_70b_trn2", "llama2_7b_h100", "llama3_1_70b_ironwood"}


@pytest.mark.parametrize("framework", ["mcjax", "pathways"])
def test_an_uncommitted_edit_runs_in_the_pod(cli, cluster, namespace, where, framework):
    tree = checkout(cli.folder / "tree")
    (tree / "src" / "speed.py").write_text("SECONDS = 7\nprint('an uncommitted edit')\n")
    (tree / "three-parts.bin").write_bytes(random.Random(0).randbytes(2_500_000))
    recipe = cli.recipe(
        command=["python3", *TRAIN],
        source="tree",
        after="echo after $SLICEBENCH_EXIT_STATUS $(wc -c < three-parts.bin)",
        image=cluster.image,
        framework=framework,
        accelerator="v6e-8",
        cluster={
            **where,
            "resources": {role: {"cpu": None, "memory": None} for role in ("trainer", "proxy", "server")},
        },
        pathways={"server_image": cluster.pathways_image, "proxy_image": cluster.pathways_image},
        grace_period=1,
        time_limit=240,
    )
    with locked(STATE / "tpu.lock"):
        [variant] = cli.json("run", recipe, "--run-id", "edit")["variants"]
    assert variant["step_time_s"] == pytest.approx(7, rel=0.01)
    logs = cli("logs", "edit").stdout
    assert "an uncommitted edit" in logs
    assert "after 0 2500000" in logs

    def left():
        return cluster.core.list_namespaced_config_map(namespace, label_selector="slicebench/run").items

    cluster.wait_for("the ConfigMaps to go with their JobSet", lambda: not left())


def test_a_tag_that_moved_runs_its_new_build_on_a_node_that_has_the_old(cli, namespace, where):
    image, node = f"localhost/{namespace}:nightly", {"kubernetes.io/hostname": NODES[0].name}
    recipe = cli.fake_recipe(image=image, cluster={**where, "node_selector": node})
    for build in ("monday", "tuesday"):
        push(image, f"SAY=built on {build}")
        cli("run", recipe, "--run-id", build)
        assert f"built on {build}" in cli("logs", build).stdout


def test_too_much_source_is_refused_before_anything_is_sent(cli, cluster, namespace, where, monkeypatch):
    checkout(cli.folder / "tree")
    recipe = cli.recipe(command=["true"], source="tree", image=cluster.image, cluster=where, repeats=20)
    monkeypatch.setattr("benchmarks.runs.admission._MOST_SOURCE_SENT_AT_ONCE", 2000)
    assert "a copy for each trial" in cli.refusal("run", recipe, "--detach")
    monkeypatch.setattr("runner.kubernetes.delivery.LARGEST_ON_A_CLUSTER", 100)
    assert "exclude" in cli.refusal("run", recipe)
    assert not cluster.batch.list_namespaced_job(namespace).items


@pytest.mark.parametrize("output_dir", [None, "/out/results"], ids=["pod's disk", "volume"])
def test_two_trainium_hosts_get_their_ranks_flags_and_folder(cli, cluster, where, host_dir, output_dir):
    (host_dir / "given").mkdir()
    recipe = cli.recipe(
        extends="neuron_fuji",
        accelerator="trn2.48xlarge",
        slices=2,
        steps=5,
        image=cluster.image,
        source={"folder": str(ROOT / "tests/support"), "exclude": ["test_*"]},
        axlearn={"launcher": "axlearn_standin"},
        env={"GIVEN": "/out/given"},
        output_dir=output_dir,
        cluster={**where, "volumes": [{"path": "/out", "host_path": str(host_dir)}]},
        grace_period=1,
        time_limit=240,
    )
    with locked(STATE / "tpu.lock"):
        [variant] = cli.json("run", recipe, "--set", "compiler=concat_graphs")["variants"]
    [trial] = variant["trials"]
    assert (trial["state"], trial["steps"], trial["loss"]) == ("succeeded", 5, 2.995)
    assert bool(list(host_dir.glob("results/*/*/trainer_config"))) == bool(output_dir)

    given = [json.loads((host_dir / "given" / f"{rank}.json").read_text()) for rank in (0, 1)]
    lead = given[0]["env"]["DISTRIBUTED_COORDINATOR"].partition(":")[0]
    assert "-slice-0-0." in lead
    for rank, process in enumerate(given):
        env = process["env"]
        assert env["NEURON_PJRT_PROCESS_INDEX"] == env["PROCESS_ID"] == str(rank)
        assert (env["NEURON_PJRT_PROCESSES_NUM_DEVICES"], env["NUM_PROCESSES"]) == ("64,64", "2")
        assert (env["DISTRIBUTED_COORDINATOR"], env["NEURON_RT_ROOT_COMM_ID"]) == (f"{lead}:41000", f"{lead}:41001")
        assert "--model-type transformer" in env["NEURON_CC_FLAGS"]
        flags = set(shlex.split(env["NEURON_CC_FLAGS"]))
        assert {"-O1", "--internal-hlo2tensorizer-options=--verify-hlo --num-concat-graphs=8"} < flags
        assert "--jax_backend=neuron" in process["argv"]
