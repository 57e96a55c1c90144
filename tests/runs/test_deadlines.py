"""What --detach puts in the place of the `stall` limits, as its dry run shows."""

import json

import pytest

from tests.support.dry_runs import without_the_cost

START_S = 3 * 3600
STALL = {"before_first_step": "10m", "after": "1m"}


def detached(cli, *options, queue=None, **keys):
    keys = {"command": ["train"], "steps": 20, "image": "i", "repeats": 3, **keys}
    recipe = cli.recipe(cluster={"context": "c", "queue": queue}, **keys)
    result = cli("run", recipe, "--dry-run", "--json", *options)
    jobs = [jobset["spec"]["replicatedJobs"][0] for jobset in json.loads(result.stdout)["items"]]
    return {job["template"]["spec"].get("activeDeadlineSeconds") for job in jobs}, without_the_cost(result.stderr)


@pytest.mark.parametrize(
    ("keys", "deadline_s"),
    [
        ({"queue": "q"}, START_S + 600 + 20 * 60),
        ({"queue": "q", "max_restarts": 2}, START_S + 1800),
        ({"max_restarts": 1}, START_S + 6 * 1800),
        ({}, START_S + 3 * 1800),  # With no queue, the last trial may wait for the other two.
        ({"queue": "q", "trainer": "builtin", "command": None, "stall": {}}, 26 * 3600),
    ],
)
def test_the_deadline_is_the_longest_that_a_trial_can_run_without_a_stall(cli, keys, deadline_s):
    deadlines, said = detached(cli, "--detach", **{"stall": STALL, **keys})
    assert deadlines == {deadline_s}
    assert "nothing enforces `stall`" in said and "a deadline of up to" in said


@pytest.mark.parametrize(
    "keys",
    [{}, {"stall": STALL, "steps": None}, {"stall": STALL, "steps": 10**7}, {"stall": {**STALL, "then": "warn"}}],
)
def test_where_nothing_bounds_a_trial_it_says_that_there_is_no_deadline(cli, keys):
    deadlines, said = detached(cli, "--detach", **keys)
    assert deadlines == {None}
    assert "have no deadline" in said and "`time_limit`" in said


def test_a_time_limit_is_kept_and_an_ignored_stall_limit_is_named(cli):
    assert detached(cli, "--detach", queue="q", time_limit="2h") == ({7200}, "")
    deadlines, said = detached(cli, "--detach", time_limit="2h", stall=STALL)
    assert deadlines == {7200}
    assert "nothing enforces `stall`" in said and "waits for the others' nodes" in said


def test_a_run_with_a_client_gets_no_deadline(cli):
    assert detached(cli, stall=STALL) == ({None}, "")
