"""How the loop follows a JobSet in which trials take turns."""

import itertools

import pytest

from benchmarks.store.objects import Folder
from runner.errors import WorkloadError
from runner.events import LEAD, Ended, Exited, Gap, Interrupted, Started
from tests.support.scripted_cluster import PULL_S, STEPS, ScriptedCluster, lines_of_turn, marker, played

LINES_OF_A_TURN = STEPS + 2
IN_THE_SECOND_TURN = 1 + LINES_OF_A_TURN + 3
"""So many events of a JobSet end after the second step of its second turn."""


class Killed(BaseException):
    pass


@pytest.fixture
def cluster(monkeypatch):
    return ScriptedCluster(monkeypatch)


@pytest.fixture
def run(cli):
    def run(*options, status=0, run_id="r", **keys):
        usual = {"command": ["train"], "steps": STEPS, "image": "i", "cluster": {"context": "c"}, "repeats": 1}
        file = cli.recipe(**{**usual, "share_allocation": True, "matrix": {"env.NAME": ["a", "b", "c"]}, **keys})
        return cli.json("run", file, "--run-id", run_id, *options, status=status)

    return run


@pytest.fixture
def die_after(monkeypatch):
    """`die_after(n)` has the client die once it has stored n more objects. With None it lives."""
    left = [None]
    create = Folder.create

    def create_or_die(self, key, data):
        if left[0] is not None and "/trials/" in key:
            if not left[0]:
                raise Killed
            left[0] -= 1
        return create(self, key, data)

    monkeypatch.setattr(Folder, "create", create_or_die)
    return lambda writes: left.__setitem__(0, writes)


def in_order(result):
    trials = [trial for variant in result["variants"] for trial in variant["trials"]]
    return sorted(trials, key=lambda trial: (trial["round"], trial["started"] or float("inf")))


def states(result):
    return [trial["state"] for trial in in_order(result)]


def only_in_the_first_jobset(cluster, edit):
    cluster.edit = lambda workload, events: edit(workload.name, events) if len(cluster.sent) == 1 else events


def test_the_trials_share_out_the_allocations_time_and_the_pull_is_in_no_first_step(cluster, run):
    result = run(repeats=2)
    trials = in_order(result)
    assert [workload.turns for workload in cluster.sent] == [3, 3] and not cluster.jobsets
    assert [trial["allocation"] for trial in trials] == [it.name for it in cluster.sent for _ in range(3)]
    assert all(before["ended"] == after["started"] for before, after in itertools.pairwise(trials))
    assert result["chip_hours"] == pytest.approx(2 * (PULL_S + 3 * LINES_OF_A_TURN - 1) / 3600)
    assert {trial["time_to_first_step_s"] for trial in trials} == {1}
    assert all(trial["nodes"] == ["n1", "n2"] for trial in trials)


@pytest.mark.parametrize("events_in_a_batch", [5, 100])
def test_a_client_that_dies_before_any_write_loses_and_doubles_nothing(
    cli, monkeypatch, run, die_after, events_in_a_batch
):
    for writes in itertools.count():
        cluster = ScriptedCluster(monkeypatch, events_in_a_batch)
        run_id = f"r{writes}"
        die_after(writes)
        try:
            run(run_id=run_id)
            break
        except Killed:
            die_after(None)
        result = cli.json("resume", run_id)
        trials = in_order(result)
        assert [(trial["state"], trial["steps"]) for trial in trials] == [("succeeded", STEPS)] * 3, writes
        assert cli("logs", run_id).stdout.count("completed step") == 3 * STEPS
        assert result["chip_hours"] == pytest.approx((PULL_S + 3 * LINES_OF_A_TURN - 1) / 3600)
        assert len(cluster.sent) == 1 and not cluster.jobsets
    assert writes >= 15


@pytest.mark.parametrize("writes", [4, 11, 25])
def test_an_ablation_shares_within_rounds_and_survives_its_clients_death(cli, cluster, run, die_after, writes):
    run("--dry-run", matrix={}, repeats="auto", xla_flags={"add": [f"--xla_cpu_flag_{n}=1" for n in range(4)]})
    args = ("flags", "ablate", "recipe.yaml", "--run-id", "r")
    die_after(writes)
    with pytest.raises(Killed):
        cli(*args)
    die_after(None)
    trials = in_order(cli.json(*args))
    assert {trial["state"] for trial in trials} == {"succeeded"}
    assert sum(workload.turns or 1 for workload in cluster.sent) == len(trials) > len(cluster.sent)
    assert len({(trial["workload"], trial["round"]) for trial in trials}) == len(cluster.sent)
    assert not cluster.jobsets


def test_a_pods_end_that_is_reported_ahead_of_the_log_fails_the_turn_that_it_hit(cluster, run):
    def lose_a_pod(name, events):
        killed = Exited(name, 0, 1112, "trainer-1", 137, "OOMKilled", tail=("ValueError: of an earlier turn",))
        return [events[0], killed, *events[1:IN_THE_SECOND_TURN], Ended(name, 1113, "failed")]

    only_in_the_first_jobset(cluster, lose_a_pod)
    first, second, third = in_order(run(status=1))
    assert (first["state"], first["cause"], third["state"]) == ("succeeded", None, "succeeded")
    assert (second["state"], second["cause"]["kind"]) == ("failed", "out_of_memory")
    assert [workload.turns for workload in cluster.sent] == [3, 0] and not cluster.jobsets


@pytest.mark.parametrize("first_turn_again", [1, 0], ids=["the pods know", "the pods repeat a turn"])
def test_after_a_preemption_only_the_live_trial_has_a_second_attempt(cli, cluster, run, first_turn_again):
    def preempt(name, events):
        lines = [line for turn in range(first_turn_again, 3) for line in lines_of_turn(name, turn)]
        again = [Started(name, 1, 5000, ("n3", "n4")), *played(name, lines, 5000, attempt=1)]
        return [*events[:IN_THE_SECOND_TURN], Interrupted(name, 0, 1112, "preemption"), *again]

    only_in_the_first_jobset(cluster, preempt)
    result = run()
    first, second, third = in_order(result)
    assert [(it["state"], it["preemptions"]) for it in (first, second, third)] == [
        ("succeeded", 0),
        ("succeeded", 1),
        ("succeeded", 0),
    ]
    assert first["allocation"] != second["allocation"] == third["allocation"]
    assert cli("logs", "r").stdout.count("completed step") == 3 * STEPS + 2
    assert result["chip_hours"] < 200 / 3600, "the wait in the queue holds no chips"
    assert list(cluster.finished_turns.values()) == [2]


def test_steps_after_a_lost_marker_count_for_no_trial(cluster, run):
    def rotate(name, events):
        return [*events[:4], Gap(name, 0, 1103, LEAD), *events[IN_THE_SECOND_TURN:]]

    only_in_the_first_jobset(cluster, rotate)
    assert sorted(states(run(status=1))) == ["lost", "lost", "succeeded"]


def test_the_trials_of_a_jobset_that_is_gone_are_lost_and_not_sent_again(cli, cluster, run, die_after):
    die_after(2)
    with pytest.raises(Killed):
        run()
    die_after(None)
    cluster.jobsets.clear()
    assert states(cli.json("resume", "r", status=1)) == ["lost"] * 3
    assert len(cluster.sent) == 1
    assert states(cli.json("resume", "r", "--retry-failed")) == ["succeeded"] * 3
    assert [workload.turns for workload in cluster.sent] == [3, 3]


def test_a_run_that_is_cancelled_before_its_jobset_was_made_sends_none(cli, cluster, run, monkeypatch):
    def die(workload):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(cluster, "submit", die)
        run()
    assert states(cli.json("cancel", "r")) == ["cancelled"] * 3
    assert not cluster.sent


def test_hosts_that_cannot_kill_a_process_run_no_further_trial(cluster, run):
    def give_up(name, events):
        end = marker(name, "end", 0, outcome="timed_out", is_last=True)
        return [*events[:4], *played(name, [end], 1110)]

    only_in_the_first_jobset(cluster, give_up)
    assert states(run(status=1)) == ["failed", "succeeded", "succeeded"]
    assert [workload.turns for workload in cluster.sent] == [3, 2] and not cluster.jobsets


def test_a_refused_jobset_fails_one_trial_and_the_others_are_tried(cluster, run, monkeypatch):
    submit = cluster.submit

    def refuse_three(workload):
        if workload.turns == 3:
            raise WorkloadError("It is too large.")
        return submit(workload)

    monkeypatch.setattr(cluster, "submit", refuse_three)
    assert sorted(states(run(status=1))) == ["failed", "succeeded", "succeeded"]


def test_a_refused_config_map_is_warned_of_once(cli, cluster, run):
    cluster.refuses_config_maps = True
    run("--dry-run")
    assert cli("run", "recipe.yaml").stderr.count("finished trials would run again") == 1


@pytest.mark.parametrize(("options", "at_once"), [((), 1), (("--max-parallel", 2), 2), (("--max-chips", 2), 2)])
def test_the_limits_count_jobsets(cluster, run, options, at_once):
    existing = []

    def count(workload, events):
        existing.append(len(cluster.jobsets) + 1)
        return events

    cluster.edit = count
    run(*options, repeats=3)
    assert (len(existing), max(existing)) == (3, at_once)


def test_a_round_that_the_budget_cannot_pay_for_is_not_sent(cli, cluster, run):
    run("--dry-run", repeats=5, grace_period=1)
    cli("run", "recipe.yaml", "--run-id", "r", "--chip-hours", 200 / 3600)
    assert [workload.turns for workload in cluster.sent] == [3] and not cluster.jobsets


def test_a_budget_that_runs_out_within_a_jobset_stops_it(cli, cluster, run):
    run("--dry-run", grace_period=1)
    cli("run", "recipe.yaml", "--run-id", "r", "--chip-hours", 108 / 3600)
    first, second = (trial for trial in in_order(cli.json("show", "r")) if trial["started"])
    assert (first["state"], second["state"], second["cause"]["kind"]) == ("succeeded", "cancelled", "budget")
    assert len(cluster.sent) == 1 and not cluster.jobsets
