"""Whole runs on the real cluster, through the command line."""

import json
import signal

import pytest

JOBSETS = ("jobset.x-k8s.io", "v1alpha2")
# Counts its starts in the shared folder, prints ten steps, and holds after the fifth while $HOLD is there.
STEPS = """
echo "$SLICEBENCH_OUTPUT_DIR" >> /shared/starts
for n in 0 1 2 3 4 5 6 7 8 9; do
  echo "completed step: $n, seconds: 0.25, loss: 1"
  sleep 0.2
  while [ $n = 4 ] && [ -e /shared/hold ]; do sleep 0.2; done
done
exit ${EXIT:-0}
"""


@pytest.fixture
def recipe(cli, cluster, namespace, host_dir):
    def write(file="recipe.yaml", site=(), **keys):
        volumes = [{"path": "/shared", "host_path": str(host_dir)}]
        on_cluster = {"context": cluster.context, "namespace": namespace, "volumes": volumes, **dict(site)}
        command = {} if "trainer" in keys else {"command": ["sh", "-c", STEPS], "steps": 10}
        return cli.recipe(file=file, **{"image": cluster.image, "cluster": on_cluster, **command, **keys})

    return write


@pytest.fixture
def jobsets(cluster, namespace):
    return lambda: cluster.custom.list_namespaced_custom_object(*JOBSETS, namespace, "jobsets")["items"]


def trials(result):
    return [trial for variant in result["variants"] for trial in variant["trials"]]


def starts(host_dir):
    return (host_dir / "starts").read_text().splitlines() if (host_dir / "starts").exists() else []


def wait_for_steps(cli, count, seconds=240):
    def seen():
        stored = (cli.folder / "store/runs/r/run.json").exists()
        return stored and any(trial["steps"] >= count for trial in trials(cli.json("show", "r")))

    cli.wait_until(seen, seconds, every=0.5)


def result_of(client):
    output, messages = client.communicate(timeout=400)
    assert client.returncode == 0, messages + output
    return json.loads(output)


def test_the_builtin_trainer_is_one_jax_world_on_two_slices_and_gives_a_verdict(cli, recipe, jobsets):
    keys = {"trainer": "builtin", "accelerator": "cpu-2x1", "slices": 2, "steps": 6, "repeats": 2}
    result = cli.json("run", recipe(**keys, matrix={"params.layers": [1, 2]}), "--run-id", "r")
    assert [(it["state"], it["steps"]) for it in trials(result)] == [("succeeded", 6)] * 4
    low, high = (comparison := result["variants"][1]["vs_baseline"])["ci95"]
    assert low < comparison["ratio"] < high
    assert "process 0 of 4, 4 cpu devices" in cli("logs", "r").stdout
    assert all("sha256:" in it["images"]["trainer"] and it["nodes"] for it in trials(result))
    cli.wait_until(lambda: not jobsets())


def test_a_deleted_pod_of_the_jax_job_gives_one_gang_restart(cli, recipe, cluster, namespace):
    params = {"layers": 1, "width": 32, "checkpoint_period": 20}
    keys = {"trainer": "builtin", "accelerator": "cpu-2x1", "slices": 2, "params": params, "output_dir": "/shared"}
    client = cli.spawn("run", recipe(**keys, steps=400, max_restarts=2), "--run-id", "r", "--json")
    wait_for_steps(cli, 1)
    victim = max(pod.metadata.name for pod in cluster.core.list_namespaced_pod(namespace).items)
    cluster.core.delete_namespaced_pod(victim, namespace, grace_period_seconds=1)
    (trial,) = trials(result_of(client))
    assert (trial["state"], trial["restarts"], trial["steps"]) == ("succeeded", 1, 400)


def test_a_client_killed_at_any_point_runs_each_trial_once_and_loses_no_step(cli, recipe, host_dir, jobsets):
    args = ("run", recipe(repeats=3), "--run-id", "r", "--json")
    stored = cli.folder / "store/runs/r"
    for point in ("run.json", "trials/*-r1/submission.json", "trials/*-r2/intent.json", "trials/*-r2/chunks/*2.json"):
        client = cli.spawn(*args)
        cli.wait_until(lambda point=point: list(stored.glob(point)), 240, every=0.002)
        client.kill()
    client = cli.spawn(*args)
    cli.wait_until(lambda: list(stored.glob("trials/*-r3/summary.json")), 240, every=0.001)
    client.kill()

    result = result_of(cli.spawn(*args))
    assert [(it["state"], it["steps"], it["gaps"]) for it in trials(result)] == [("succeeded", 10, 0)] * 3
    assert len(starts(host_dir)) == len(set(starts(host_dir))) == 3
    assert cli("logs", "r").stdout.count("completed step") == 30
    cli.wait_until(lambda: not jobsets())


def test_exit_7_is_reported_as_7(cli, recipe):
    (trial,) = trials(cli.json("run", recipe(env={"EXIT": "7"}), status=1))
    assert (trial["state"], trial["cause"]["exit_code"]) == ("failed", 7)
    assert "completed step: 9" in trial["log_tail"][-1]


def test_a_preempted_trial_finishes_and_spends_no_restart(cli, recipe, host_dir, make_queue):
    site = {"queue": make_queue(cpu=1), "resources": {"trainer": {"cpu": 1}}}
    (host_dir / "hold").touch()
    client = cli.spawn("run", recipe(site={**site, "priority": "low"}, grace_period=1), "--run-id", "r", "--json")
    wait_for_steps(cli, 5)
    urgent = ["sh", "-c", "rm /shared/hold; for n in 0 1 2; do echo completed step: $n, seconds: 1; done"]
    cli("run", recipe("urgent.yaml", site={**site, "priority": "high"}, command=urgent, steps=3))
    (trial,) = trials(result_of(client))
    assert (trial["state"], trial["preemptions"], trial["restarts"], trial["step_time_s"]) == ("succeeded", 1, 0, 0.25)


def test_an_api_outage_in_mid_run_loses_nothing(cli, recipe, host_dir, api_outage):
    (host_dir / "hold").touch()
    client = cli.spawn("run", recipe(repeats=2), "--run-id", "r", "--json")
    wait_for_steps(cli, 5)
    with api_outage():
        (host_dir / "hold").unlink()
        assert any("does not answer" in line for line in iter(client.stderr.readline, ""))
    assert [(it["state"], it["steps"]) for it in trials(result_of(client))] == [("succeeded", 10)] * 2
    assert len(starts(host_dir)) == 2


def test_a_detached_run_is_sent_whole_and_collected_later(cli, recipe, jobsets):
    args = ("run", recipe(repeats=3), "--run-id", "r")
    planned = cli.json(*args, "--dry-run", "--detach")["items"]
    said = cli(*args, "--detach").stderr
    assert "asks for 3 chips" in said and f"slicebench resume r --store {cli.folder / 'store'}" in said
    sent = {it["metadata"]["name"]: it["metadata"]["annotations"]["slicebench/spec-hash"] for it in jobsets()}
    assert sent == {it["metadata"]["name"]: it["metadata"]["annotations"]["slicebench/spec-hash"] for it in planned}
    cli.wait_until(lambda: all(it.get("status", {}).get("terminalState") for it in jobsets()), 240, every=0.5)
    assert "on the cluster now: 3 successful." in cli("show", "r").stderr
    assert "is live" in cli.refusal("delete", "r", "--yes")  # Its JobSets hold the only copy of its result.
    result = cli.json("resume", "latest")
    assert [(it["state"], it["steps"]) for it in trials(result)] == [("succeeded", 10)] * 3
    assert result["chip_hours"] == pytest.approx(sum(it["ended"] - it["started"] for it in trials(result)) / 3600)
    assert "may still be on its cluster" not in cli("delete", "r", "--yes").stderr


def test_ctrl_c_leaves_the_workload_and_cancel_frees_it(cli, recipe, host_dir, jobsets, make_queue):
    (host_dir / "hold").touch()
    client = cli.spawn("run", recipe(repeats=2, site={"queue": make_queue()}), "--run-id", "r")
    wait_for_steps(cli, 5)
    client.send_signal(signal.SIGINT)
    messages = client.communicate(timeout=60)[1]
    (left,) = jobsets()
    assert client.returncode == 130 and left["metadata"]["name"] in messages and "slicebench cancel r" in messages
    assert [(it["state"], it["steps"]) for it in trials(cli.json("cancel", "r"))] == [
        ("cancelled", 5),
        ("cancelled", 0),
    ]
    cli.wait_until(lambda: not jobsets())


def test_a_jobset_that_is_gone_is_lost_and_is_not_sent_again(cli, recipe, cluster, namespace, jobsets):
    cli("run", recipe(command=["sleep", "600"]), "--run-id", "r", "--detach")
    cluster.custom.delete_namespaced_custom_object(*JOBSETS, namespace, "jobsets", jobsets()[0]["metadata"]["name"])
    assert [it["state"] for it in trials(cli.json("resume", "r", status=1))] == ["lost"]
    assert not jobsets()


def test_max_chips_paces_the_trials(cli, recipe):
    spans = sorted((it["started"], it["ended"]) for it in trials(cli.json("run", recipe(repeats=3), "--max-chips", 2)))
    assert spans[1][0] < spans[0][1] and spans[2][0] >= min(end for _, end in spans[:2]) - 1
