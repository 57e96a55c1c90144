"""`share_allocation` on the real cluster, with two hosts."""

import itertools

import pytest

from tests.support.source_trees import TRAIN, checkout
from tests.system.cluster.test_runs import jobsets, recipe, result_of, starts, trials
from tests.system.cluster.test_supervisors import site
from tests.system.cluster.testbed.host import locked
from tests.system.cluster.testbed.layout import STATE

__all__ = ["jobsets", "recipe", "site"]

# The nth trial to start holds after its third step while /shared/hold-n is there. Its last line has no line end.
TRAINER = """
if [ "$JAX_PROCESS_ID" = 0 ]; then
  echo "$SLICEBENCH_ROUND $NAME" >> /shared/starts
  place=$(wc -l < /shared/starts)
fi
echo "$NAME has ${ONLY_A:-nothing} and ${XLA_FLAGS:-no flags}"
for n in 0 1 2 3 4 5; do
  echo "completed step: $n, seconds: 0.25, loss: 1"
  while [ $n = 2 ] && [ -e "/shared/hold-$place" ]; do sleep 0.1; done
done
eval "$THEN"
printf 'the end of %s' "$NAME"
"""
CRASH_ON_ONE_HOST = 'if [ "$JAX_PROCESS_ID" = 1 ]; then echo "ValueError: bad shape"; exit 7; fi; sleep 600'


@pytest.fixture
def shared(recipe):
    """Writes a recipe with a variant for each name, or for each entry of a map from names to further settings."""

    def write(variants="abc", **keys):
        if isinstance(variants, str):
            variants = {name: {} for name in variants}
        cases = {name: {**own, "env": {"NAME": name, **own.get("env", {})}} for name, own in variants.items()}
        usual = {"command": ["sh", "-c", TRAINER], "steps": 6, "slices": 2, "grace_period": 1, "repeats": 1}
        return recipe(**{**usual, "share_allocation": True, "matrix": {"case": cases}, **keys})

    return write


@pytest.fixture
def pods(cluster, namespace):
    return lambda: cluster.core.list_namespaced_pod(namespace).items


def in_order(result):
    return sorted(trials(result), key=lambda trial: (trial["round"], trial["started"] or float("inf")))


def by_name(result):
    return {variant["name"]: variant["trials"][0] for variant in result["variants"]}


def wait_for_a_held_trial(cli, finished):
    """Wait until so many trials have succeeded, and the next has stored its first three steps."""

    def is_held():
        if not (cli.folder / "store/runs/r/run.json").exists():
            return False
        return sorted(it["steps"] for it in trials(cli.json("show", "r")) if it["steps"]) == [3] + [6] * finished

    cli.wait_until(is_held, 240, every=0.5)


def test_each_round_is_the_one_jobset_of_the_dry_run_and_nothing_leaks(cli, shared, jobsets, host_dir):
    flag = "--xla_cpu_enable_fast_math=true"
    variants = {"a": {"env": {"ONLY_A": "$(HOME) 'its own'"}}, "b": {"xla_flags": {"add": flag}}, "c": {}}
    args = ("run", shared(variants, repeats=2), "--run-id", "r", "--max-parallel", 2)
    planned = cli.json(*args, "--dry-run")["items"]
    (host_dir / "hold-1").touch()
    client = cli.spawn(*args, "--json")
    cli.wait_until(lambda: starts(host_dir), 240)
    sent = {it["metadata"]["name"]: it["metadata"]["annotations"]["slicebench/spec-hash"] for it in jobsets()}
    (host_dir / "hold-1").unlink()
    result = result_of(client)

    hashes = {it["metadata"]["name"]: it["metadata"]["annotations"]["slicebench/spec-hash"] for it in planned}
    assert sent and sent.items() <= hashes.items()
    ran = in_order(result)
    assert [(it["state"], it["steps"]) for it in ran] == [("succeeded", 6)] * 6
    assert [it["allocation"] for it in ran] == [name for name in hashes for _ in range(3)]
    for one_round in (ran[:3], ran[3:]):
        assert all(before["ended"] == after["started"] for before, after in itertools.pairwise(one_round))
    held_s = ran[2]["ended"] - ran[0]["started"] + ran[5]["ended"] - ran[3]["started"]
    assert result["chip_hours"] == pytest.approx(2 * held_s / 3600)
    for name, said in {
        "a": "$(HOME) 'its own' and no flags",
        "b": f"nothing and {flag}",
        "c": "nothing and no flags",
    }.items():
        shown = cli("logs", "r", name, "--round", 1).stdout
        lines = [line.partition(" | ")[2] for line in shown.splitlines()[1:]]
        assert (lines[0], len(lines), lines[-1]) == (f"{name} has {said}", 8, f"the end of {name}")
    cli.wait_until(lambda: not jobsets())


def test_real_jax_on_two_hosts_goes_on_after_a_variant_that_crashes(cli, recipe):
    cases = {"one": {}, "two": {"params": {"layers": 2}}, "bad": {"env": {"JAX_PLATFORMS": "none_such"}}}
    keys = {"trainer": "builtin", "accelerator": "cpu-2x1", "steps": 6, "params": {"layers": 1, "width": 32}}
    file = recipe(**keys, share_allocation=True, repeats=1, grace_period=1, matrix={"case": cases})
    ran = by_name(cli.json("run", file, "--run-id", "r", status=1))
    assert {name: it["state"] for name, it in ran.items()} == {"one": "succeeded", "two": "succeeded", "bad": "failed"}
    assert "none_such" in ran["bad"]["cause"]["message"]
    assert len({it["allocation"] for it in ran.values()}) == 1
    assert cli("logs", "r").stdout.count("process 0 of 2, 2 cpu devices") == 2


def test_a_crash_on_one_host_and_a_time_limit_spoil_no_other_trial(cli, shared):
    variants = {
        "good": {},
        "crash": {"env": {"THEN": CRASH_ON_ONE_HOST}},
        "slow": {"env": {"THEN": "trap '' TERM; sleep 600"}, "time_limit": 2},
    }
    ran = by_name(cli.json("run", shared(variants), status=1))
    assert (ran["good"]["state"], ran["good"]["cause"]) == ("succeeded", None)
    assert (ran["crash"]["state"], ran["crash"]["cause"]["exit_code"]) == ("failed", 7)
    assert "trainer-1" in ran["crash"]["cause"]["message"] and "bad shape" in ran["crash"]["cause"]["message"]
    assert (ran["slow"]["state"], ran["slow"]["cause"]["kind"]) == ("failed", "time_limit")
    assert len({it["allocation"] for it in ran.values()}) == 1


def test_after_a_stall_the_other_trials_move_and_a_retry_shares_again(cli, shared, host_dir, jobsets):
    (host_dir / "hold-1").touch()
    ran = in_order(cli.json("run", shared(stall={"after": 8}), "--run-id", "r", status=1))
    assert [it["state"] for it in ran] == ["stalled", "succeeded", "succeeded"]
    assert ran[0]["allocation"] != ran[1]["allocation"] == ran[2]["allocation"]
    assert len(starts(host_dir)) == 3

    again = [it for it in trials(cli.json("resume", "r", "--retry-failed")) if it["retry"]]
    assert len(again) >= 2 and len({it["allocation"] for it in again}) == 1
    cli.wait_until(lambda: not jobsets())


def test_a_deleted_pod_fails_only_the_trial_whose_turn_it_was(cli, shared, cluster, namespace, host_dir, pods):
    (host_dir / "hold-2").touch()
    client = cli.spawn("run", shared(), "--run-id", "r")
    wait_for_a_held_trial(cli, finished=1)
    cluster.core.delete_namespaced_pod(max(pod.metadata.name for pod in pods()), namespace)
    client.communicate(timeout=400)
    ran = in_order(cli.json("show", "r"))
    assert [it["state"] for it in ran] == ["succeeded", "failed", "succeeded"]
    assert ran[1]["cause"]["kind"] == "pod_lost"
    assert len(starts(host_dir)) == 3


def test_a_preemption_with_no_client_repeats_only_the_trial_that_it_hit(cli, shared, recipe, host_dir, make_queue):
    queue = {"queue": make_queue(cpu="200m"), "resources": {"trainer": {"cpu": "100m"}}}
    (host_dir / "hold-2").touch()
    client = cli.spawn("run", shared(site={**queue, "priority": "low"}), "--run-id", "r")
    wait_for_a_held_trial(cli, finished=1)
    client.kill()
    urgent = ["sh", "-c", "for n in 0 1 2; do echo completed step: $n, seconds: 1; done"]
    cli("run", recipe("urgent.yaml", site={**queue, "priority": "high"}, command=urgent, steps=3))
    cli.wait_until(lambda: len(starts(host_dir)) == 4, 240)

    ran = in_order(cli.json("resume", "r"))
    assert [(it["state"], it["steps"], it["preemptions"]) for it in ran] == [
        ("succeeded", 6, 0),
        ("succeeded", 6, 1),
        ("succeeded", 6, 0),
    ]
    assert ran[0]["allocation"] != ran[1]["allocation"] == ran[2]["allocation"]
    first, second, second_again, third = starts(host_dir)
    assert second == second_again and len({first, second, third}) == 3


def test_a_client_killed_at_any_point_runs_each_trial_once(cli, shared, host_dir, jobsets):
    args = ("run", shared(repeats=2), "--run-id", "r", "--json")
    stored = cli.folder / "store/runs/r/trials"
    for name, count in (("intent", 1), ("intent", 2), ("summary", 2), ("summary", 3), ("submission", 5)):
        client = cli.spawn(*args)
        cli.wait_until(lambda name=name, count=count: len(list(stored.glob(f"*/{name}.json"))) >= count, 240, 0.001)
        client.kill()
        client.wait()
    ran = trials(result_of(cli.spawn(*args)))
    assert [(it["state"], it["steps"], it["gaps"]) for it in ran] == [("succeeded", 6, 0)] * 6
    assert len(starts(host_dir)) == len(set(starts(host_dir))) == 6
    assert len({it["allocation"] for it in ran}) == 2
    assert cli("logs", "r").stdout.count("completed step") == 36
    cli.wait_until(lambda: not jobsets())


def test_cancel_keeps_the_finished_trial_and_frees_the_chips(cli, shared, host_dir, cluster, namespace, pods):
    (host_dir / "hold-2").touch()
    client = cli.spawn("run", shared(), "--run-id", "r")
    wait_for_a_held_trial(cli, finished=1)
    client.kill()
    client.wait()
    assert "is live" in cli.refusal("delete", "r", "--yes")
    ran = in_order(cli.json("cancel", "r"))
    assert [(it["state"], it["steps"]) for it in ran] == [("succeeded", 6), ("cancelled", 3), ("cancelled", 0)]
    config_maps = cluster.core.list_namespaced_config_map
    cli.wait_until(lambda: not pods() and not config_maps(namespace, label_selector="slicebench/run").items)
    assert "may still be on its cluster" not in cli("delete", "r", "--yes").stderr


@pytest.mark.parametrize("framework", ["mcjax", "pathways"])
def test_source_setup_after_and_a_secret_reach_each_trial_on_two_tpu_hosts(cli, recipe, cluster, namespace, framework):
    checkout(cli.folder / "tree")
    cluster.core.create_namespaced_secret(namespace, {"metadata": {"name": "words"}, "stringData": {"word": "four"}})
    file = recipe(
        command=["python3", *TRAIN],
        steps=None,
        source="tree",
        setup="test ! -e was-here; touch was-here",
        after="echo after $NAME $SLICEBENCH_EXIT_STATUS ${#WORD}",
        env={"WORD": {"secret": "words", "key": "word"}},
        framework=framework,
        accelerator="v6e-8",
        site={"resources": {role: {"cpu": None, "memory": None} for role in ("trainer", "proxy", "server")}},
        pathways={"server_image": cluster.pathways_image, "proxy_image": cluster.pathways_image},
        grace_period=1,
        share_allocation=True,
        repeats=1,
        matrix={"env.NAME": ["a", "b"]},
    )
    with locked(STATE / "tpu.lock"):
        first, second = trials(cli.json("run", file, "--run-id", "r"))
    assert first["allocation"] and first["allocation"] == second["allocation"]
    logs = cli("logs", "r").stdout
    assert "after a 0 4" in logs and "after b 0 4" in logs


def test_a_supervisor_has_the_rights_to_share(site, cli):
    file = site.fake_recipe(share_allocation=True, repeats=1, matrix={"env.SAY": ["a", "b"]})
    cli("run", file, "--in-cluster", "--run-id", "r", *site.options)
    (job,) = [it["metadata"]["name"] for it in site.get("jobs") if not it["metadata"].get("ownerReferences")]
    assert site.end_of(job) == "Complete", site.logs(job)
    first, second = trials(cli.json("show", "r", "--store", site.store))
    assert first["allocation"] and first["allocation"] == second["allocation"]
    assert "ConfigMap" not in site.logs(job)
