"""Which trials share a JobSet under `share_allocation`, as a dry run shows it."""

import json
from dataclasses import replace

import pytest

from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.planning.sharing import Sharing
from benchmarks.planning.trials import Trial
from benchmarks.runs.start import new_record
from benchmarks.spec.layers import Layer
from tests.support.logged_trials import judged, kinds, message_of, steady

USUAL = {"command": ["train"], "image": "i", "share_allocation": True, "repeats": 1}
PATHWAYS = {"framework": "pathways", "accelerator": "v6e-8"}


@pytest.fixture
def dry_run(cli):
    """Returns the JobSets of the variants a, b and odd, and what was said of them."""

    def dry_run(odd, **keys):
        cases = {"a": {"env": {"N": "a"}}, "b": {"env": {"N": "b"}}, "odd": odd}
        result = cli("run", cli.recipe(**{**USUAL, "matrix": {"case": cases}, **keys}), "--dry-run", "--json")
        return json.loads(result.stdout)["items"], result.stderr

    return dry_run


def trainers_of(jobset):
    pod = jobset["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
    return pod["containers"]


def turns_of(jobset):
    values = {entry["name"]: entry.get("value") for entry in trainers_of(jobset)[0]["env"]}
    return [json.loads(value) for name, value in values.items() if name.startswith("SLICEBENCH_TURN_")]


def test_there_is_one_jobset_for_each_round_with_its_own_order(dry_run):
    jobsets, said = dry_run({"env": {"N": "odd"}}, repeats=8)
    rounds = [{turn["env"]["SLICEBENCH_ROUND"] for turn in turns_of(jobset)} for jobset in jobsets]
    assert rounds == [{str(number)} for number in range(1, 9)]
    orders = [[turn["env"]["N"] for turn in turns_of(jobset)] for jobset in jobsets]
    assert all(sorted(order) == ["a", "b", "odd"] for order in orders)
    assert "own JobSet" not in said
    assert len({trainers_of(jobset)[0]["command"][4] for jobset in jobsets}) == 1, "the script is fixed"


@pytest.mark.parametrize(
    ("odd", "keys", "why"),
    [
        ({"image": "other"}, {}, "from a in `image`"),
        ({"slices": 2}, {}, "from a in shape"),
        ({"cluster": {"priority": "high"}}, {}, "from a in `cluster`"),
        ({"setup": "pip install jax==0.6"}, {}, "from a in `setup`"),
        ({"env": {"T": {"secret": "s", "key": "k"}}}, {}, "such as Secrets"),
        ({"xla_flags": {"add": "--xla_tpu_scoped_vmem_limit_kib=1"}}, PATHWAYS, "flags or variables of Pathways'"),
        ({"max_restarts": 1}, {}, "`max_restarts` is above 0"),
        ({"duration": "1h"}, {}, "`duration`"),
        ({"env": {"BIG": "x" * 110_000}}, {}, "longer than"),
    ],
)
def test_a_variant_that_cannot_share_gets_its_own_jobset_and_the_reason_is_given(dry_run, odd, keys, why):
    jobsets, said = dry_run(odd, **keys)
    assert sorted(len(turns_of(jobset)) for jobset in jobsets) == [0, 2]
    (sentence,) = [line for line in said.splitlines() if "own JobSet" in line]
    assert "odd" in sentence and why in sentence


@pytest.mark.parametrize(
    "keys",
    [
        {"compare_by": "first_step"},
        {
            "cluster": {
                "pod_patch": {
                    "trainer": {"spec": {"containers": [{"name": "trainer", "env": [{"name": "N", "value": "x"}]}]}}
                }
            }
        },
    ],
)
def test_trials_that_run_alone_have_the_jobsets_that_they_have_without_the_key(cli, keys):
    file = cli.recipe(**USUAL, **keys, matrix={"env.N": ["a", "b"]})
    args = ("run", file, "--dry-run", "--run-id", "r")
    assert cli.json(*args) == cli.json(*args, "--set", "share_allocation=false")
    assert "gets its own JobSet" in cli(*args).stderr


def test_flags_libtpu_after_and_time_limits_may_differ_within_a_jobset(dry_run):
    odd = {"xla_flags": {"add": "--xla_tpu_x=1"}, "libtpu": "0.0.20", "after": "echo done", "time_limit": 50}
    (jobset,), _ = dry_run(odd, accelerator="v6e-8", time_limit=10)
    found = [
        ("--xla_tpu_x=1" in json.dumps(it), "libtpu==0.0.20" in it["argv"], it["time_limit_s"])
        for it in turns_of(jobset)
    ]
    assert sorted(found) == [(False, False, 10), (False, False, 10), (True, True, 50)]
    assert jobset["spec"]["replicatedJobs"][0]["template"]["spec"]["activeDeadlineSeconds"] > 70


def test_both_trainers_of_a_host_take_part_with_ranks_of_their_own(dry_run):
    (jobset,), _ = dry_run({}, accelerator="tpu7x-16", containers_per_host=2)
    for container in trainers_of(jobset):
        plan = next(entry["value"] for entry in container["env"] if entry["name"] == "SLICEBENCH_TURNS")
        assert json.loads(plan)["processes"] == 4
        assert "SLICEBENCH_TURNS_RANK" in container["command"]


def test_a_round_that_is_too_large_for_one_object_is_cut(cli):
    file = cli.recipe(**USUAL, env={"BIG": "x" * 90_000}, matrix={"env.N": list("abcdefg")})
    assert [len(turns_of(jobset)) for jobset in cli.json("run", file, "--dry-run")["items"]] == [5, 2]


def test_trials_of_several_rounds_keep_their_order_within_each():
    plan = make_plan(Request([Layer({**USUAL, "name": "n", "matrix": {"env.N": ["a", "b", "c"]}}, "the test")]))
    a, b, c = plan.variants
    trials = [Trial(c, 2), Trial(b, 1), Trial(a, 2), Trial(a, 3), Trial(a, 1)]
    groups = Sharing(new_record(plan, "r", None), plan.secrets).groups(trials)
    assert groups == [[Trial(c, 2), Trial(a, 2)], [Trial(b, 1), Trial(a, 1)], [Trial(a, 3)]]


def test_detaching_is_refused(cli):
    file = cli.recipe(**USUAL, cluster={"context": "c"})
    assert "Use --in-cluster" in cli.refusal("run", file, "--dry-run", "--detach")


def test_the_key_changes_nothing_on_this_machine(cli):
    result = cli.json("run", cli.fake_recipe(share_allocation=True, repeats=1, matrix={"env.SAY": ["a", "b"]}))
    trials = [variant["trials"][0] for variant in result["variants"]]
    assert [(trial["state"], trial["allocation"]) for trial in trials] == [("succeeded", None)] * 2


def in_allocations(side, split=(), slower_by=1):
    trials = []
    for trial in side.trials:
        changes = {"allocation": f"round-{trial.round}"}
        if trial.round in split:
            changes = {"allocation": f"other-{trial.round}", "mean_step_time_s": trial.mean_step_time_s * slower_by}
        trials.append(trial.model_copy(update=changes))
    return replace(side, trials=trials)


def test_a_split_round_is_a_caveat_and_a_verdict_must_hold_without_it():
    baseline = in_allocations(steady("a", 1, repeats=20))
    assert judged(in_allocations(steady("b", 1.1, repeats=20)), baseline).caveats == ()
    found = judged(in_allocations(steady("b", 1.1, repeats=20), split=[2]), baseline)
    assert found.verdict == "slower" and "In round 2," in message_of("split_rounds", found.caveats)

    by_its_hosts = in_allocations(steady("b", 1, repeats=20), split=range(2, 21), slower_by=1.05)
    found = judged(by_its_hosts, baseline)
    assert found.ci95[0] > 1.01
    assert found.verdict == "inconclusive" and "split_rounds" in kinds(found.caveats)
