"""An imported run is read like any other, and nothing is ever launched for it."""

import json
import os
import sys
from datetime import date
from pathlib import Path

import pytest

import benchmarks
from benchmarks.runs.imported.replay import Replay
from benchmarks.store.runs import Store
from tests.support import saved_logs as logs
from tests.support.saved_logs import MARCH, Training

RUN = Training()
DAY_S = 86400


def write_runs(importer, stem, count=3, first_seed=0, start=MARCH, **changes):
    for seed in range(first_seed, first_seed + count):
        run = RUN.but(seed=seed, start=start + 600 * seed, name=f"{stem}-{seed}", **changes)
        importer.write(f"{stem}-{seed}.log", logs.kubectl(run))
    return f"{stem}-*.log"


def kinds(holder):
    return [caveat["kind"] for caveat in holder["caveats"]]


def test_it_gets_the_figures_that_the_same_log_gets_live(importer, cli):
    slow_run = logs.bare(RUN).replace("step: 11, seconds: ", "step: 11, seconds: 1")
    [name] = importer.files(slow_run)
    metrics = {"weights": {"pattern": r"total_weights: (?P<value>\d+)", "better": "higher", "reduce": "sum"}}
    cli.recipe(command=[sys.executable, "-c", f"print(open({name!r}).read())"], steps=20, metrics=metrics)
    [live] = cli.json("run", "recipe.yaml")["variants"]
    [imported] = importer.json(name)["variants"]
    for key in ("step_time_s", "mean_step_time_s", "tokens_per_s_per_chip", "tflops_per_chip", "metrics"):
        assert imported[key] == live[key]
    assert kinds(imported) == ["not_interleaved", *kinds(live)]
    assert "slow_steps" in kinds(live)


@pytest.fixture
def two_variants(importer):
    importer.recipe(matrix={"params.scan_layers": [True, False]})
    return write_runs(importer, "scan"), write_runs(importer, "loop", count=4, first_seed=3, step_s=3.8)


def test_a_clear_difference_gets_its_verdict_with_the_caveat(importer, cli, two_variants):
    scan, loop = two_variants
    result = importer.json(f"scan_layers=true={scan}", f"scan_layers=false={loop}", "--run-id", "ab")
    assert [len(variant["trials"]) for variant in result["variants"]] == [3, 4]
    comparison = result["variants"][1]["vs_baseline"]
    assert (comparison["verdict"], kinds(comparison)) == ("faster", ["not_interleaved"])
    assert comparison["ratio"] == pytest.approx(0.95, abs=0.005)
    assert (result["state"], result["ok"]) == ("finished", True)
    assert cli("show", "ab").stdout.count("were not interleaved") == 1
    cli("report", "ab", "-o", "report.md")
    assert all(words in Path("report.md").read_text() for words in ("were not interleaved", "imported from their logs"))
    cli("export", "ab", "-o", "rows.csv")
    assert Path("rows.csv").read_text().count("not_interleaved") == 7
    assert "completed step: 19" in cli("logs", "ab", "scan_layers=false", "--round", "4").stdout


def test_trials_are_not_paired_by_their_order(importer):
    importer.recipe(matrix={"model_size": {"a": {}, "b": {}}})
    for seed, step_s in enumerate([4, 5, 6]):
        importer.write(f"a{seed}.log", logs.bare(RUN.but(seed=seed, step_s=step_s)))
        importer.write(f"b{seed}.log", logs.bare(RUN.but(seed=seed + 5, step_s=step_s * 1.05)))
    assert importer.json("a=a?.log", "b=b?.log")["variants"][1]["vs_baseline"]["verdict"] == "inconclusive"


def test_one_log_a_side_gives_no_verdict(importer, two_variants):
    result = importer.json("scan_layers=true=scan-0.log", "scan_layers=false=loop-3.log")
    comparison = result["variants"][1]["vs_baseline"]
    assert comparison["verdict"] == "inconclusive"
    assert "Import the logs of two or more runs" in comparison["hint"]


def test_files_must_name_their_variant(importer, two_variants):
    assert "as in scan_layers=true=scan-0.log, or give --variant" in importer.refusal("scan-0.log")
    assert "Did you mean scan_layers=true" in importer.refusal("scan_layers=ture=scan-0.log")
    assert "There is no file named nothing.log" in importer.refusal("scan_layers=true=nothing.log")
    assert "Copy it here first" in importer.refusal("scan_layers=true=gs://bucket/a.log")
    assert "given to both" in importer.refusal("scan_layers=true=scan-0.log", "scan_layers=false=scan-0.log")
    importer.write("copy.log", Path("scan-0.log").read_text())
    assert "show one run" in importer.refusal("scan_layers=true=scan-0.log", "scan_layers=false=copy.log")

    [variant] = importer.json("loop-3.log", "loop-4.log", "--variant", "scan_layers=false")["variants"]
    assert (variant["name"], len(variant["trials"]), variant["vs_baseline"]) == ("scan_layers=false", 2, None)


def test_one_download_may_hold_both_variants(importer, two_variants):
    importer.write("all.txt", "".join(path.read_text() for path in sorted(Path().glob("*.log"))))
    options = ("--workload", "scan_layers=true=scan-*", "--workload", "scan_layers=false=loop-*")
    assert importer.json("all.txt", *options)["variants"][1]["vs_baseline"]["verdict"] == "faster"


def test_a_log_that_disagrees_with_the_recipe_is_told(importer):
    params = {"per_device_batch_size": 4.0, "dataset_type": "DatasetType.GRAIN", "steps": 30}
    variant = importer.variant(logs.bare(RUN.but(devices=32, tokens=16384, params=params)))
    messages = {caveat["kind"]: caveat["message"] for caveat in variant["caveats"]}
    assert "found 32 devices, and the recipe names 16" in messages["devices"]
    assert (
        "about 16,384 tokens in a step in the log and 8,192 in the recipe; per_device_batch_size is 4.0 in the log and "
        "2 in the recipe; dataset_type is GRAIN in the log and synthetic in the recipe."
    ) in messages["log_differs"]


def test_history_orders_runs_by_their_own_dates_and_the_gate_judges_the_latest(importer, cli):
    for day in (5, 0, 3, 1, 4, 2):
        importer.json(write_runs(importer, f"day{day}", 2, 2 * day, MARCH + day * DAY_S), "--run-id", f"day{day}")
    importer.json(*importer.files(logs.bare(RUN.but(step_s=6))), "--date", "2026-01-31", "--run-id", "january")
    history = cli.json("history", "llama", "--gate")
    assert [run["run"] for run in history["runs"]] == ["january", *(f"day{day}" for day in range(6))]
    assert any("imported from logs in 7 of its 7 runs" in note for note in history["notes"])

    importer.json(write_runs(importer, "slow", 2, 20, MARCH + 9 * DAY_S, step_s=5), "--run-id", "slow")
    assert "slower since the run slow" in cli.json("history", "llama", "--gate", status=1)["regressions"][0]
    comparison = cli.json("compare", "day0", "slow")["variants"][0]["vs_baseline"]
    assert (comparison["verdict"], kinds(comparison)) == ("slower", ["not_interleaved"])


def test_a_log_with_no_date_gets_that_of_an_old_file(importer):
    [name] = importer.files(logs.bare(RUN))
    os.utime(name, (MARCH, MARCH))
    assert importer.json(name)["created"] == MARCH


@pytest.mark.parametrize(("text", "message"), [("01/02/2026", "one meaning"), ("2199-01-01", "in the future")])
def test_a_bad_date_is_refused(importer, text, message):
    assert message in importer.refusal(*importer.files(logs.bare(RUN)), "--date", text)


def test_importing_the_same_again_stores_nothing_and_an_id_is_not_overwritten(importer, cli):
    first, second = importer.files(logs.kubectl(RUN), logs.kubectl(RUN.but(seed=1)))
    run_id = importer.json(first)["run"]
    assert run_id.startswith("llama-20260314-093000-")
    assert "were imported before" in importer.said(first)
    assert "was not imported from these logs" in cli.refusal("import-logs", "recipe.yaml", second, "--run-id", run_id)
    assert [run["trials"] for run in cli.json("list")["runs"]] == [1]


def test_an_interrupted_import_leaves_nothing(importer, cli, monkeypatch):
    store_one = Replay.store

    def store_and_stop(replay):
        store_one(replay)
        raise KeyboardInterrupt

    monkeypatch.setattr(Replay, "store", store_and_stop)
    cli("import-logs", "recipe.yaml", write_runs(importer, "a"), status=130)
    assert Store().run_ids() == []


def test_a_killed_import_is_unfinished_and_can_be_deleted(importer, cli):
    files = write_runs(importer, "a")
    importer.json(files, "--run-id", "a")
    next(Path("store").rglob("summary.json")).unlink()
    assert cli.json("show", "a")["state"] == "unfinished"
    assert "slicebench delete a" in cli.refusal("import-logs", "recipe.yaml", files, "--run-id", "a")
    assert "was imported from logs" in cli.refusal("resume", "a")
    assert cli.json("cancel", "a")["state"] == "cancelled"
    cli("delete", "a", "--yes")
    assert importer.json(files, "--run-id", "a")["state"] == "finished"


def test_nothing_is_launched_or_contacted_for_it(importer, cli):
    launch = [sys.executable, "-c", "open('launched', 'w')"]
    cli.recipe(command=launch, cluster={"context": "no-such-context"}, env={"HF_TOKEN": {"from_env": "NOT_SET"}})
    [name] = importer.files(logs.bare(RUN.but(last_lines=("EXIT_CODE=1",))))
    importer.json(name, "--run-id", "old", status=1)
    for options in ((), ("--retry-failed",), ("--retry-failed", "--in-cluster")):
        assert "was imported from logs" in cli.refusal("resume", "old", *options)
    assert "has no trial left to cancel" in cli("cancel", "old").stderr
    assert not Path("launched").exists()
    # 0.1.0 refuses a later format whole, and so cannot take the run for one with trials left.
    assert json.loads(Path("store/runs/old/run.json").read_text())["format"] == 2


def test_secrets_in_a_log_are_not_stored(importer, cli):
    known, unknown = "Zk8qW2mXv7Lp0RtYb3", "Qw7Er5Ty9Ui3Op1AsD2"
    importer.recipe(env={"WANDB_API_KEY": known})
    run = RUN.but(last_lines=(f"retrying with {known} and {unknown}", "EXIT_CODE=1"))
    importer.json(*importer.files(f"+ export HF_TOKEN={unknown}\n{logs.bare(run)}"), "--run-id", "a", status=1)
    stored = "".join(path.read_text() for path in Path("store").rglob("*.json"))
    assert "retrying with" in stored
    assert known not in stored
    assert unknown not in stored


def test_secrets_that_a_log_shows_anywhere_are_not_stored(importer):
    secrets = ["sesame-4-param", "Zk8qW2mXv7Lp0RtYb3", "Qw7Er5Ty9Ui3Op1AsD2", "Mn4Bv6Cx8Za1Sd3Fg5"]
    run = RUN.but(params={"hf_access_token": secrets[0]}, last_lines=(f"Authorization: Bearer {secrets[1]}",))
    lead = logs.kubectl(run).replace("completed step: 9,", f"HF_TOKEN={secrets[2]}\ncompleted step: 9,")
    failed_host = logs.kubectl(RUN.but(host=1, last_lines=(f"cannot run: API_KEY={secrets[3]} load", "EXIT_CODE=1")))
    shown = importer.json(*importer.files(lead + failed_host), status=1)
    stored = "".join(path.read_text() for path in Path("store").rglob("*.json"))
    assert "cannot run: API_KEY=[secret]" in stored
    assert [secret for secret in secrets if secret in stored + json.dumps(shown)] == []


def test_the_error_of_a_log_with_no_steps_shows_no_secret(importer):
    log = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\nValueError: DB_PASS=Zk8qW2mXv7Lp0RtYb3\n'
    assert "ValueError: DB_PASS=[secret]" in importer.refusal(*importer.files(log))


def test_a_damaged_summary_is_rebuilt_as_it_was(importer, cli):
    before = importer.json(*importer.files(logs.bare(RUN.but(steps=range(9)))), "--run-id", "a")
    next(Path("store").rglob("summary.json")).write_text("{")
    assert cli.json("show", "a")["variants"] == before["variants"]


def test_the_python_api(importer, two_variants):
    scan, loop = two_variants
    files = {"scan_layers=true": scan, "scan_layers=false": sorted(Path().glob(loop))}
    result = benchmarks.import_logs("recipe.yaml", files, date=date(2026, 3, 1), run_id="ab")
    assert result.variants[1].vs_baseline.verdict == "faster"
    assert benchmarks.show(result).created == 1772323200
    with pytest.raises(benchmarks.InputError, match="not a value of type int"):
        benchmarks.import_logs("recipe.yaml", [7])
