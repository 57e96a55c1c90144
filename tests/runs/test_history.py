import json
import math
import random

import pytest

from benchmarks.runs.history import regression
from benchmarks.store.objects import Folder
from benchmarks.store.runs import Store
from benchmarks.verdicts.change_points import Levels
from tests.support.stored_runs import noisy, store_run

STEADY = [1.0, 1.004, 0.997, 1.002, 0.995, 1.003]


def cuts(costs):
    return [level.runs[0] for level in Levels(costs, margin=0.01).levels[1:]]


def simulated(truth, count=200):
    chance = random.Random(0)
    return [cuts([truth(run) * math.exp(chance.gauss(0, 0.01)) for run in range(60)]) for _ in range(count)]


def nights(times, **recipe):
    store = Store()
    for seconds in times:
        store_run(store, f"n{len(store.run_ids())}", seconds, steps=4, **recipe)
    return store


@pytest.mark.parametrize("outlier", [1, 1.05, 1.5])
def test_noise_and_outliers_seldom_make_a_change_point(outlier):
    assert sum(map(bool, simulated(lambda run: outlier if run in (20, 41) else 1))) <= 10


def test_a_lasting_shift_is_placed_within_one_run():
    found = simulated(lambda run: 1.03 if run >= 37 else 1)
    assert sum(len(it) == 1 and abs(it[0] - 37) <= 1 for it in found) >= 180


def test_a_shift_says_what_differed_and_fails_the_gate_until_it_is_accepted(cli):
    nights(STEADY, observed={"versions": {"jax": "1"}, "images": {"trainer": "sha256:a"}})
    new = {"versions": {"jax": "2"}, "images": {"trainer": "sha256:b"}}
    store = nights([1.1 * it for it in STEADY], observed=new, xla_flags={"add": ["--xla_x=1"]})
    found = cli.json("history", "nightly", "--gate", status=1)
    (point,) = found["change_points"]
    assert (len(found["runs"]), point["run"], point["ratio"]) == (12, "n6", pytest.approx(1.1, abs=0.002))
    differed = {it["what"] for it in point["differences"]}
    assert differed == {"version of jax", "digest of the trainer image", "trainer flag xla_x"}
    assert "version of jax: 1 -> 2" in cli("history", "nightly").stdout
    assert regression(store, "n5") is None
    assert all("slower since the run n6" in regression(store, run) for run in ("n6", "n7", "n11"))
    cli("history", "nightly", "--gate", "--accept", "n11")


@pytest.mark.parametrize(
    ("later", "fails"),
    [
        ([1.2], False),
        ([1.2, 1.2], True),
        ([1.2, 1.0], False),
        ([1.2] * 4 + [1.0], False),
        ([1.2] * 4 + [1.0] * 4, False),
        ([1.2] * 4 + [1.1] * 4, True),
        ([0.8] * 4, False),
        ([1.005] * 4, False),
        ([None], True),
    ],
)
def test_the_gate(cli, later, fails):
    nights([*STEADY, *later])
    cli("history", "nightly", "--gate", status=int(fails))


def test_one_slow_run_fails_when_its_trials_agree_and_an_accepted_one_sets_the_level(cli):
    nights([*STEADY, 1.2], repeats=2)
    cli("history", "nightly", "--gate", status=1)
    cli("history", "nightly", "--gate", "--accept", "n6")
    for seconds, status in ((1.2, 0), (1.2, 0), (1.4, 1)):
        nights([seconds], repeats=2)
        cli("history", "nightly", "--gate", status=status)


def test_a_changed_flop_count_or_a_larger_batch_is_no_regression(cli):
    nights(STEADY, observed={"tflops_per_chip": 400}, tokens_per_step=1000)
    nights(STEADY, observed={"tflops_per_chip": 340}, tokens_per_step=1000)
    nights([2 * it for it in STEADY], observed={"tflops_per_chip": 340}, tokens_per_step=2000)
    found = cli.json("history", "nightly", "--gate")
    (note,) = found["notes"]
    assert not found["change_points"] and "FLOP count changed by -15" in note and "n6" in note


def test_variants_have_their_own_change_points(cli):
    def times(seconds, slow):
        return lambda trial: seconds * (slow if trial.variant.axes["slices"] == 2 else 1)

    nights([times(it, slow) for slow in (1, 1.1) for it in STEADY], matrix={"slices": [1, 2]})
    assert [(it["variant"], it["run"]) for it in cli.json("history", "nightly")["change_points"]] == [
        ("slices=2", "n6")
    ]
    assert "nightly" in cli.refusal("history", "nihgtly")


@pytest.mark.parametrize("command", [["list"], ["history", "nightly"]])
def test_listings_read_no_steps_and_as_much_for_each_run(cli, monkeypatch, command):
    asked, counts = [], []
    for name in ("read", "names"):
        real = getattr(Folder, name)
        monkeypatch.setattr(Folder, name, lambda self, key, real=real: asked.append(key) or real(self, key))
    for _ in range(3):
        nights([1] * 4)
        asked.clear()
        cli(*command)
        assert not [key for key in asked if "chunks" in key]
        counts.append(len(asked))
    assert counts[2] - counts[1] == counts[1] - counts[0] > 0


def test_compare_matches_variants_and_is_unpaired(cli):
    store, wobble = Store(), {1: 0.9, 2: 1.0, 3: 1.1}
    store_run(store, "a", lambda trial: wobble[trial.round], repeats=3, matrix={"slices": [1, 2]})
    store_run(store, "b", lambda trial: wobble[trial.round] * 1.05, repeats=3, matrix={"slices": [2, 4]})
    found = cli.json("compare", "a", "b")
    (variant,) = found["variants"]
    assert variant["vs_baseline"]["ratio"] == pytest.approx(1.05)
    assert (variant["name"], variant["vs_baseline"]["verdict"]) == ("slices=2", "inconclusive")
    assert [it.rpartition(": ")[2] for it in found["warnings"]] == ["slices=4.", "slices=1."]
    assert "RUN:VARIANT" in cli.refusal("compare", "a", "a")
    assert "unlike" in cli("compare", "a:slices=1", "b:slices=4").stderr


def test_compare_warns_only_of_unlike_work(cli):
    store = Store()
    store_run(store, "a", noisy(lambda _: 1), repeats=3)
    store_run(store, "b", noisy(lambda _: 1.2), repeats=3, name="other", xla_flags={"add": ["--xla_x=1"]})
    store_run(store, "c", noisy(lambda _: 1.2), repeats=3, command=["other"])
    alike = cli("compare", "a", "b")
    assert "slower" in alike.stdout and "--xla_x=1" in alike.stdout and not alike.stderr
    assert "differs from its baseline in command" in cli("compare", "a", "c").stderr


@pytest.mark.parametrize(
    ("matrix", "name"), [({"slices": [1, 2]}, "slices=1"), ({"case": {"base": {}, "new": {"slices": 2}}}, "base")]
)
def test_a_variant_keeps_its_past_when_an_axis_is_added(cli, matrix, name):
    nights(STEADY, name="n")
    nights([1.5] * 3, name="n", matrix=matrix)
    assert f"{name} is 50.0% slower" in cli("history", "n", "--gate", status=1).stdout
    nights([1], name="n", matrix={"slices": [4]})
    assert "Too few runs have measured slices=4" in cli("history", "n", "--gate").stdout


def test_a_variant_has_its_past_back_after_a_run_under_another_name(cli):
    nights(STEADY, name="n")
    nights([1], name="n", matrix={"case": {"unedited": {}, "edited": {"slices": 2}}})
    nights([2], name="n", env={"NEW": "1"})
    assert "which changed env.NEW" in cli("history", "n", "--gate", status=1).stdout


def test_the_variant_that_is_kept_of_a_matrix_keeps_its_own_past(cli):
    nights([2] * 4, name="n", env={"MODE": "old"})
    by_mode = {"old": 2, "new": 1}
    nights([lambda trial: by_mode[trial.variant.axes["env.MODE"]]] * 4, name="n", matrix={"env.MODE": list(by_mode)})
    nights([1.5] * 2, name="n", env={"MODE": "new"})
    assert "n is 50.1% slower" in cli("history", "n", "--gate", status=1).stdout


@pytest.mark.parametrize(("run", "name", "status"), [("n5", "nightly", 2), ("n5", "other", 0), ("n0", "nightly", 0)])
def test_a_newer_slicebenchs_run_stops_only_a_gate_that_it_may_be_the_latest_of(cli, run, name, status):
    nights(STEADY)
    file = cli.folder / "store" / "runs" / run / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99, "name": name}))
    cli("history", "nightly", "--gate", status=status)


def test_the_gate_does_not_pass_beside_a_run_that_cannot_be_read(cli):
    nights([*STEADY, 2], repeats=2)
    (cli.folder / "store" / "runs" / "n6" / "run.json").write_text("{")
    assert "n6 is left out" in cli("history", "nightly").stdout
    assert "cannot be read" in cli.refusal("history", "nightly", "--gate")
