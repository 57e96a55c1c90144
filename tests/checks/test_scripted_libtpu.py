"""What slicebench sends to libtpu and reads from it, with a scripted compiler. The libtpu target asks the real one."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.support.scripted_compiler.fake_jax import FUSION_REFUSAL, OUT_OF_MEMORY
from tests.support.scripted_compiler.machine import NEW, OLD
from xla_flags.compilers import Fix, check_tpu, find_libtpu, libtpu_of_build

VMEM_LIMIT = "--xla_tpu_scoped_vmem_limit_kib=98304"
FUSE_ALL_GATHER = "--xla_tpu_enable_async_collective_fusion_fuse_all_gather=true"
ASYNC_ALL_GATHER = "--xla_enable_async_all_gather=true"
CULPRITS = [FUSE_ALL_GATHER, ASYNC_ALL_GATHER]
FUSION_FLAGS = [
    VMEM_LIMIT,
    "--xla_tpu_enable_async_collective_fusion=true",
    FUSE_ALL_GATHER,
    "--xla_tpu_enable_async_collective_fusion_multiple_steps=true",
    "--xla_tpu_overlap_compute_collective_tc=true",
    ASYNC_ALL_GATHER,
]
MODEL = {"model": "llama2_7b_4096", "accelerator": "v6e-256"}
WITH_MAXTEXT = ("--compile", "--python", sys.executable)
COMPILER_PREFIXES = ("JAX_", "XLA_", "TPU_", "LIBTPU_", "MEGASCALE_", "PJRT_", "TF_CPP_", "ALLOW_MULTIPLE_", "NO_GCE_")

pytestmark = pytest.mark.usefixtures("machine")


def errors(variant):
    return [finding for finding in variant["findings"] if finding["severity"] == "error"]


def checked_variant(cli, *options, status=0, **keys):
    [variant] = cli.json("check", cli.recipe(libtpu=NEW, **keys), *options, status=status)["variants"]
    return variant


def test_the_flag_check_and_the_models_compile_get_exactly_these_variables(cli, machine, monkeypatch):
    for prefix in ("JAX_", "XLA_", "TPU_", "LIBTPU_", "MEGASCALE_", "PJRT_", "TF_CPP_"):
        monkeypatch.setenv(f"{prefix}OF_THE_USER", "1")
    monkeypatch.delenv("NO_GCE_CHECK")
    flags = {"xla_flags": {"add": [VMEM_LIMIT, ASYNC_ALL_GATHER]}, "env": {"XLA_FLAGS": "--xla_dump_to=/dumps"}}
    checked_variant(cli, "--compile", accelerator="v6e-4", **flags)

    requests = machine.compiler_requests()
    for request in (requests[0], requests[-1]):
        sent = {name: value for name, value in request["variables"].items() if name.startswith(COMPILER_PREFIXES)}
        scratch = sent.pop("TPU_LOG_DIR")
        assert not Path(scratch).exists()
        assert request["variables"]["PATH"] == os.environ["PATH"]
        assert sent == {
            "JAX_PLATFORMS": "cpu",
            "JAX_ENABLE_COMPILATION_CACHE": "false",
            "TPU_SKIP_MDS_QUERY": "1",
            "NO_GCE_CHECK": "true",
            "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
            "TPU_ACCELERATOR_TYPE": "v6e-4",
            "TPU_WORKER_HOSTNAMES": "localhost",
            "TPU_LIBRARY_PATH": str(machine.library(NEW)),
            "LIBTPU_INIT_ARGS": f"{VMEM_LIMIT} {ASYNC_ALL_GATHER}",
            "XLA_FLAGS": f"--xla_dump_to={scratch}/dump",
        }
    assert requests[0]["argv"] == [sys.executable, "-c", (ROOT / "xla_flags/compilers/probe.py").read_text()]
    assert requests[-1]["argv"][1].endswith("__main__.py")


@pytest.mark.parametrize(
    ("accelerator", "topology"),
    [
        ("v4-128", "v4:2x2x1"),
        ("v5litepod-256", "v5e:2x2"),
        ("v5p-128", "v5p:2x2x1"),
        ("v6e-256", "v6e:2x2"),
        ("tpu7x-128", "tpu7x:2x2x1"),
    ],
)
def test_flags_are_compiled_for_the_smallest_topology_of_the_generation(cli, machine, accelerator, topology):
    variant = checked_variant(cli, accelerator=accelerator, xla_flags={"add": VMEM_LIMIT})
    assert variant["findings"] == []
    requests = machine.compiler_requests()
    # These are the flags, a made-up flag, and the compile with no flags that gives the defaults.
    assert [(each["topology"], each["platform"], each["options"]) for each in requests] == [(topology, "tpu", {})] * 3
    sent = [request["variables"]["LIBTPU_INIT_ARGS"] for request in requests]
    assert sent == [VMEM_LIMIT, "--xla_slicebench_no_such_flag=1", ""]


def test_a_catalogue_model_is_refused_and_its_fix_passes(cli):
    recipe = cli.recipe(**MODEL, libtpu=NEW)
    [variant] = cli.json("check", recipe, status=1)["variants"]
    [refusal] = errors(variant)
    assert refusal["flags"] == CULPRITS
    assert FUSION_REFUSAL in refusal["message"]
    assert "set by bundle cf_for_all_gather" in refusal["message"]
    assert variant["compiler"].startswith(f"libtpu {NEW} with jaxlib ")
    assert cli("run", recipe, "--check", "--dry-run", status=1).stdout == ""
    cli("check", recipe, *variant["fix"])


def test_an_older_libtpu_takes_the_same_flags(cli, machine):
    assert f"libtpu {OLD}" in cli("check", cli.recipe(**MODEL), "--libtpu", OLD).stdout
    assert machine.compiler_requests()[0]["variables"]["TPU_LIBRARY_PATH"] == str(machine.library(OLD))


def test_under_pathways_a_refusal_does_not_block_the_run(cli):
    recipe = cli.recipe(**MODEL, framework="pathways")
    assert "may not be the image's compiler" in cli("check", recipe, "--libtpu", NEW, status=1).stdout
    assert cli.json("run", recipe, "--check", "--libtpu", NEW, "--dry-run")["items"]


def test_under_pathways_each_role_is_checked_apart(cli, machine):
    flags = {"proxy": {"add": [FUSE_ALL_GATHER]}, "worker": {"add": [ASYNC_ALL_GATHER]}}
    cli("check", cli.recipe(accelerator="v6e-16", framework="pathways", xla_flags=flags), "--libtpu", NEW)
    sent = {request["variables"]["LIBTPU_INIT_ARGS"] for request in machine.compiler_requests()}
    assert sent == {*CULPRITS, "--xla_slicebench_no_such_flag=1"}


def test_a_bisection_asks_the_libtpu_that_is_named(cli):
    assert cli.json("flags", "bisect", cli.recipe(**MODEL), "--by", "check", "--libtpu", NEW)["culprits"] == CULPRITS
    assert cli.json("flags", "bisect", cli.recipe(**MODEL), "--by", "check", "--libtpu", OLD)["culprits"] == []


def test_a_tuning_asks_the_libtpu_that_is_named(cli):
    space = {"flags": {"xla_enable_async_all_gather": [True]}}
    recipe = cli.recipe(**MODEL, xla_flags={"remove": ASYNC_ALL_GATHER}, tune=space)
    assert "are refused" in cli.refusal("flags", "tune", recipe, "--dry-run", "--libtpu", NEW)
    assert cli.json("flags", "tune", recipe, "--dry-run", "--libtpu", OLD)["items"]


def test_a_flag_of_xla_itself_is_sent_to_its_variable(cli):
    recipe = cli.recipe(accelerator="v6e-4", libtpu=NEW)
    flag = "--xla_disable_hlo_passes=algsimp"
    assert f"--set env.XLA_FLAGS={flag}" in cli("check", recipe, f"--add-xla-flag={flag}", status=1).stdout
    cli("check", recipe, "--set", f"env.XLA_FLAGS={flag}")


def test_a_logged_build_tells_the_version():
    assert libtpu_of_build("Built on Dec 8 2026 04:25:50 (1796732750) cl/1038968578") == find_libtpu(NEW)
    assert libtpu_of_build("Built on Jan 1 2020 00:00:00 (1577836800) cl/987654321987") is None


@pytest.mark.parametrize("generation", ["tpu-v6e", "tpu-v5p"])
def test_a_refusal_has_its_culprits_and_an_edit_that_compiles(generation):
    result = check_tpu(generation, FUSION_FLAGS, libtpu=NEW)
    [finding] = result.findings
    assert (finding.kind, finding.message, list(finding.flags)) == ("refused_flags", FUSION_REFUSAL, CULPRITS)
    assert result.fix == Fix(remove=(FUSE_ALL_GATHER,))


def test_the_answer_depends_on_the_version_and_the_generation():
    cases = [("tpu-v6e", OLD), ("tpu-v5e", NEW), ("tpu-v6e", NEW)]
    for cached in (False, True):
        results = [check_tpu(generation, FUSION_FLAGS, libtpu=version) for generation, version in cases]
        assert [(result.ok, result.cached) for result in results] == [(True, cached), (True, cached), (False, cached)]


def test_checks_run_side_by_side():
    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda name: check_tpu(name, FUSION_FLAGS, libtpu=NEW), ["tpu-v5e", "tpu-v6e"])
    assert [result.status for result in results] == ["accepted", "refused"]


def test_every_fault_is_named_in_one_check():
    expected = {
        "--xla_tpu_nope=1": ("unknown_flag", "Unknown command line flag 'xla_tpu_nope'"),
        "--xla_enable_async_all_gather=perhaps": (
            "bad_flag_value",
            "Illegal value 'perhaps' specified for flag 'xla_enable_async_all_gather'",
        ),
        "--xla_tpu_scoped_vmem_limit_kib=1": (
            "refused_flags",
            "RESOURCE_EXHAUSTED: Ran out of memory in memory space vmem.",
        ),
        "--version": ("refused_flags", "The compiler exited with status 0 without compiling."),
        "--xla_sc_enable_instruction_fusion=false": (
            "deprecated_flag",
            "libtpu has deprecated xla_sc_enable_instruction_fusion.",
        ),
    }
    for_libtpu = list(expected)
    expected[VMEM_LIMIT] = ("unknown_flag", f"Unknown flag in XLA_FLAGS: {VMEM_LIMIT}")
    result = check_tpu("tpu-v6e", for_libtpu, [VMEM_LIMIT, "--xla_dump_hlo_as_text=true"], libtpu=NEW)
    assert {" ".join(finding.flags): (finding.kind, finding.message) for finding in result.findings} == expected
    assert result.fix == Fix(remove=(*for_libtpu[:4], VMEM_LIMIT))


def test_a_flag_that_needs_a_file_from_the_image_is_not_checked(tmp_path):
    result = check_tpu("tpu-v6e", [f"--flagfile={tmp_path}/absent"], libtpu=NEW)
    assert result.status == "not_checked"
    assert "cannot be checked on this machine" in result.findings[0].message


def test_a_library_that_does_not_load_is_not_checked(cli, tmp_path):
    (tmp_path / "libtpu.so").write_text("not a library")
    assert "no flags at all" in cli("check", cli.recipe(**MODEL), "--libtpu", tmp_path, status=1).stdout


@pytest.mark.parametrize(
    ("accelerator", "slices", "topology", "options", "devices", "gib"),
    [
        ("v6e-1", 1, "v6e:1x1", {"chips_per_host_bounds": [1, 1, 1]}, 1, 4),
        ("v5e-1", 1, "v5e:1x1", {"chips_per_host_bounds": [1, 1, 1]}, 1, 4),
        ("tpu7x-2", 1, "tpu7x:1x1x1", {"chips_per_host_bounds": [1, 1, 1]}, 2, 8),
        ("v6e-8t", 1, "v6e:2x4", {}, 8, 4),
        ("v5litepod-16", 1, "v5e:4x4", {}, 16, 4),
        ("v4-8", 1, "v4:2x2x1", {"chip_config_name": "megacore"}, 4, 4),
        ("v5p-8", 2, "v5p:2x2x1", {"chip_config_name": "megacore"}, 4, 4),
        ("tpu7x-2x2x1", 1, "tpu7x:2x2x1", {}, 8, 8),
    ],
)
def test_the_builtin_model_is_compiled(cli, machine, accelerator, slices, topology, options, devices, gib):
    variant = checked_variant(cli, "--compile", accelerator=accelerator, slices=slices, params={"layers": 3})
    assert variant["compiled_memory_gib"] == gib

    request = machine.compiler_requests()[-1]
    python, script, config, *target = request["argv"]
    assert python == sys.executable
    assert Path(script).parts[-2:] == ("transformer", "__main__.py")
    assert json.loads(config) == {
        "layers": 3,
        "steps": 20,
        "output_dir": request["variables"]["TPU_LOG_DIR"],
        "ici": [1, devices, 1],
        "dcn": [slices, 1, 1],
    }
    chip_config = [options["chip_config_name"]] if "chip_config_name" in options else []
    assert target == [topology, str(slices), *chip_config]
    assert (request["topology"], request["options"]) == (topology, {"num_slices": slices, **options})


def test_the_compilers_peak_counts_where_it_is_more(cli, monkeypatch):
    monkeypatch.setenv("SCRIPTED_PEAK_GIB", "6")
    assert checked_variant(cli, "--compile", accelerator="v6e-4")["compiled_memory_gib"] == 6


def test_a_model_that_does_not_fit_fails(cli):
    params = {"width": 4096, "heads": 32, "layers": 64}
    variant = checked_variant(cli, "--compile", status=1, accelerator="v5litepod-8", params=params)
    assert errors(variant)[0]["message"] == f"The model does not fit, by libtpu {NEW}: {OUT_OF_MEMORY}"
    assert variant["compiled_memory_gib"] is None


@pytest.mark.parametrize(
    ("accelerator", "topology", "gib"),
    [
        ("v5litepod-16", "v5e-16", 4),
        ("v5e-4x4", "v5e-16", 4),
        ("v5e-8t", "v5e-8", 4),
        ("v6e-256", "v6e-256", 4),
        ("v6e-16x16", "v6e-256", 4),
        ("v5p-128", "v5p-128", 4),
        ("v5p-4x4x4", "v5p-128", 4),
        ("tpu7x-128", "tpu7x-128", 8),
        ("tpu7x-4x4x4", "tpu7x-128", 8),
    ],
)
def test_maxtext_is_compiled_by_its_train_compile(cli, machine, accelerator, topology, gib):
    recipe = {"trainer": "maxtext", "accelerator": accelerator, "slices": 2, "params": {"per_device_batch_size": 2}}
    assert checked_variant(cli, *WITH_MAXTEXT, **recipe)["compiled_memory_gib"] == gib

    request = machine.compiler_requests()[-1]
    assert request["argv"] == [
        sys.executable,
        "-m",
        "maxtext.trainers.pre_train.train_compile",
        "src/maxtext/configs/base.yml",
        "run_name=compile",
        f"base_output_directory={request['variables']['TPU_LOG_DIR']}",
        "steps=20",
        "per_device_batch_size=2",
        "enable_single_controller=false",
        "enable_pathways_goodput=false",
        "enable_goodput_recording=false",
        "monitor_goodput=false",
        f"compile_topology={topology}",
        "compile_topology_num_slices=2",
    ]


def test_maxtext_gets_the_absolute_path_of_a_base_config(cli, machine):
    checked_variant(cli, *WITH_MAXTEXT, trainer="maxtext", accelerator="v6e-4", maxtext={"base_config": "mine.yml"})
    assert machine.compiler_requests()[-1]["argv"][3] == str(cli.folder / "mine.yml")


def test_a_model_that_maxtext_compiles_passes_whatever_the_tables_and_the_estimate_say(cli):
    params = {"of_my_fork": 1, "model_name": "llama2-70b"}
    variant = checked_variant(cli, *WITH_MAXTEXT, trainer="maxtext", accelerator="v6e-4", params=params)
    warnings = " ".join(finding["message"] for finding in variant["findings"])
    assert "has no such param" in warnings
    assert "does not fit" in warnings


def test_maxtexts_own_error_is_passed_on(cli):
    recipe = {"trainer": "maxtext", "accelerator": "v6e-4", "params": {"remat_policy": "nope"}}
    [error] = errors(checked_variant(cli, *WITH_MAXTEXT, status=1, **recipe))
    assert error["message"] == (
        f"The model did not compile with libtpu {NEW} (exit status 1): ValueError: The remat policy nope is not known"
    )


def test_pip_installs_exactly_the_version_that_is_named(cli, machine):
    machine.publish("0.0.46")
    cli("check", cli.recipe(accelerator="v6e-4", libtpu="0.0.46"), "--compile")

    [run] = machine.pip_runs()
    staging = machine.cache / "libtpu/staging"
    options = ["--no-deps", "--only-binary=:all:", "--no-cache-dir", "--no-input", "--disable-pip-version-check"]
    target = ["--target", str(staging / "package")]
    assert run["argv"] == [sys.executable, "-m", "pip", "install", *options, *target, "libtpu==0.0.46"]
    assert run["variables"].items() >= {"TMPDIR": str(staging), "PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0"}.items()
    assert machine.compiler_requests()[-1]["variables"]["TPU_LIBRARY_PATH"] == str(machine.library("0.0.46"))
