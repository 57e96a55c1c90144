"""xpk's verbs and MaxText's command line, on the real cluster."""

import json
import secrets
from contextlib import closing

import pytest
from google.cloud.storage import Client

from benchmarks.checks.bucket import ensure_bucket
from tests.released.json_keys import with_released_keys
from tests.support.heard import Heard
from tests.system.cluster.proxy import Proxy, refuse

RECIPE = ("recipe", "pw_mcjax_benchmark_recipe")
NO_KUEUE = ("--set=cluster.queue=null", "--set=cluster.priority=null")


@pytest.fixture
def where(cluster, namespace, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", cluster.gcs_endpoint)
    return f"--kubeconfig={cluster.kubeconfig}", f"--namespace={namespace}"


@pytest.fixture
def create(cli, cluster, where):
    def create(name, command, *args, image="--docker-image", status=0):
        flags = (f"--workload={name}", "--device-type=cpu-1x1", f"{image}={cluster.image}", f"--command={command}")
        return cli("workload", "create", *where, *flags, *NO_KUEUE, *args, status=status)

    return create


@pytest.fixture
def names(cli, where):
    return lambda *args: sorted(it["name"] for it in cli.json("workload", "list", *where, *args)["workloads"])


def test_a_workloads_life(cli, create, where, names, monkeypatch):
    exporting = "export XLA_FLAGS='--xla_a=1 --xla_b=2' && echo \"$XLA_FLAGS\" '$(HOME) $$' {x,y}"
    create("run-1", exporting, "--remove-xla-flag=xla_a")
    with_released_keys("workload create", json.loads(create("run-10", "exit 7", "--json").stdout))
    monkeypatch.setenv("LOGNAME", "other")
    create("run-100", "sleep 600", "-tgps", "1")
    no_queue = create("queued", "true", "--set=cluster.queue=multislice-queue", status=2)
    assert "--set cluster.queue=null" in no_queue.stderr
    assert "already" in create("run-1", "true", status=2).stderr

    cli("workload", "wait", "run-100", *where, "--timeout=0", status=124)
    cli("workload", "wait", "run-100", *where, "--timeout=1", status=124)
    assert cli("workload", "logs", "run-1", *where, "-f").stdout == "--xla_b=2 $(HOME) $$ x y\n"
    cli("workload", "list", *where, "--wait-for-job-completion=run-1", "--timeout=120")
    failed = cli.json("workload", "wait", "--workload=run-10", *where, "--timeout=120", status=125)
    assert with_released_keys("workload wait", failed)["exit_code"] == 7
    with_released_keys("workload list", cli.json("workload", "list", *where))
    with_released_keys("workload logs", cli.json("workload", "logs", "run-1", *where))
    cli("workload", "wait", "run-1", *where, "--timeout=0")
    assert names("--filter-by-status=FINISHED") == ["run-1", "run-10"]
    assert names("--filter-by-status=FAILED") == ["run-10"]
    assert names("--filter-by-job=10") == ["run-10", "run-100"]

    assert "no workload run " in cli.refusal("workload", "delete", *where, "--filter-by-job=run", "--force")
    cli("workload", "delete", *where, "--workload=run-1")
    assert "--force" in cli.refusal("workload", "delete", *where, "--mine")
    would_delete = cli.json("workload", "delete", *where, "--mine", "--dry-run")
    assert with_released_keys("workload delete", would_delete)["workloads"] == ["run-100"]
    assert names() == ["run-10", "run-100"]
    cli("workload", "delete", *where, "--mine", "--force")
    assert names() == ["run-10"]


def test_following_goes_through_a_restart(cli, create, where, host_dir):
    volume = json.dumps([{"path": "/out", "host_path": str(host_dir)}])
    once = "if [ -e /out/again ]; then seq 2 4; else echo 1; until [ -e /out/again ]; do sleep 0.1; done; exit 1; fi"
    create("twice", once, "--max-restarts=1", f"--set=cluster.volumes={volume}")
    following = cli.spawn("workload", "logs", "twice", *where, "--follow")
    assert following.stdout.readline() == "1\n"
    (host_dir / "again").touch()
    assert following.stdout.read() == "2\n3\n4\n"
    assert cli("workload", "logs", "twice", *where, "--tail=1").stdout == "4\n"


def test_wait_sees_an_end_that_the_ttl_removes_at_once(cli, create, where, names):
    create("brief", "sleep 2", "--ttl-seconds-after-finished=0")
    cli("workload", "wait", "brief", *where, "--timeout=120")
    cli.wait_until(lambda: not names())


def test_deleted_is_not_succeeded(cli, cluster, create, where, namespace):
    from runner.kubernetes import Api
    from runner.kubernetes.listing import find_workload, wait_for_end
    from runner.settings import Cluster

    create("doomed", "sleep 600", "-tgps", "1")
    api = Api(Cluster(kubeconfig=str(cluster.kubeconfig), namespace=namespace))
    found = find_workload(api, "doomed")
    cli("workload", "delete", "doomed", *where)
    assert wait_for_end(api, found, 60, print).status == "FAILED"


def test_the_script_folder_reaches_the_base_image(cli, create, where, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "note").write_text("from my folder\n")
    create("layered", "pwd; cat /app/note", "--script-dir=code", image="--base-docker-image")
    assert cli("workload", "logs", "layered", *where, "-f").stdout == "/app\nfrom my folder\n"


def test_xpks_storage_is_mounted(cli, cluster, create, where, namespace):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": "xpk.x-k8s.io",
        "scope": "Cluster",
        "names": {"plural": "storages", "kind": "Storage"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": definition}
    cluster.apply({**crd, "metadata": {"name": "storages.xpk.x-k8s.io"}})
    cluster.kubectl("wait", "--for=condition=Established", "crd/storages.xpk.x-k8s.io")
    uid = cluster.core.read_namespace(namespace).metadata.uid
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": uid}
    spec = {"type": "gcsfuse", "auto_mount": False, "mount_point": "/data", "readonly": True, "pvc": "claim"}
    metadata = {"name": namespace, "ownerReferences": [owner]}
    cluster.apply({"apiVersion": "xpk.x-k8s.io/v1", "kind": "Storage", "metadata": metadata, "spec": spec})
    cluster.core.create_namespaced_service_account(namespace, {"metadata": {"name": "xpk-sa"}})

    assert "no xpk storage absent" in create("mounts", "true", "--storage=absent", status=2).stderr
    create("mounts", "true", f"--storage={namespace}")
    jobset = cluster.custom.get_namespaced_custom_object("jobset.x-k8s.io", "v1alpha2", namespace, "jobsets", "mounts")
    pod = jobset["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]
    assert {"name": "volume-0", "mountPath": "/data", "readOnly": True} in pod["spec"]["containers"][0]["volumeMounts"]
    assert {"name": "volume-0", "persistentVolumeClaim": {"claimName": "claim"}} in pod["spec"]["volumes"]
    assert pod["metadata"]["annotations"]["gke-gcsfuse/volumes"] == "true"


def test_storage_that_cannot_be_read_is_warned_of(cli, namespace, tmp_path):
    with closing(Proxy(tmp_path)) as proxy:
        proxy.inject("storages", refuse(403, "Forbidden"))
        where = (f"--kubeconfig={proxy.kubeconfig}", f"--namespace={namespace}", "--set=cluster.queue=null")
        workload = ("--workload=w", "--device-type=cpu-1x1", "--docker-image=localhost/none:1", "--command=true")
        assert "auto_mount is not mounted" in cli("workload", "create", *where, *workload).stderr


def test_the_recipe_makes_its_bucket_and_deletes_only_its_users_workloads(cli, cluster, where, names, make_queue):
    alice = f"ali{secrets.token_hex(3)}"
    queued = (f"--set=cluster.queue={make_queue(tpu=0)}", "--set=cluster.priority=null")
    flags = (*where, *queued, "--project=proj", "--zone=us-east5-b", "--device_type=v6e-8")
    trials = (*flags, f"--runner={cluster.image}", "--selected_model_names=default_basic_1", "--detach")
    assert "Made the output bucket" in cli(*RECIPE, *trials, f"--user={alice}", "--workload_id=hers").stderr
    assert Client(project="proj").lookup_bucket(f"{alice}-us-east5")
    heard = Heard()
    ensure_bucket(f"{alice}-us-east5", None, None, heard)
    assert heard.messages == []
    cli(*RECIPE, *trials, f"--user={alice}x", "--workload_id=his", "--selected_model_framework=mcjax")
    assert "port-forward" in cli("recipe", "pw_headless_mode", *flags, f"--user={alice}").stderr
    assert len(names("--filter-by-status=QUEUED")) == 4

    printed = cli.json(*RECIPE, *where, f"--user={alice}", "--delete")
    deleted = with_released_keys("recipe --delete", printed)["workloads"]
    assert [name.partition("-")[0] for name in deleted] == ["hers", "hers"]
    assert names() == [f"{alice}-headless", "his"]


def test_a_missing_bucket_that_cannot_be_placed_stops_the_run(cli, cluster, where, names):
    args = (
        *where,
        *NO_KUEUE,
        "--device_type=v6e-8",
        f"--runner={cluster.image}",
        f"--set=output_dir=gs://no-{secrets.token_hex(4)}",
    )
    assert "There is no bucket" in cli.refusal(*RECIPE, *args)
    assert not names()


def test_a_published_trillium_command_is_accepted(cli, cluster, where, names, make_queue):
    queued = (f"--set=cluster.queue={make_queue(tpu=0)}", "--set=cluster.priority=null", "--detach")
    cli(
        *("recipe", "benchmark_runner", "xpk", "--project=proj", "--zone=us-east5-b", "--device_type=v6e-256"),
        *("--num_slices=2", f"--base_output_directory=gs://out-{secrets.token_hex(4)}", "--model_name=gpt_3_175b_bf16"),
        *(f"--base_docker_image={cluster.image}", *where, *queued),
    )
    assert len(names("--filter-by-status=QUEUED")) == 1


def test_a_workload_that_kueue_gives_up_has_failed(cli, create, where, names, make_queue):
    limits = ("-tgps", "1", "--max-restarts=100", "--set=time_limit=15s")
    create("limited", "sleep 3; exit 1", *limits, f"--set=cluster.queue={make_queue()}")
    assert cli.json("workload", "wait", "limited", *where, "--timeout=200", status=125)["status"] == "FAILED"
    assert names("--filter-by-status=FAILED") == ["limited"]
