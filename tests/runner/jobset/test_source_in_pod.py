"""`source_in_pod` lays the source over a folder of the image, as xpk's image build does."""

import os
import subprocess

import pytest

from benchmarks.runs.working_tree import take_snapshot
from benchmarks.spec.keys.own_code import Source
from runner.preludes import with_source_over
from tests.support.manifests import container_of, trainer_argv

CREATE = ("workload", "create", "--workload=w", "--tpu-type=v6e-8", "--command=bash /app/train.sh", "--dry-run")


@pytest.fixture
def in_pod(tmp_path):
    """Runs a shell command in a pod whose image has two files in app/. The source has a newer train.sh."""
    for folder in ("tree/src", "parts", "scratch", "app"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "tree/train.sh").write_text("echo sent\n")
    (tmp_path / "tree/src/code.py").touch()
    (tmp_path / "app/train.sh").write_text("echo stale\n")
    (tmp_path / "app/weights").write_text("kept\n")
    (tmp_path / "parts/part-000").write_bytes(take_snapshot(Source(folder=str(tmp_path / "tree"))).compressed)

    def run(command, folder="app", may_write=True):
        places = (str(tmp_path / name) for name in ("parts", "scratch", folder))
        argv = with_source_over(("sh", "-c", command), *places)
        if not may_write:
            (tmp_path / "app/train.sh").chmod(0o444)
            (tmp_path / "app").chmod(0o555)
            if os.geteuid() == 0:
                argv = ("unshare", "--user", *argv)  # Root loses its right to write anywhere.
        return subprocess.run(argv, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True, check=False)

    return run


def test_the_source_replaces_the_images_files_and_keeps_the_others(in_pod, tmp_path):
    done = in_pod(f'pwd; sh {tmp_path}/app/train.sh; cat weights; echo "${{PYTHONPATH-unset}}"')
    assert (done.stdout.split(), done.stderr) == ([str(tmp_path / "app"), "sent", "kept", "unset"], "")


def test_a_folder_that_the_image_lacks_is_made(in_pod, tmp_path):
    assert in_pod("pwd; sh train.sh", folder="new/a b").stdout == f"{tmp_path}/new/a b\nsent\n"


def test_a_user_who_may_not_write_there_gets_a_copy(in_pod, tmp_path):
    done = in_pod(f"sh train.sh; cat weights; : {tmp_path}/apple", may_write=False)
    assert (done.returncode, done.stdout.split()) == (0, ["sent", "kept"])
    assert f"It is in {tmp_path}/scratch/" in done.stderr


def test_the_images_own_script_is_never_run_in_place_of_the_sources(in_pod, tmp_path):
    done = in_pod(f"sh {tmp_path}/app/train.sh", may_write=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "The command names that folder" in done.stderr


@pytest.mark.parametrize("flags", [[], ["--base-docker-image=example.com/base"], ["--script-dir=code"]])
def test_xpks_base_image_gets_the_folder_at_app(cli, flags):
    (cli.folder / "code").mkdir()
    (cli.folder / "code/train.sh").touch()
    [jobset] = cli.json(*CREATE, *flags)["items"]
    assert container_of(jobset)["workingDir"] == "/app"
    assert trainer_argv(jobset)[-4:] == ["/app", "bash", "-c", "bash /app/train.sh"]


@pytest.mark.parametrize("path", ["/app", "/app/data"])
def test_the_source_is_not_unpacked_on_a_volume(cli, path):
    (cli.folder / "train.sh").touch()
    volumes = f"--set=cluster.volumes=[{{path: {path}, pvc: data}}]"
    assert f"the volume at {path}" in cli.refusal(*CREATE, volumes)
    cli(*CREATE, volumes, "--set=source_in_pod=null")


@pytest.mark.parametrize("folder", ["app", "/", "/app/.."])
def test_the_folder_needs_a_full_path(cli, folder):
    assert "such as /app" in cli.refusal(*CREATE, f"--set=source_in_pod={folder}")
