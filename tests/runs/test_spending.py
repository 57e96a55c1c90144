"""Chip-hours and cost, in results, listings, reports and estimates."""

import json
import shutil

import pytest

import benchmarks
from benchmarks.measure.chip_hours import chip_hours
from benchmarks.planning.trials import Trial
from benchmarks.store.records import Chunk, Intent, Steps
from benchmarks.store.runs import Store
from benchmarks.store.trials import StoredTrial
from runner.events import Ended, Interrupted, Started
from tests.released.stores import RELEASE
from tests.support.stored_runs import FIRST_NIGHT, store_run

HOUR = 3600


def lasting(hours):
    return {"started": FIRST_NIGHT, "ended": FIRST_NIGHT + hours * HOUR}


def set_site(cli, text):
    (cli.folder / "config/slicebench").mkdir(parents=True, exist_ok=True)
    (cli.folder / "config/slicebench/config.yaml").write_text(text)


def one_step(at, attempt=0, number=0):
    return Steps(attempt, [number], [at], [1.0], [3.0], [None], [None])


def begin_retry(run, retry):
    trial = Trial(run.record.variants[0], 1, retry)
    stored = run.trial(trial.id)
    stored.record(Intent(variant=trial.variant.name, round=1, retry=retry, workload="w", at=FIRST_NIGHT))
    return stored


def test_every_way_to_read_a_run_gives_its_chip_hours_and_cost(cli):
    matrix = {"accelerator": ["v6e-8", "v5p-8"]}
    store_run(Store(), "r", observed=lasting(2), matrix=matrix, repeats=2, prices={"Trillium": 2.5, "TPU v5p": 4})
    result = cli.json("show", "r")
    assert [variant["chip_hours"] for variant in result["variants"]] == [32, 16]
    assert (result["chip_hours"], result["cost"]) == (48, 144)
    assert (benchmarks.show("r").chip_hours, benchmarks.show("r").cost) == (48, 144)
    (listed,) = cli.json("list")["runs"]
    assert (listed["chip_hours"], listed["cost"]) == (48, 144)
    assert "The run used 48.0 chip-hours, which cost 144.00." in cli("show", "r").stdout
    assert "144.00" in cli("report", "r", "--format", "markdown").stdout
    rows = cli("export", "r", "--format", "jsonl").stdout.splitlines()
    assert sum(json.loads(row)["chip_hours"] for row in rows) == 48


def test_failed_interrupted_and_unfinished_tries_all_count(cli):
    run = store_run(Store(), "r", None, observed=lasting(1), accelerator="v6e-4")
    for retry, hours in ((1, 2), (2, 4)):  # Each of these died with its client.
        chunk = Chunk(steps=[one_step(FIRST_NIGHT + hours * HOUR)], happenings=[Started("w", 0, FIRST_NIGHT)])
        begin_retry(run, retry).add_chunk(1, chunk)
    result = cli.json("show", "r")
    assert (result["state"], result["chip_hours"]) == ("unfinished", 4 * (1 + 2 + 4))
    assert cli.json("list")["totals"]["chip_hours"] == 28
    assert "28.0 chip-hours so far" in cli("show", "r").stdout


@pytest.mark.parametrize(("kind", "hours"), [("restart", 12), ("preemption", 2)])
def test_a_restart_counts_and_the_wait_after_a_preemption_does_not(kind, hours):
    def at(hour):
        return FIRST_NIGHT + hour * HOUR

    events = [Started("w", 0, at(0)), Interrupted("w", 0, at(1), kind), Started("w", 1, at(11))]
    steps = [one_step(at(1)), one_step(at(12), attempt=1, number=1)]
    chunk = Chunk(steps=steps, happenings=[*events, Ended("w", at(12), "succeeded")])
    run = store_run(Store(), "r", edit=lambda _: chunk)
    assert chip_hours(run.trial(run.trial_ids()[0]).summary(), 1) == pytest.approx(hours)


def test_a_lost_trial_counts_up_to_its_last_step_and_not_until_it_was_missed():
    events = [Started("w", 0, FIRST_NIGHT), Ended("w", FIRST_NIGHT + 200 * HOUR, "lost")]
    store_run(Store(), "r", edit=lambda _: Chunk(steps=[one_step(FIRST_NIGHT + HOUR)], happenings=events))
    assert benchmarks.show("r").chip_hours == pytest.approx(1)


def test_listing_a_long_unfinished_trial_reads_only_its_ends(cli, monkeypatch):
    monkeypatch.setattr("benchmarks.measure.chip_hours._CHUNKS_AT_EACH_END", 2)
    stored = begin_retry(store_run(Store(), "r", None, observed=lasting(0)), 1)
    stored.add_chunk(1, Chunk(happenings=[Started("w", 0, FIRST_NIGHT)]))
    for number in range(2, 11):
        stored.add_chunk(number, Chunk(steps=[one_step(FIRST_NIGHT + number * HOUR, number=number)]))
    numbers_read = []
    read_chunk = StoredTrial.chunk
    monkeypatch.setattr(StoredTrial, "chunk", lambda self, n: numbers_read.append(n) or read_chunk(self, n))
    assert cli.json("list")["totals"]["chip_hours"] == 10
    assert numbers_read == [1, 2, 9, 10]


def test_runs_of_the_first_release_get_chip_hours_and_the_sites_prices(cli):
    shutil.copytree(RELEASE / "store", cli.folder / "store")
    set_site(cli, "prices: {cpu: 1000}")
    for run in cli.json("list")["runs"]:
        result = cli.json("show", run["run"])
        seconds = 0
        for variant in result["variants"]:
            seconds += variant["chips"] * sum(trial["ended"] - trial["started"] for trial in variant["trials"])
        assert run["chip_hours"] == result["chip_hours"] == pytest.approx(seconds / HOUR)
        assert run["cost"] == result["cost"] == pytest.approx(1000 * seconds / HOUR)


def test_a_stored_price_wins_over_the_sites_and_a_chip_without_one_is_never_free(cli):
    store_run(Store(), "stored", observed=lasting(1), accelerator="v6e-8", prices={"v6e": 1})
    store_run(Store(), "site", observed=lasting(1), accelerator="v6e-8")
    store_run(Store(), "half", observed=lasting(1), matrix={"accelerator": ["v6e-8", "h100-80gb-8"]})
    set_site(cli, "prices: {v6e: 10}")
    listing = cli.json("list")
    assert [run["cost"] for run in listing["runs"]] == [8, 80, None]
    assert listing["totals"] == {
        "runs": 3,
        "chip_hours": 32,
        "imported_chip_hours": 0,
        "cost": 88,
        "unpriced_runs": 1,
        "unpriced_chips": ["h100"],
    }
    assert "The cost leaves out 1 run, since `prices` has no price for h100." in cli("list").stdout
    assert "no price for h100" in cli("show", "half").stdout


def test_a_mistake_in_the_sites_prices_is_told_and_hides_no_run(cli):
    store_run(Store(), "r")
    set_site(cli, "prices: {v9: 10}")
    assert "There is no chip 'v9'" in cli("show", "r").stdout
    assert "There is no chip 'v9'" in cli("list").stderr


@pytest.mark.parametrize(
    ("name", "accelerator"),
    [
        ("v5e", "v5litepod-8"),
        ("v5litepod", "v5e-8"),
        ("Ironwood", "tpu7x-8"),
        ("tpu7x", "v7x-2x2x1"),
        ("tpu7", "tpu7-8"),
        ("NVIDIA H100", "h100-mega-80gb-8"),
        ("h100-mega-80gb", "h100-mega-80gb-8"),
        ("a100-40gb", "a100-40gb-8"),
        ("trn2", "trn2.48xlarge"),
        ("CPU", "cpu-2x2"),
    ],
)
def test_a_chip_is_priced_under_its_usual_spellings(name, accelerator):
    store_run(Store(), "r", accelerator=accelerator, prices={name: 3})
    result = benchmarks.show("r")
    assert result.cost == pytest.approx(3 * result.chip_hours)


@pytest.mark.parametrize(
    ("prices", "message"),
    [
        ({"v6": 1}, "There is no chip 'v6'"),
        ({"v6e-256": 1}, "name the chip alone: v6e"),
        ({"v6e": 1, "trillium": 2}, "the same chip"),
        ({"v6e": -1}, "prices.v6e"),
        ({"v6e": "$2.70"}, "prices.v6e"),
    ],
)
def test_bad_prices_are_refused(cli, prices, message):
    assert message in cli.refusal("run", cli.fake_recipe(prices=prices), "--dry-run")


def test_a_later_layer_wins_however_it_spells_the_chip_and_a_missing_price_warns(cli):
    set_site(cli, "prices: {cpu: 1, trillium: 1}")
    recipe = cli.fake_recipe(prices={"CPU": 2, "v6e": 2})
    cli("run", recipe, "--run-id=r", "--set", "prices.cpu=3")
    assert Store().open("r").record.prices == {"cpu": 3}
    assert "no price for v5p" in cli("run", recipe, "--set", "accelerator=v5p-8", "--dry-run").stderr


def test_prices_are_no_difference_between_runs(cli):
    for number in range(6):
        store_run(Store(), f"n{number}", 1 + number // 3, prices={"cpu": 1 + number})
    (point,) = cli.json("history", "nightly")["change_points"]
    assert point["differences"] == []


def test_estimates_use_prices_unless_a_price_is_given(cli):
    recipe = cli.recipe(accelerator="v6e-256", estimate={"architecture": "llama2-7b"}, prices={"v6e": 2})
    assert cli.json("estimate", recipe)["notes"] == []
    for arguments, price in (((), 2), (("--price", "5"), 5)):
        budget = cli.json("estimate", recipe, "--tokens", "1e9", *arguments)["variants"][0]["budget"]
        assert budget["cost"] == pytest.approx(price * budget["chip_hours"])
