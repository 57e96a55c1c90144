"""Faults that must not hold chips, end a soak early, or give one run another's result."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from runner.kubernetes import KubernetesBackend
from runner.kubernetes.owners import STORE, TOKEN
from tests.conftest import ROOT
from tests.system.cluster.test_runs import jobsets, recipe, result_of, starts, trials

__all__ = ["jobsets", "recipe"]

QUICK = {"stall": {"before_first_step": 4}, "grace_period": 1}


def die(*_):
    raise KeyboardInterrupt


@pytest.fixture
def pods(cluster, namespace):
    return lambda: cluster.core.list_namespaced_pod(namespace).items


@pytest.fixture
def held(cli, recipe, host_dir):
    """Starts a detached run whose trainer holds after its fifth step, and returns the arguments that start it."""

    def start(*options, **keys):
        (host_dir / "hold").touch()
        args = ("run", recipe(grace_period=1, **keys), "--run-id", "r", *options)
        cli(*args, "--detach")
        cli.wait_until(lambda: starts(host_dir), 240)
        return args

    return start


@pytest.mark.parametrize("image", ["localhost/slicebench:tset", "Not An/Image"])
def test_an_image_that_cannot_be_pulled_is_named_and_its_pods_go(cli, recipe, pods, make_queue, image):
    file = recipe(image=image, repeats=3, max_restarts=2, site={"queue": make_queue()}, **QUICK)
    tried = trials(cli.json("run", file, status=1))
    assert [(it["state"], it["cause"]["kind"]) for it in tried] == [("failed", "image_pull")] * 2
    assert image in tried[0]["cause"]["message"]
    cli.wait_until(lambda: not pods())


def test_a_gang_that_is_part_placed_fails_with_the_schedulers_reason(cli, recipe, pods):
    # Only the first of these two pods can have the port.
    port = {"containers": [{"name": "trainer", "ports": [{"containerPort": 80, "hostPort": 38_471}]}]}
    site = {"node_selector": {"kubernetes.io/hostname": "cpu-0"}, "pod_patch": {"trainer": {"spec": port}}}
    command = ["sh", "-c", "while :; do echo waiting for my peer; sleep 0.2; done"]
    (trial,) = trials(cli.json("run", recipe(slices=2, site=site, command=command, **QUICK), status=1))
    assert (trial["state"], trial["cause"]["kind"]) == ("failed", "not_started")
    assert "Unschedulable" in trial["cause"]["message"] and "free ports" in trial["cause"]["message"]
    cli.wait_until(lambda: not pods())


def test_a_missing_secret_runs_into_the_limit_too(cli, recipe):
    env = {"WORD": {"secret": "absent", "key": "word"}}
    (trial,) = trials(cli.json("run", recipe(env=env, **QUICK), status=1))
    assert trial["cause"]["kind"] == "not_started" and '"absent" not found' in trial["cause"]["message"]


def test_a_gang_whose_jobs_cannot_all_be_made_is_foreseen_and_named(cli, recipe, cluster, namespace):
    quota = {"metadata": {"name": "few"}, "spec": {"hard": {"count/jobs.batch": "1"}}}
    cluster.core.create_namespaced_resource_quota(namespace, quota)
    cli.wait_until(lambda: cluster.core.read_namespaced_resource_quota("few", namespace).status.used)
    command = ["sh", "-c", "while :; do echo waiting for my peer; sleep 0.2; done"]
    file = recipe(slices=2, command=command, **QUICK)
    scheduling = cli.json("check", file, "--context", cluster.context, status=1)["variants"][0]["scheduling"]
    assert scheduling["answer"] == "never" and "count/jobs.batch" in str(scheduling["reasons"])
    (trial,) = trials(cli.json("run", file, status=1))
    assert trial["cause"]["kind"] == "not_started" and "exceeded quota" in trial["cause"]["message"]


def test_a_trainer_that_has_ended_beside_a_container_that_goes_on_is_a_stall(cli, recipe, cluster):
    idler = {"name": "idler", "image": cluster.image, "command": ["sleep", "600"]}
    site = {"pod_patch": {"trainer": {"spec": {"containers": [idler]}}}}
    (trial,) = trials(cli.json("run", recipe(site=site, stall={"after": 3}, grace_period=1), status=1))
    assert trial["state"] == "stalled"


def test_a_live_client_starts_no_more_trials_once_its_damaged_run_is_cancelled(cli, recipe, host_dir, jobsets):
    (host_dir / "hold").touch()
    client = cli.spawn("run", recipe(repeats=3, grace_period=1), "--run-id", "r")
    cli.wait_until(lambda: starts(host_dir), 240)
    (cli.folder / "store/runs/r/run.json").write_text("")
    cli.refusal("cancel", "r")
    client.communicate(timeout=120)
    assert len(starts(host_dir)) == 1 and not jobsets()


def test_waiting_in_kueue_is_no_stall(cli, recipe, held, host_dir, make_queue):
    site = {"queue": make_queue(cpu=1), "resources": {"trainer": {"cpu": 1}}}
    held(site=site)
    client = cli.spawn("run", recipe("second.yaml", site=site, stall={"before_first_step": 8}), "--json")
    assert any("Queued in" in line for line in iter(client.stderr.readline, ""))
    time.sleep(12)
    (host_dir / "hold").unlink()
    assert [(it["state"], it["stalls"]) for it in trials(result_of(client))] == [("succeeded", 0)]


def test_cancel_frees_chips_on_a_full_disk_and_records_that_later(cli, held, jobsets, pods, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], check=True)
    try:
        held("--store", disk)
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            (disk / "filler").write_bytes(bytes(2 << 20))
        said = cli("cancel", "r", "--store", disk, status=3).stderr
        assert "No space left" in said and "Deleted the workload" in said
        assert not jobsets()
        cli.wait_until(lambda: not pods())
        (disk / "filler").unlink()
        assert [it["state"] for it in trials(cli.json("cancel", "r", "--store", disk))] == ["cancelled"]
    finally:
        subprocess.run(["umount", disk], check=True)


def test_a_result_that_cannot_be_stored_stays_on_the_cluster(cli, recipe, jobsets):
    cli("run", recipe(), "--run-id", "r", "--detach")
    cli.wait_until(lambda: jobsets()[0].get("status", {}).get("terminalState"), 240, every=0.5)
    in_the_way = cli.folder / "store/runs/r/cancellations"
    in_the_way.touch()
    assert "Kept the finished workload" in cli("cancel", "r", status=3).stderr
    in_the_way.unlink()
    assert [(it["state"], it["steps"]) for it in trials(cli.json("cancel", "r"))] == [("succeeded", 10)]
    assert not jobsets()


@pytest.mark.parametrize("damaged", ["run.json", "cancellations/00000001.json"])
def test_cancel_frees_chips_with_a_damaged_record(cli, held, jobsets, damaged):
    held()
    file = cli.folder / "store/runs/r" / damaged
    file.parent.mkdir(exist_ok=True)
    file.write_text('{"id": "r", "na')
    said = cli.refusal("cancel", "r")
    assert "is damaged" in said and "Deleted the workload" in said
    assert not jobsets()


def test_with_nothing_readable_cancel_needs_the_cluster_and_spares_another_stores_run(
    cli, held, recipe, jobsets, cluster, namespace
):
    held()
    cli("run", recipe("other.yaml"), "--run-id", "r", "--store", "other", "--detach")
    for file in (cli.folder / "store").rglob("*.json"):
        file.write_bytes(b"\0" * 10)
    assert "add --context and --namespace" in cli.refusal("cancel", "r")
    assert len(jobsets()) == 2
    said = cli.refusal("cancel", "r", "--context", cluster.context, "--namespace", namespace)
    (other,) = jobsets()
    assert other["metadata"]["name"].startswith("other")
    assert f"slicebench workload delete {other['metadata']['name']}" in said


def test_cancel_does_not_create_what_was_only_intended(cli, recipe, jobsets, host_dir, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(KubernetesBackend, "submit", die)
        cli("run", recipe(repeats=2), "--run-id", "r", status=130)
    assert list(cli.folder.glob("store/runs/r/trials/*/intent.json"))
    sent = []
    monkeypatch.setattr(KubernetesBackend, "submit", lambda _, workload: sent.append(workload))
    assert [it["state"] for it in trials(cli.json("cancel", "r"))] == ["cancelled"] * 2
    assert not (sent or jobsets() or starts(host_dir))


def forget_uids(cli):
    """Leave the store as a client does that is killed just after its submit."""
    for file in cli.folder.glob("store/runs/r/trials/*/submission.json"):
        file.unlink()


def test_cancel_finds_what_was_sent_and_not_recorded(cli, held, jobsets):
    held()
    forget_uids(cli)
    (trial,) = trials(cli.json("cancel", "r"))
    assert trial["state"] == "cancelled" and trial["steps"]
    assert not jobsets()


def test_cancel_removes_the_jobset_of_a_finished_run(cli, recipe, jobsets, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(KubernetesBackend, "release", die)
        cli("run", recipe(), "--run-id", "r", status=130)
    assert jobsets()
    assert [it["state"] for it in trials(cli.json("cancel", "r"))] == ["succeeded"]
    assert not jobsets()


def test_a_detached_trial_that_hangs_ends_at_its_deadline_with_no_client(cli, held, jobsets, pods, monkeypatch):
    monkeypatch.setattr("benchmarks.planning.deadlines.longest_start_s", lambda settings: 0)
    held(stall={"before_first_step": 10, "after": 0.5})
    cli.wait_until(lambda: jobsets()[0].get("status", {}).get("terminalState"), 240, every=0.5)
    cli.wait_until(lambda: all(pod.status.phase != "Running" for pod in pods()))
    (trial,) = trials(cli.json("resume", "r", status=1))
    assert trial["cause"]["kind"] == "time_limit" and "--detach" in trial["cause"]["message"]


def test_a_reused_id_is_refused_while_the_other_run_has_workloads_and_then_runs_anew(cli, held, host_dir, jobsets):
    args = held()
    assert "Another run with the id r" in cli.refusal(*args, "--store", "other")
    shutil.move(cli.folder / "store", cli.folder / "moved")
    assert "Another run with the id r" in cli.refusal(*args)
    assert len(jobsets()) == len(starts(host_dir)) == 1
    cli("cancel", "r", "--store", "moved")
    (host_dir / "hold").unlink()
    assert [it["state"] for it in trials(cli.json(*args))] == ["succeeded"]
    assert len(starts(host_dir)) == 2


@pytest.mark.parametrize(("verb", "status", "state"), [("resume", 1, "failed"), ("cancel", 0, "cancelled")])
def test_a_run_neither_adopts_nor_stops_a_jobset_that_took_its_name(
    cli, recipe, held, jobsets, monkeypatch, verb, status, state
):
    with monkeypatch.context() as patch:
        patch.setattr(KubernetesBackend, "submit", die)
        cli("run", recipe(grace_period=1), "--run-id", "r", "--store", "first", status=130)
    held()
    (trial,) = trials(cli.json(verb, "r", "--store", "first", status=status))
    assert (trial["state"], trial["steps"]) == (state, 0)
    (other,) = jobsets()
    assert not other["spec"].get("suspend") and "slicebench/halt" not in other["metadata"]["annotations"]


def test_a_jobset_of_an_earlier_release_is_adopted_by_its_own_run(cli, held, jobsets, host_dir, cluster, namespace):
    held()
    forget_uids(cli)
    as_released = {"metadata": {"annotations": {TOKEN: None, STORE: None, "slicebench/spec-hash": "older"}}}
    name = jobsets()[0]["metadata"]["name"]
    cluster.kubectl("patch", f"jobset/{name}", "-n", namespace, "--type=merge", "-p", json.dumps(as_released))
    (host_dir / "hold").unlink()
    assert [(it["state"], it["steps"]) for it in trials(cli.json("resume", "r"))] == [("succeeded", 10)]
    assert len(starts(host_dir)) == 1


@pytest.mark.parametrize("ahead_s", [3600, -3600])
def test_a_soak_takes_its_duration_whatever_the_clients_clock_says(cli, recipe, ahead_s):
    endless = 'n=0; while :; do echo "completed step: $n, seconds: 0.2"; n=$((n + 1)); sleep 0.2; done'
    file = recipe(command=["sh", "-c", endless], steps=None, duration=8, grace_period=1)
    wrong_clock = f"import time; right = time.time; time.time = lambda: right() + {ahead_s}; import slicebench"
    argv = [sys.executable, "-c", f"{wrong_clock}; slicebench.main()", "run", file, "--json"]
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    client = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=300, check=False)
    assert client.returncode == 0, client.stderr
    assert "this machine's clock is" in client.stderr
    (trial,) = trials(json.loads(client.stdout))
    assert 7 <= trial["ended"] - trial["started"] < 300
    assert trial["steps"] > 10 and trial["goodput"] > 0.2


def test_a_lagging_controller_makes_no_stall(cli, recipe, host_dir, pods, lagging_controllers):
    (host_dir / "hold").touch()
    clients = []
    for run_id, exit_code in (("r", "0"), ("fails", "7")):
        file = recipe(f"{run_id}.yaml", env={"EXIT": exit_code}, stall={"after": 10})
        clients.append(cli.spawn("run", file, "--run-id", run_id, "--json"))
    cli.wait_until(lambda: len(starts(host_dir)) == 2, 240)
    with lagging_controllers():
        (host_dir / "hold").unlink()
        cli.wait_until(lambda: all(pod.status.phase != "Running" for pod in pods()))
        time.sleep(12)
    results = [json.loads(client.communicate(timeout=120)[0]) for client in clients]
    outcomes = [(it["state"], it["stalls"]) for result in results for it in trials(result)]
    assert outcomes == [("succeeded", 0), ("failed", 0)]
