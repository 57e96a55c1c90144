"""The options of xpk, gcluster and MaxText's benchmark_runner, and manifests."""

import json
import shlex

import pytest
import yaml

from tests.importing.launches import MANIFEST, TRAIN, xpk
from tests.support.manifests import pod_of, trainer_env

COMMON = "--workload w --docker-image example.com/m:1 --num-slices 2 --max-restarts 3 --env A=1 --spot"
PATHWAYS = (
    "create-pathways --tpu-type v6e-16 --pathways-gcs-location gs://b/s --elastic-slices 1 --server-image e.com/s:1 "
    "--custom-pathways-proxy-server-args '--xla_tpu_a=1 --xla_tpu_b=2' --custom-pathways-worker-args=--megascale_c=3"
)


def comparable(jobset):
    """Return what runs and where, without what is particular to one run."""
    jobs = []
    for job in jobset["spec"]["replicatedJobs"]:
        spec = job["template"]["spec"]
        pod = spec["template"]["spec"]
        for container in [*pod["containers"], *pod.get("initContainers", ())]:
            container.pop("command", None)
            container["env"] = {it["name"]: it for it in container["env"] if not it["name"].startswith("SLICEBENCH")}
        jobs.append({**spec, "template": pod, "replicas": job["replicas"]})
    return jobs, jobset["spec"]["failurePolicy"], jobset["metadata"]["labels"].get("kueue.x-k8s.io/queue-name")


@pytest.mark.parametrize(
    "options",
    [
        "create --tpu-type tpu7x-4x4x4 --use-parallel-containers --enable-debug-logs --restart-on-exit-codes 1,2",
        "create --device-type v5p-16 --priority high --ramdisk-directory cache --scheduler s -tgps 5",
        PATHWAYS,
    ],
)
def test_import_agrees_with_workload_create(imported, cli, options):
    words = [*shlex.split(f"{options} {COMMON}"), "--command", "python3 train.py"]
    [theirs] = cli.json("workload", *words, "--dry-run")["items"]
    ours = imported(shlex.join(["xpk", "workload", *words])).jobset("--set=workload_name=w")
    assert comparable(ours) == comparable(theirs)


def test_xpks_folder_storage_and_cpus(imported, cli):
    (cli.folder / "vars").write_text("A=1\n# no\n")
    launch = f"cd code; xpk workload create --base-docker-image e.com/b --env-file vars --command '{TRAIN}'"
    recipe = imported(f"{launch} --storage data --device-type n2-standard-32-4")
    expected = {"source": "code", "source_in_pod": "/app", "xpk_storage": ["data"], "accelerator": "cpu-4x1"}
    assert recipe.keys.items() >= {**expected, "env": {"A": "1"}}.items()
    assert "the storage data" in cli("run", "imported.yaml", "--dry-run", "--set=source=null").stderr


def test_the_sites_cluster_wins_over_xpks_defaults(imported, cli, monkeypatch):
    monkeypatch.setenv("SLICEBENCH_CONFIG", cli.recipe(file="site.yaml", cluster={"queue": "ours"}))
    assert imported(xpk(TRAIN)).jobset()["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "ours"


def test_flags_stay_in_their_variables(imported):
    command = f"export XLA_FLAGS='--xla_cpu_a=1 --xla_b=\\\"x y\\\"' LIBTPU_INIT_ARGS='--xla_dump_c=3'; {TRAIN}"
    env = trainer_env(imported(xpk(command)).jobset())
    assert (env["XLA_FLAGS"], env["LIBTPU_INIT_ARGS"]) == ('--xla_cpu_a=1 --xla_b="x y"', "--xla_dump_c=3")


def test_gcluster(imported):
    recipe = imported(
        "./gcluster job submit -n job -c gke --location us-east5 --compute-type tpu7x-standard-4t --topology 2x2x2 "
        "-i e.com/m:1 --queue q --mount gs://data:/data,claim:/out:rw --node-constraint a.b/c=d --verbose=false "
        f"--await-job-completion --command '{TRAIN} steps=5'"
    )
    volumes = [
        {"bucket": "gs://data", "path": "/data", "read_only": True},
        {"pvc": "claim", "path": "/out", "read_only": False},
    ]
    assert recipe.keys == {
        "name": "job",
        "trainer": "maxtext",
        "image": "e.com/m:1",
        "accelerator": "tpu7x-2x2x2",
        "steps": 5,
        "containers_per_host": 2,
        "max_restarts": 1,
        "cluster": {
            "name": "gke",
            "zone": "us-east5",
            "queue": "q",
            "volumes": volumes,
            "node_selector": {"a.b/c": "d"},
        },
    }
    assert recipe.warnings == ""


@pytest.mark.parametrize(
    ("options", "accelerator"),
    [
        ("v6e-8", "v6e-8"),
        ("ct5p-hightpu-4t", "v5p-2x2x1"),
        ("ct6e-standard-4t --topology 4x4", "v6e-4x4"),
        ("v6e --topology 4x4", "v6e-4x4"),
        ("a3-highgpu-8g", "h100-80gb-8"),
        ("a3-megagpu-8g", "h100-mega-80gb-8"),
        ("a3-ultragpu-8g", "h200-141gb-8"),
        ("a4-highgpu-8g", "b200-8"),
        ("n2-standard-32 --num-nodes 3", "cpu-3x1"),
    ],
)
def test_gclusters_machines(imported, options, accelerator):
    assert (
        imported(f"gcluster job submit -e 'python3 a.py' --compute-type {options}").keys["accelerator"] == accelerator
    )


@pytest.mark.parametrize(
    ("start", "libtpu"),
    [("-m benchmarks.benchmark_runner xpk", None), ("benchmarks/benchmark_runner.py", "0.1.dev20241009")],
)
def test_benchmark_runner(imported, start, libtpu):
    recipe = imported(
        f"python3 {start} --project=$PROJECT --device_type=v6e-256 --num_slices=2 --base_output_directory=${{OUT}} "
        '--model_name="llama2_70b_4096" --libtpu_version=20241009 --base_docker_image maxtext_base_image'
    )
    assert recipe.keys.items() >= {"model": "llama2_70b_4096", "accelerator": "v6e-256", "slices": 2}.items()
    assert recipe.missing == {"output_dir": ["OUT"], "cluster.project": ["PROJECT"]}
    assert recipe.keys.get("libtpu") == libtpu
    assert "docker push" in recipe.warnings
    assert "--xla_tpu_scoped_vmem_limit_kib" in trainer_env(recipe.jobset())["LIBTPU_INIT_ARGS"]


def test_benchmark_runner_in_an_old_checkout_keeps_that_checkouts_flag(imported, cli):
    flag = "--2a886c8_chip_config_name=megachip_tccontrol"
    (cli.folder / "benchmarks").mkdir()
    (cli.folder / "benchmarks/xla_flags_library.py").write_text(f'FLAGS = " {flag}"')
    launch = "python3 -m benchmarks.benchmark_runner xpk --device_type=v6e-256 --model_name=llama2_70b_4096_sc"
    assert imported(launch).keys["xla_flags"] == {"add": [flag]}


def test_a_manifest_that_xpk_wrote(imported):
    recipe = imported(MANIFEST, IMAGE="e.com/m:1", OUT="gs://bucket")
    node = {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
    patch = {
        "tolerations": [{"key": "team", "operator": "Exists"}],
        "containers": [{"name": "trainer", "volumeMounts": [{"mountPath": "/data", "name": "data"}], "env": [node]}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "c4"}}],
    }
    assert recipe.keys == {
        "trainer": "maxtext",
        "image": "e.com/m:1",
        "accelerator": "tpu7x-4x4x4",
        "slices": 2,
        "steps": 9,
        "containers_per_host": 2,
        "output_dir": "gs://bucket",
        "maxtext": {"module": "MaxText.train"},
        "cluster": {
            "queue": "team",
            "spot": True,
            "node_selector": {"team": "blue"},
            "pod_patch": {"trainer": {"spec": patch}},
        },
        "env": {"HF_TOKEN": {"secret": "hub", "key": "token"}, "DATA": "/data", "ARTIFACT_DIR": "{output_dir}"},
        "setup": ["pip install tokamax==1"],
        "params": {"dataset_path": "/data/c4"},
        "xla_flags": {"add": ["--xla_tpu_rwb_fusion=false"]},
    }
    assert ("ConfigMap" in recipe.notes, recipe.warnings, recipe.missing) == (True, "", {})
    for container in pod_of(recipe.jobset())["containers"]:
        assert {"mountPath": "/data", "name": "data"} in container["volumeMounts"]


def test_a_manifest_as_people_save_it(imported):
    clean = imported(MANIFEST, SLICES=3).text
    assert "slices: 3" in clean
    assert imported(f"```yaml\n{MANIFEST}```\n", SLICES=3).text == clean
    assert (
        imported(("# Mine\n\n---\n" + MANIFEST + "---\n").replace("\n", "\r\n").encode("utf-16"), SLICES=3).text
        == clean
    )


@pytest.mark.parametrize("dump", [yaml.safe_dump, json.dumps])
def test_a_pathways_jobset_keeps_the_flags_of_each_server(imported, cli, dump):
    words = [*shlex.split(f"{PATHWAYS} {COMMON}"), "--command", "python3 train.py"]
    [jobset] = cli.json("workload", *words, "--dry-run")["items"]
    recipe = imported(dump(jobset))
    flags = {"proxy": {"add": ["--xla_tpu_a=1", "--xla_tpu_b=2"]}, "worker": {"add": ["--megascale_c=3"]}}
    assert (recipe.keys["xla_flags"], recipe.warnings) == (flags, "")
    again = recipe.jobset("--set=workload_name=w", "--set=accelerator=v6e-16")
    assert comparable(again) == comparable(jobset)


def test_a_slice_that_is_not_the_whole_node_pool(imported):
    too_few = MANIFEST.replace("topology: 4x4x4", "topology: 4x8x8")
    assert "64 hosts" in imported(too_few).keys["needs"]["accelerator"]
    annotations = "{cloud.google.com/gke-tpu-slice-topology: 4x4x4, kueue.x-k8s.io/podset-required-topology: a}"
    pod = "\n            spec:\n"
    keys = imported(too_few.replace(pod, f"\n            metadata: {{annotations: {annotations}}}{pod}")).keys
    assert (keys["accelerator"], keys["cluster"]["slicing"]) == ("tpu7x-4x4x4", "sub")


def test_a_variable_that_the_kubelet_works_out_is_left_to_it(imported):
    recipe = imported(
        MANIFEST.replace(
            "{name: DATA, value: /data}", "{name: DATA, value: /data}\n" + " " * 16 + '- {name: AT, value: "$(NODE)"}'
        )
    )
    assert {"name": "AT", "value": "$(NODE)"} in pod_of(recipe.jobset())["containers"][0]["env"]


def test_a_pod_with_several_programs_stays_one_command(imported):
    text = "git clone x\ncd x\nOUT=${WHERE}\npython a.py $OUT\npython b.py '${WHERE}' $HOSTNAME"
    container = {"name": "a", "image": "python:3.12", "command": ["bash", "-c", text]}
    container["resources"] = {"limits": {"nvidia.com/gpu": 8}}
    spec = {"nodeSelector": {"cloud.google.com/gke-accelerator": "nvidia-h100-80gb"}, "containers": [container]}
    recipe = imported(yaml.safe_dump({"apiVersion": "v1", "kind": "Pod", "spec": spec}))
    assert recipe.keys["command"][2] == text.replace("'${WHERE}'", """''"${WHERE}"''""")
    assert (recipe.keys["accelerator"], recipe.missing) == ("h100-80gb-8", {"env.WHERE": ["WHERE"]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("apiVersion: v1\nkind: Service\n", "only: Service"),
        ("apiVersion: v1\nkind: JobSet\nspec: {replicatedJobs: [3]}\n", "not whole"),
        ("apiVersion: v1\nkind: Service\n---\nkind: Pod\n\tspec: 1\n", "launch:5:"),
        ("apiVersion: v1\nkind: Pod\nspec: {containers: [{name: a, image: b}]}\n", "no `command`"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_cause(cli, text, cause):
    (cli.folder / "launch").write_text(text)
    assert cause in cli.refusal("import", "launch")


@pytest.mark.parametrize(
    ("options", "words", "way_round"),
    [
        ("--tpu-type tpu7x-4x4x4", "`containers_per_host: 2`", "--no-use-parallel-containers"),
        ("--max-restarts 3", "any failure causes a restart", "--restart-on-exit-codes=42"),
        ("--spot", "always select such nodes", None),
    ],
)
def test_where_a_run_differs_from_xpk_a_note_says_so(imported, options, words, way_round):
    command = f"{TRAIN} steps=5"
    assert words in imported(xpk(command, options)).notes
    assert imported(xpk(command, f"{options} {way_round}" if way_round else "")).notes == ""


@pytest.mark.parametrize(
    "launch", [xpk(f"{TRAIN} steps=5"), "python3 benchmarks/benchmark_runner.py xpk --device_type=v6e-256"]
)
def test_storage_that_xpk_mounts_unasked_is_mounted(imported, launch):
    assert imported(launch).keys["xpk_storage"] == []


def test_a_placeholder_in_single_quotes_is_not_left_to_the_pods_shell(imported):
    manifest = MANIFEST.replace("pip install tokamax==1", "export CACHE='${DATA}/cache'")
    assert imported(manifest).missing["env.CACHE"] == ["DATA"]
    assert imported(manifest, DATA="/disk").keys["env"]["CACHE"] == "/disk/cache"


def test_a_runner_with_no_verb_is_told_of_the_nightly_that_it_would_have_installed(imported):
    runner = "python3 benchmarks/benchmark_runner.py {} --device_type=v6e-256"
    assert "installed the nightly" in imported(runner.format("")).notes
    assert "installed the nightly" not in imported(runner.format("xpk")).notes
