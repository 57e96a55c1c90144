"""The files of a trial are listed when it ends, and nothing about them costs it its result."""

import json
import shlex
from pathlib import Path

import pytest

from benchmarks.loop import artifacts
from benchmarks.store.addresses import File
from benchmarks.store.runs import Store
from runner.errors import Unreachable
from tests.conftest import FAKE_TRAINER
from tests.support.scripted_cluster import STEPS, ScriptedCluster
from tests.support.scripted_trials import variant


@pytest.fixture
def run(cli):
    """Runs a trainer that first runs `script` in its output folder."""

    def run(script, status=0, **keys):
        text = f'mkdir -p "$SLICEBENCH_OUTPUT_DIR" && cd "$SLICEBENCH_OUTPUT_DIR" && {script}'
        recipe = cli.recipe(command=["sh", "-c", f"{text}; exec {shlex.join(FAKE_TRAINER)}"], **keys)
        return cli.json("run", recipe, "--run-id", "r", status=status)

    return run


@pytest.fixture
def run_on_cluster(cli, monkeypatch):
    ScriptedCluster(monkeypatch)

    def run(volume=None, **keys):
        cluster = {"context": "c", "volumes": [volume] if volume else []}
        recipe = cli.recipe(command=["train"], steps=STEPS, image="i", cluster=cluster, artifacts={"a": "*"}, **keys)
        return cli.json("run", recipe, "--run-id", "r")

    return run


def trials_of(result):
    return [trial for variant in result["variants"] for trial in variant["trials"]]


def names_in(trial):
    return [Path(file["uri"]).name for file in trial["artifacts"]]


def test_each_trial_gets_its_own_files_by_absolute_address(cli, run):
    result = run("echo $SLICEBENCH_ROUND > a.txt; touch b.bin", artifacts={"t": "*.txt"}, output_dir="out", repeats=2)
    for trial in trials_of(result):
        [file] = trial["artifacts"]
        assert (file["name"], file["size"], Path(file["uri"]).read_text()) == ("t", 2, f"{trial['round']}\n")
        assert file["uri"].startswith(f"{cli.folder}/out/r/")
    assert result["notes"] == []


def test_a_failed_trial_keeps_its_files_and_is_not_blamed_for_the_missing(run):
    [trial] = trials_of(run("touch core", status=1, artifacts={"a": "core", "b": "late"}, env={"EXIT": 3}))
    assert (trial["state"], names_in(trial), trial["artifact_problems"]) == ("failed", ["core"], [])


def test_a_glob_that_matches_nothing_is_said_once(run):
    [note] = run("true", artifacts={"tables": "*.csv"}, repeats=2)["notes"]
    assert "`tables`" in note and "no file matches *.csv in /" in note and "1 more trial" in note


def test_of_a_dump_only_the_optimised_programs_and_their_memory_count(run):
    endings = ["-memory-usage-report.txt", ".txt", "_before_buffer_assignment.txt"]
    wanted = [f"m.after_optimizations{ending}" for ending in endings]
    others = ["m.after_optimizations-buffer-assignment.txt", "m.before_optimizations.txt", "m.ir-with-opt.ll"]
    result = run(f"touch {' '.join(wanted + others)}", xla_flags={"add": ["--xla_dump_to={output_dir}"]})
    assert names_in(trials_of(result)[0]) == wanted
    assert json.loads(Path(Store().place, "runs/r/run.json").read_text())["format"] == 1


def test_past_the_cap_the_largest_are_kept(run):
    result = run("touch $(seq 1000 1204); echo text > z", artifacts={"all": "*"})
    names = names_in(trials_of(result)[0])
    assert (len(names), names[-1]) == (artifacts.MOST_FILES, "z")
    assert "206 files match" in result["notes"][0]


def test_names_with_a_secret_or_that_are_not_text_are_left_out(run, monkeypatch):
    monkeypatch.setenv("KEY", "c0rrect-h0rse-battery")
    script = "touch fine x-$API_TOKEN \"$(printf 'bad\\377')\""
    result = run(script, artifacts={"all": "*"}, env={"API_TOKEN": {"from_env": "KEY"}})
    assert names_in(trials_of(result)[0]) == ["fine"]
    assert "may hold a secret" in result["notes"][0]
    assert not [file for file in Path(Store().place, "runs").rglob("*.json") if "h0rse" in file.read_text()]


def test_a_glob_that_the_matcher_refuses_costs_only_its_own_files(run):
    [trial] = trials_of(run("touch 1", artifacts={"huge": "{1..5000}", "all": "*"}))
    assert (trial["state"], names_in(trial)) == ("succeeded", ["1"])
    assert [(problem["name"], problem["kind"]) for problem in trial["artifact_problems"]] == [("huge", "not_listed")]


def test_a_rebuilt_or_pruned_summary_keeps_them_and_delete_takes_the_files(cli, run):
    [before] = trials_of(run("touch a", artifacts={"a": "a", "b": "b"}))
    [summary] = Path(Store().place).glob("runs/r/trials/*/summary.json")
    summary.write_text("{")
    assert trials_of(cli.json("show", "r")) == [before]
    cli("prune", "--older-than", "0.001s", "--yes")
    assert not list(summary.parent.glob("chunks/*"))
    assert trials_of(cli.json("show", "r")) == [before]
    file = Path(before["artifacts"][0]["uri"])
    assert file.exists()
    cli("delete", "r", "--yes")
    assert not file.exists()


def test_a_client_that_dies_while_it_lists_loses_nothing(cli, run, monkeypatch):
    class Killed(BaseException):
        pass

    def die(folder, pattern):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(artifacts, "files_matching", die)
        run("touch a", artifacts={"a": "*"}, output_dir="out")
    monkeypatch.chdir("/")
    [trial] = trials_of(cli.json("resume", "r"))
    assert (trial["state"], trial["retry"], names_in(trial)) == ("succeeded", 0, ["a"])


@pytest.mark.parametrize(("has_volume", "words"), [(False, "lost with it"), (True, "is on a volume")])
def test_a_pods_path_is_not_looked_for_on_the_clients_disk(run_on_cluster, tmp_path, has_volume, words):
    folder = tmp_path / "out/r" / f"{variant(name='recipe').id}-r1"
    folder.mkdir(parents=True)
    (folder / "not the pod's").touch()
    volume = {"path": str(tmp_path), "pvc": "claim"} if has_volume else None
    result = run_on_cluster(volume, output_dir=str(tmp_path / "out"))
    assert trials_of(result)[0]["artifacts"] == []
    assert str(folder) in result["notes"][0] and words in result["notes"][0]


def test_trials_that_share_pods_get_their_own_addresses_in_a_mounted_bucket(run_on_cluster, monkeypatch):
    monkeypatch.setattr(artifacts, "files_matching", lambda folder, pattern: [File(f"{folder}/file", 1)])
    keys = {"share_allocation": True, "repeats": 1, "matrix": {"env.NAME": ["a", "b"]}}
    trials = trials_of(run_on_cluster({"path": "/mnt", "bucket": "data"}, output_dir="/mnt/out", **keys))
    uris = {file["uri"] for trial in trials for file in trial["artifacts"]}
    assert len({trial["allocation"] for trial in trials}) == 1
    assert len(uris) == 2 and all(uri.startswith("gs://data/out/r/") for uri in uris)


def test_a_listing_that_fails_is_said_and_the_trial_stands(run_on_cluster, monkeypatch):
    def refuse(folder, pattern):
        raise Unreachable("There are no Google credentials.")

    monkeypatch.setattr(artifacts, "files_matching", refuse)
    result = run_on_cluster({"path": "/mnt", "bucket": "data"}, output_dir="/mnt")
    assert result["ok"]
    assert "gs://data/r/" in result["notes"][0] and "no Google credentials" in result["notes"][0]


def test_naming_files_changes_no_fact_of_a_variant():
    assert variant(artifacts={"a": "*"}).facts() == variant().facts()
    assert not [fact for fact in variant().facts() if fact.startswith(("profile", "artifacts"))]
