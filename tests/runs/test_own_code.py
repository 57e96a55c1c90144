import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from benchmarks.runs.working_tree import take_snapshot
from benchmarks.spec.keys.own_code import Source
from runner.archives import LARGEST_ON_A_CLUSTER, Archive
from runner.preludes import with_after, with_libtpu, with_setup
from tests.support.manifests import pod_of, trainer_argv
from tests.support.source_trees import TRAIN, checkout


def test_two_checkouts_are_compared_with_their_uncommitted_edits(cli):
    checkout(cli.folder / "recipes" / "old")
    (checkout(cli.folder / "recipes" / "new") / "src" / "speed.py").write_text("SECONDS = 2\n")
    recipe = cli.recipe(file="recipes/r.yaml", command=[sys.executable, *TRAIN], matrix={"source": ["old", "new"]})
    result = cli("run", recipe, "--run-id", "ab")
    assert [it["step_time_s"] for it in cli.json("show", "ab")["variants"]] == pytest.approx([1, 2], rel=0.01)
    assert "source.sha256" in result.stdout
    assert "src/speed.py +1 -1" in result.stdout
    [diff] = (cli.folder / "store" / "sources").glob("*.diff")
    assert "+SECONDS = 2" in diff.read_text()
    assert str(diff) in result.stderr


def test_resume_runs_the_stored_bytes_and_no_others(cli):
    tree = checkout(cli.folder / "tree")
    recipe = cli.recipe(command=[sys.executable, *TRAIN], source="tree", setup=f"test -e {cli.folder}/mended")
    cli("run", recipe, "--run-id", "r", status=1)
    (tree / "src" / "speed.py").write_text("SECONDS = 2\n")
    assert "source.sha256 was" in cli.refusal("run", recipe, "--run-id", "r")
    (cli.folder / "mended").touch()

    [stored] = (cli.folder / "store" / "sources").glob("*.tar.gz")
    moved = stored.rename(cli.folder / "moved")
    assert "missing or damaged" in cli.refusal("resume", "r", "--retry-failed")
    moved.rename(stored)
    assert cli.json("resume", "r", "--retry-failed")["variants"][0]["step_time_s"] == pytest.approx(1, rel=0.01)


def test_the_hash_is_of_the_files_that_count(tmp_path):
    def sha256(**keys):
        return take_snapshot(Source(folder=str(tree), **keys)).source.sha256

    tree = checkout(tmp_path / "tree")
    clean = sha256()
    os.utime(tree / "train.py", (1, 1))
    for name in ("run.log", "env/pyvenv.cfg", "env/lib/x.py", "src/__pycache__/speed.pyc"):
        (tree / name).parent.mkdir(exist_ok=True)
        (tree / name).touch()
    assert sha256() == clean
    (tree / "src" / "data").mkdir()
    (tree / "src" / "data" / "big.npz").touch()
    assert sha256() != clean
    assert {sha256(exclude=it) for it in ("data", "src/data/", "*.npz", "/src/data")} == {clean}
    (tree / "train.py").chmod(0o755)
    assert sha256(exclude="data") != clean


def test_what_is_excluded_stays_out_of_the_diff(tmp_path):
    tree = checkout(tmp_path / "tree")
    (tree / "src" / "speed.py").write_text("TOKEN = 'hidden'\n")
    (tree / "train.py").write_text("print('shown')\n")
    snapshot = take_snapshot(Source(folder=str(tree), exclude="speed.py"))
    source, diff = snapshot.source, snapshot.diff
    assert (b"shown" in diff, b"hidden" in diff, source.uncommitted) == (True, False, "train.py +1 -2")


def test_a_diff_in_batches_is_the_same(tmp_path, monkeypatch):
    def uncommitted():
        snapshot = take_snapshot(Source(folder=str(tree)))
        return snapshot.source.uncommitted, snapshot.diff

    tree = checkout(tmp_path / "tree")
    (tree / "src" / "speed.py").unlink()
    (tree / "train.py").write_text("")
    whole = uncommitted()
    monkeypatch.setattr("benchmarks.runs.working_tree._MOST_ARGUMENTS", 1)
    assert uncommitted() == whole
    assert whole[0] == "src/speed.py +0 -1, train.py +0 -2"


def test_a_link_out_of_a_checkout_is_a_plain_folder(tmp_path):
    (tmp_path / "plain").mkdir()
    (tmp_path / "plain" / "train.py").touch()
    (checkout(tmp_path / "tree") / "link").symlink_to(tmp_path / "plain")
    assert take_snapshot(Source(folder=str(tmp_path / "tree" / "link"))).source.commit is None


@pytest.mark.parametrize("variable", ["GIT_TEST_ASSUME_DIFFERENT_OWNER", "PATH"])
def test_a_checkout_that_git_cannot_read_is_not_sent_whole(cli, monkeypatch, variable):
    checkout(cli.folder / "tree")
    for scope in ("GLOBAL", "SYSTEM"):  # either may declare every folder safe
        monkeypatch.setenv(f"GIT_CONFIG_{scope}", os.devnull)
    monkeypatch.delenv("GIT_CONFIG_COUNT", raising=False)
    monkeypatch.setenv(variable, "1")
    assert "only git can say" in cli.refusal("run", cli.fake_recipe(source="tree/src"), "--dry-run")


@pytest.mark.parametrize(
    ("source", "said"),
    [("nowhere", "no folder"), ("empty", "has no files"), ({"folder": ".", "sha256": "feed"}, "not feed")],
)
def test_bad_sources(cli, source, said):
    (cli.folder / "empty").mkdir()
    assert said in cli.refusal("run", cli.fake_recipe(source=source), "--dry-run")


def test_a_dry_run_says_what_else_would_be_sent(cli):
    checkout(cli.folder / "tree")
    matrix = {"framework": ["mcjax", "pathways"]}
    result = cli("run", cli.fake_recipe(source="tree", accelerator="v6e-8", matrix=matrix), "--dry-run", "--json")
    assert "ConfigMaps" in result.stderr
    assert not (cli.folder / "store").exists()
    for jobset in json.loads(result.stdout)["items"]:
        assert "/slicebench/parts" in trainer_argv(jobset)
        assert any("projected" in volume for volume in pod_of(jobset)["volumes"])


@pytest.mark.parametrize("size", [10_240, 1_000_000, 1_003_520, LARGEST_ON_A_CLUSTER])
def test_parts_fit_config_maps_even_if_nothing_compresses(size):
    compressed = bytes(size + size // 1000 + 30)
    parts = Archive("", size).split(compressed)
    assert b"".join(parts) == compressed
    assert max(map(len, parts)) < 2**20 - 100


def test_a_relative_python_starts_from_its_recipe(cli):
    (cli.folder / "there").mkdir()
    [jobset] = cli.json("run", cli.recipe(file="there/r.yaml", python="env/python"), "--dry-run")["items"]
    assert trainer_argv(jobset)[0] == str(cli.folder / "there/env/python")


def run(argv):
    done = subprocess.run(argv, text=True, capture_output=True, timeout=60)
    return done.returncode, done.stdout + done.stderr


def test_setup_exports_reach_the_trainer_and_its_argv_stays_whole():
    trainer = ["sh", "-c", 'printf "%s|" "$A" "$@"', "-", "a b", "", "$(x)"]
    assert run(with_setup(trainer, ["export A=1; set -- x # note", 'export A="$A 2"'])) == (0, "1 2|a b||$(x)|")


@pytest.mark.parametrize(
    ("setup", "status"), [("exit 7", 7), ("false; true", 1), ("false && true", 1), ("export XLA_FLAGS=--x", 1)]
)
def test_a_failed_setup_starts_no_trainer(setup, status):
    code, said = run(with_setup(["echo", "trained"], [setup]))
    assert code == status
    assert "trained" not in said
    assert "the trainer was not started" in said


@pytest.mark.parametrize(("trainer", "status"), [("exit 0", 0), ("exit 3", 3), ("kill -KILL $$", 137)])
def test_after_hides_no_exit_status(trainer, status):
    code, said = run(with_after(["sh", "-c", trainer], ["exit 9", "echo saw $SLICEBENCH_EXIT_STATUS"]))
    assert code == status
    assert f"saw {status}" in said
    assert "after ended with status 9" in said


def test_sigterm_reaches_the_trainer_through_them_all():
    trainer = ["sh", "-c", "trap 'sleep 0.1; echo saved; exit 5' TERM; echo ready; while :; do sleep 0.02; done"]
    argv = with_setup(with_after(trainer, ["echo one", "echo two"]), ["true"])
    with subprocess.Popen(argv, text=True, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGTERM)
        assert (process.stdout.read(), process.wait()) == ("saved\none\ntwo\n", 5)


def test_libtpu_is_installed_by_pip_and_chosen_by_its_path(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "libtpu-9.9-py3-none-any.whl", "w") as wheel:
        wheel.writestr("libtpu/libtpu.so", "nine")
        wheel.writestr("libtpu-9.9.dist-info/METADATA", "Metadata-Version: 2.1\nName: libtpu\nVersion: 9.9\n")
        wheel.writestr("libtpu-9.9.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("libtpu-9.9.dist-info/RECORD", "")
    for name, value in {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path, "TMPDIR": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    python, trainer = str(Path(sys.base_prefix, "bin/python3")), ["sh", "-c", 'cat "$TPU_LIBRARY_PATH"']
    assert "Installed libtpu==9.9\nnine" in run(with_libtpu(trainer, python, "9.9"))[1]
    assert run(with_libtpu(["echo", "trained"], "false", "9.9")) == (1, "")


def test_a_dot_env_with_a_secret_is_not_sent(cli):
    dot_env, recipe = checkout(cli.folder / "tree") / ".env", cli.recipe(command=["train"], source="tree")
    dot_env.write_text("MODE=fast\nHF_TOKEN=\n")
    cli("run", recipe, "--dry-run")
    dot_env.write_text("export HF_TOKEN='hunter22'\n")
    assert ".env holds HF_TOKEN" in cli.refusal("run", recipe, "--dry-run")
