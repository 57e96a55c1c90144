"""Today's dry runs print the manifests that each release printed."""

import json

import pytest

from tests.released.dry_runs import comparable_dry_run, copy_inputs, dry_run, find_record
from tests.released.frozen import FOLDER, read_frozen

FILES = sorted(FOLDER.glob("*/manifests/*.json"))
SUPERVISED = "--in-cluster --store /results/store --set 'cluster.volumes=[{path: /results, pvc: results}]'"
GKE = "--cluster_name my-gke --project proj --zone us-east5-b"


@pytest.fixture(autouse=True)
def _among_the_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_inputs()


def record_of(command):
    return json.loads(find_record(dry_run(f"{command} {SUPERVISED}"))["data"]["run.json"])


@pytest.mark.parametrize(("release", "name"), [(file.parents[1].name, file.stem) for file in FILES])
def test_a_dry_run_prints_what_it_printed(release, name):
    frozen = read_frozen(release, f"manifests/{name}")
    assert comparable_dry_run(frozen["command"]) == frozen["manifests"]


@pytest.mark.parametrize(
    "command",
    [
        "benchmarks.recipes.pw_mcjax_benchmark_recipe",
        "benchmarks.recipes.pw_suspend_resume",
        "benchmarks.benchmark_runner xpk --device_type v6e-16 --base_output_directory gs://bucket/out",
    ],
)
def test_maxtexts_options_for_the_cluster_reach_the_run_record(command):
    cluster = record_of(f"{command} {GKE}")["variants"][0]["settings"]["cluster"]
    assert cluster.items() >= {"name": "my-gke", "project": "proj", "zone": "us-east5-b"}.items()


def test_the_options_of_run_that_no_jobset_shows_reach_the_run_record(tmp_path):
    kubeconfig = tmp_path / "kubeconfig"
    options = f"--context my-gke --kubeconfig {kubeconfig} --max-parallel 2 --max-chips 8"
    record = record_of(f"slicebench run small.yaml {options}")
    assert record.items() >= {"max_parallel": 2, "max_chips": 8}.items()
    cluster = record["variants"][0]["settings"]["cluster"]
    assert cluster.items() >= {"context": "my-gke", "kubeconfig": str(kubeconfig)}.items()


def test_on_cluster_takes_the_sites_cluster(cli, monkeypatch):
    monkeypatch.setenv("SLICEBENCH_CONFIG", cli.recipe(file="site.yaml", cluster={"context": "the-sites"}))
    record = record_of("slicebench run small.yaml --on-cluster")
    assert record["variants"][0]["settings"]["cluster"]["context"] == "the-sites"
