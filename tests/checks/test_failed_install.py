"""When libtpu cannot be installed, a command tries once, says why once, and says what it left unchecked."""

import functools
import socket
import subprocess
import sys

import pytest

from benchmarks.experiments import tuning
from benchmarks.store.runs import Store
from tests.conftest import ROOT
from tests.support.scripted_compiler.machine import NEW, OLD, ScriptedMachine
from tests.support.simulator import record_of
from xla_flags.compilers import InstallError, find_libtpu, one_try_per_install
from xla_flags.compilers.pip_errors import failure_reason

REASON = f"libtpu {NEW} could not be installed: No matching distribution found for libtpu=={NEW}."
MODEL = {"model": "llama2_7b_4096", "accelerator": "v6e-256"}
# These four variants differ in their flags, their roles and their other findings.
MATRIX = {"framework": ["mcjax", "pathways"], "accelerator": ["v6e-256", "v5litepod-256"]}
TUNE = {"flags": {"xla_tpu_scoped_vmem_limit_kib": [1024, 2048]}}


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    return ScriptedMachine(tmp_path, monkeypatch)


def line_with(words, text):
    [line] = [line for line in text.splitlines() if words in line]
    return line


def test_check_names_the_flags_and_the_compiles_that_it_left(cli, machine):
    recipe = cli.recipe(model=MODEL["model"], matrix=MATRIX)
    result = cli("check", recipe, "--libtpu", NEW, "--compile", "--python", sys.executable, status=1)
    assert len(machine.pip_runs()) == 1
    assert result.output.count(REASON) == 1
    names = [line.removesuffix(": not ok") for line in result.stdout.splitlines() if line.endswith(": not ok")]
    assert len(names) == 4
    for part in ("the TPU flags", "the model's compile"):
        line = line_with(f"Left unchecked: {part} of ", result.stdout)
        assert all(name in line for name in names)


def test_json_gives_each_variant_the_reason_and_the_next_command_tries_again(cli, machine):
    recipe = cli.recipe(libtpu=NEW, matrix={"accelerator": ["v6e-4", "v5p-8"]})
    variants = cli.json("check", recipe, status=1)["variants"]
    assert [REASON in variant["findings"][0]["message"] for variant in variants] == [True, True]
    assert "unchecked" not in variants[0]
    assert len(machine.pip_runs()) == 1

    machine.publish(NEW)
    assert "2 of 2 variants ok" in cli("check", recipe).stdout
    assert len(machine.pip_runs()) == 2


def test_run_check_warns_and_goes_on_and_blames_only_the_version_that_is_missing(cli, machine):
    machine.install(OLD)
    recipe = cli.recipe(matrix={"libtpu": [NEW, OLD], "accelerator": ["v6e-4", "v5p-8"]})
    result = cli("run", recipe, "--check", "--dry-run")
    assert len(machine.pip_runs()) == 1
    assert result.stderr.count(REASON) == 1
    line = line_with("Left unchecked: the TPU flags of ", result.stderr)
    assert (line.count(NEW), line.count(OLD)) == (2, 0)
    assert "kind: JobSet" in result.stdout


@pytest.mark.parametrize("options", [[], ["--check"]], ids=str)
def test_a_tuning_goes_on_with_unchecked_points(cli, machine, options):
    result = cli("flags", "tune", cli.recipe(**MODEL, tune=TUNE), "--libtpu", NEW, "--dry-run", *options)
    assert len(machine.pip_runs()) == 1
    assert result.stderr.count(REASON) == 1
    assert "the TPU flags of every point are left unchecked" in result.stderr
    assert "kind: JobSet" in result.stdout


def test_a_resumed_tuning_says_so_again(cli, machine):
    design = functools.partial(tuning.design, libtpu=NEW)
    record = record_of(design, accelerator="v6e-256", tune=TUNE)
    # As a local run, it needs no cluster, and is refused once it has chosen a point.
    run = Store().create(record.model_copy(update={"local": True}))
    earlier_tries = len(machine.pip_runs())
    message = cli.refusal("resume", run.record.id)
    assert len(machine.pip_runs()) == earlier_tries + 1
    assert message.count(REASON) == 1
    assert "Left unchecked: the TPU flags of the trials that are still to run." in message


def test_a_bisection_by_check_stops(cli, machine):
    recipe = cli.recipe(**MODEL, name="mine", framework="pathways")
    message = cli.refusal("flags", "bisect", recipe, "--by", "check", "--libtpu", NEW)
    assert len(machine.pip_runs()) == 1
    assert message.count(REASON) == 1
    assert "The flags of mine are left unchecked" in message


def test_a_failure_is_remembered_until_the_outermost_block_ends(machine):
    machine.cache.write_text("A file is in the way of the cache.")
    with one_try_per_install():
        with one_try_per_install(), pytest.raises(InstallError, match="Set SLICEBENCH_CACHE"):
            find_libtpu(NEW)
        machine.cache.unlink()
        machine.install(NEW)
        with pytest.raises(InstallError, match="Set SLICEBENCH_CACHE"):
            find_libtpu(NEW)
    assert find_libtpu(NEW).version == NEW


def test_the_tests_that_need_libtpu_stop_at_once(machine, tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}/inner", "tests/system/libtpu"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stdout.count(f"were not run. {REASON}") == 1
    assert len(machine.pip_runs()) == 1


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        (
            "ERROR: No matching distribution found for libtpu==1.0\n\n"
            "[notice] A new release of pip is available: 23.2.1 -> 25.0\n"
            "[notice] To update, run: pip install --upgrade pip\n",
            "No matching distribution found for libtpu==1.0",
        ),
        (
            "ERROR: 403 Client Error: Forbidden for url: https://me:p@ss@registry.example/token/libtpu.whl?key=secret\n"
            "WARNING: There was an error checking the latest version of pip.\n",
            "403 Client Error: Forbidden for url: https://registry.example",
        ),
        (
            "ERROR: Could not install packages due to an OSError: HTTPSConnectionPool(host='registry.example', "
            "port=443): Max retries exceeded with url: /token/libtpu.whl?key=secret (Caused by timeout)\n",
            "Could not install packages due to an OSError: HTTPSConnectionPool(host='registry.example', port=443): "
            "Max retries exceeded (Caused by timeout)",
        ),
        ("No module named pip\n[notice] To update, run: pip install --upgrade pip", "No module named pip"),
        ("", "pip printed nothing"),
    ],
    ids=["notice", "url", "path", "no error line", "empty"],
)
def test_the_reason_is_pips_error_without_credentials(output, reason):
    assert failure_reason(output) == reason


def test_the_reason_names_a_registry_that_does_not_answer(monkeypatch):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed_port.getsockname()[1]}"
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
        monkeypatch.delenv("PIP_PROXY", raising=False)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("PIP_INDEX_URL", f"http://me:hunter2@{address}/hunter3/simple")
        monkeypatch.setenv("PIP_RETRIES", "1")
        with pytest.raises(InstallError, match="Connection refused") as failure:
            find_libtpu(NEW)
    assert "hunter" not in str(failure.value)


@pytest.mark.parametrize(
    ("version", "package"), [("0.0.42.dev20260603+nightly", "libtpu"), ("0.1.dev20241009", "libtpu-nightly")]
)
def test_a_nightly_that_cannot_be_installed_says_where_nightlies_are(cli, version, package):
    said = cli("check", cli.recipe(**MODEL), "--libtpu", version, status=1).stdout
    assert f"No matching distribution found for {package}=={version}" in said
    assert "PIP_FIND_LINKS=https://storage.googleapis.com/jax-releases/libtpu_releases.html" in said
    assert "PIP_FIND_LINKS" not in cli("check", cli.recipe(**MODEL), "--libtpu", NEW, status=1).stdout
