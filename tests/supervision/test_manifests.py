"""What --in-cluster and `schedule create` would send, and what they refuse. tests/system/cluster runs them."""

import json

import pytest

from benchmarks.errors import InputError
from benchmarks.store.records import RunRecord
from benchmarks.supervision.manifests import scheduled_run_id

BUCKET = "--store=gs://bucket/runs"
VOLUME = {"volumes": [{"path": "/data", "pvc": "results"}, {"path": "/data/sets", "pvc": "sets", "read_only": True}]}


def planned(cli, *options, **keys):
    recipe = cli.fake_recipe(name="nightly", **keys)
    items = cli.json("schedule", "create", recipe, "--cron=0 2 * * *", "--dry-run", BUCKET, *options)["items"]
    return {item["kind"]: item for item in items}


def pod_of(cronjob):
    return cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]


def rights(cli, **keys):
    rules = planned(cli, **keys)["Role"]["rules"]
    return {f"{verb} {resource}" for rule in rules for resource in rule["resources"] for verb in rule["verbs"]}


def test_a_schedule_holds_its_whole_recipe(cli):
    cli.recipe(file="base.yaml", env={"FROM_BASE": "$(1)"}, matrix={"steps": [6, 7]})
    made = planned(cli, "--time-zone=Asia/Tokyo", "--set=repeats=3", "--supervisor-image=ours", extends="base.yaml")
    record = RunRecord.model_validate_json(made["ConfigMap"]["data"]["run.json"])
    assert [(it.settings.steps, it.settings.env) for it in record.variants] == [
        (n, {"FROM_BASE": "$(1)"}) for n in (6, 7)
    ]
    assert (record.repeats, record.local) == (3, False)
    spec = made["CronJob"]["spec"]
    assert (spec["schedule"], spec["timeZone"], spec["concurrencyPolicy"]) == ("0 2 * * *", "Asia/Tokyo", "Forbid")
    [container] = pod_of(made["CronJob"])["containers"]
    assert (container["image"], container["imagePullPolicy"]) == ("ours", "Always")


@pytest.mark.parametrize(
    ("job", "runs"), [("n-29970241", 1), ("n-30000000", 1), ("n-t1798211741", 1), ("manual-1", 2), ("n-20261225", 2)]
)
def test_a_tick_makes_one_run_and_each_hand_made_job_its_own(job, runs):
    assert len({scheduled_run_id("key", job, uid) for uid in ("one", "another")}) == runs


@pytest.mark.parametrize(("keys", "warns"), [({}, True), ({"time_limit": "1h"}, False), ({"duration": "1h"}, False)])
def test_a_schedule_that_could_wait_for_ever_draws_a_warning(cli, keys, warns):
    said = cli("schedule", "create", cli.fake_recipe(**keys), "--cron=@daily", "--dry-run", BUCKET).stderr
    assert ("no `time_limit`" in said) == warns


def test_rights_follow_what_the_recipe_does(cli):
    least = rights(cli)
    assert not any(word in right for right in least for word in ("*", "secrets", "exec", "delete pods", "workloads"))
    disrupted = {"max_restarts": 1, "stall": {"then": "stop"}}
    assert rights(cli, **disrupted, disruptions=[{"method": "delete_pod", "at_step": 3}]) - least == {"delete pods"}
    assert "create pods/exec" in rights(cli, **disrupted, disruptions=[{"method": "kill", "at_step": 3}])
    assert rights(cli, max_restarts=1) - least == {"delete pods"}
    assert "patch workloads" in rights(cli, cluster={"queue": "main"})


def test_an_existing_account_is_left_as_it_is(cli):
    made = planned(cli, "--supervisor-service-account=ours")
    assert set(made) == {"ConfigMap", "CronJob"}
    assert pod_of(made["CronJob"])["serviceAccountName"] == "ours"


def test_secrets_are_only_referred_to(cli, monkeypatch):
    monkeypatch.setattr("sys.orig_argv", ["python", "slicebench", "--set", "env.HF_TOKEN=k3y!"])
    made = planned(cli, "--set", "env.HF_TOKEN=k3y!", role_env={"trainer": {"A": {"from_env": "UNSET"}}})
    assert "k3y!" not in json.dumps(made)
    env = pod_of(made["CronJob"])["containers"][0]["env"]
    assert [it["name"] for it in env if "secretKeyRef" in it.get("valueFrom", {})] == ["HF_TOKEN", "UNSET"]


def test_a_store_on_a_volume_is_mounted(cli):
    pod = pod_of(planned(cli, "--store=/data/$runs", cluster=VOLUME)["CronJob"])
    assert {"name": "store", "persistentVolumeClaim": {"claimName": "results"}} in pod["volumes"]
    assert "--store=/data/$$runs" in pod["containers"][0]["command"]


@pytest.mark.parametrize("cron", ["@daily", "*/15 0-6,22 1 JAN-mar mon-fri", "0 0 ? * 0", "5/10 * * * *"])
def test_good_timings_pass(cli, cron):
    assert planned(cli, f"--cron={cron}")["CronJob"]["spec"]["schedule"] == cron


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--cron=0 2 * *", "five fields"),
        ("--cron=60 2 * * *", "60 is no minute"),
        ("--cron=0 5-2 * * *", "no hour"),
        ("--cron=*/0 * * * *", "no minute"),
        ("--cron=0 0 * * 7", "no day of the week"),
        ("--cron=TZ=UTC 0 2 * * *", "--time-zone"),
        ("--time-zone=America/NewYork", "America/New_York"),
        ("--name=Nightly", "lower-case"),
        (f"--name={'n' * 41}", "at most 40"),
        ("--store=runs", "would not outlive"),
        ("--store=/data/sets/runs", "would not outlive"),
        ("--store=/data/../runs", "would not outlive"),
        ("--store=/database", "would not outlive"),
    ],
)
def test_a_bad_schedule_is_refused(cli, option, words):
    recipe = cli.fake_recipe(cluster=VOLUME)
    assert words in cli.refusal("schedule", "create", recipe, "--cron=@daily", "--dry-run", BUCKET, option)


@pytest.mark.parametrize(
    "command",
    [("run",), ("soak", "--duration=1h"), ("flags", "ablate", "--add-xla-flag=--xla_cpu_enable_fast_math=true")],
)
def test_any_kind_of_run_can_be_handed_to_a_job(cli, command):
    *_, job = cli.json(*command, cli.fake_recipe(), "--in-cluster", "--dry-run", "--run-id=A_1", BUCKET)["items"]
    assert job["kind"] == "Job"
    assert "--run=A_1" in job["spec"]["template"]["spec"]["containers"][0]["command"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--in-cluster"], "--context"),
        (["--in-cluster", "--context=a"], "--supervisor-image"),
        (["--in-cluster", "--context=a", "--detach"], "Drop --detach"),
        (["--no-probe"], "Add --in-cluster"),
    ],
)
def test_a_bad_handover_is_refused(cli, options, words):
    assert words in cli.refusal("run", cli.fake_recipe(image="trainer"), BUCKET, *options)


def test_schedules_never_follow_an_ambient_context(cli):
    assert "--context" in cli.refusal("schedule", "delete", "nightly")


@pytest.mark.parametrize("cluster", [{"context": "site"}, {"kubeconfig": "site"}, {"name": "site"}])
def test_schedules_follow_the_sites_cluster_only_when_asked_to(cli, monkeypatch, cluster):
    monkeypatch.setenv("SLICEBENCH_CONFIG", cli.recipe(file="site.yaml", cluster=cluster))
    assert "Name the cluster" in cli.refusal("schedule", "delete", "nightly")


def test_schedules_are_looked_for_in_the_cluster_that_a_run_would_use(cli, monkeypatch):
    asked = []

    def connect(cluster):
        asked.append((cluster.context, cluster.name, cluster.namespace))
        raise InputError("There is no cluster in this test.")

    monkeypatch.setattr("runner.kubernetes.Api", connect)
    monkeypatch.setenv("SLICEBENCH_CONFIG", cli.recipe(file="site.yaml", cluster={"name": "site", "namespace": "team"}))
    cli.refusal("schedule", "list", "--on-cluster", "--namespace=")
    cli.refusal("schedule", "list", "--context=mine", "--namespace=other")
    assert asked == [(None, "site", "team"), ("mine", None, "other")]


@pytest.mark.parametrize(("options", "keys"), [(["--duration=3d"], {}), ([], {"duration": "3d"})])
def test_a_schedule_with_a_duration_runs_soaks(cli, options, keys):
    [variant] = RunRecord.model_validate_json(planned(cli, *options, **keys)["ConfigMap"]["data"]["run.json"]).variants
    assert (variant.settings.duration, variant.settings.max_restarts) == (3 * 86400, 10_000)
