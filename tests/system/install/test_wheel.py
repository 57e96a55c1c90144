"""The built wheel, installed outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, capture_output=True)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    (wheel,) = folder.glob("*.whl")
    pip = [folder / "venv/bin/pip", "install", "--quiet", "--no-compile", "-c", ROOT / "constraints.txt"]
    subprocess.run([*pip, wheel], check=True)
    return folder / "venv/bin"


@pytest.fixture
def in_a_maxtext_checkout(programs, tmp_path):
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks/__init__.py").write_text("raise SystemExit('this is the other benchmarks package')")

    def slicebench(*args):
        env = {**os.environ, "PYTHONPATH": "."}
        done = subprocess.run([programs / "slicebench", *args], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    return slicebench


def test_the_main_job_runs_as_a_module(programs, tmp_path):
    argv = [programs / "python", "-m", "benchmarks.recipes.pw_mcjax_benchmark_recipe", "--set", "repeats=2"]
    table = subprocess.run(
        [*argv, "--set", "steps=6"], cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    assert "pathways (stand-in) against mcjax" in table and "95% interval" in table


def test_the_main_job_runs_beside_another_benchmarks_package(in_a_maxtext_checkout):
    small = ("--set", "repeats=1", "--set", "steps=4", "--json")
    result = json.loads(in_a_maxtext_checkout("recipe", "pw_mcjax_benchmark_recipe", *small))
    assert [variant["trials"][0]["state"] for variant in result["variants"]] == ["succeeded"] * 2
    assert "stand-in" in in_a_maxtext_checkout("report", result["run"], "--format", "markdown")


@pytest.mark.parametrize("recipe", sorted(path.stem for path in Path(ROOT, "recipes").glob("*.yaml")))
def test_a_bundled_recipe_is_found_by_name(in_a_maxtext_checkout, recipe):
    assert json.loads(in_a_maxtext_checkout("flags", "explain", recipe, "--json"))["variants"]


def test_the_microbenchmarks_run_outside_the_checkout(in_a_maxtext_checkout):
    [variant] = json.loads(in_a_maxtext_checkout("run", "microbenchmarks", "--json"))["variants"]
    assert variant["metrics"]["bandwidth/all_gather-4MiB"] > 0
    assert variant["metrics"]["matmul/512"] > 0
