"""`flags search`, `flags diff` and the note on defaults, with the installed jaxlib."""

import subprocess
import sys
from importlib import metadata

import pytest

import benchmarks
from tests.conftest import ROOT
from tests.support import xla_oracle
from xla_flags.compilers.jaxlibs import find_jaxlib

VERSION = metadata.version("jaxlib")
JAXLIB = f"jaxlib {VERSION}"
LEVEL = "--xla_backend_optimization_level=3"


@pytest.fixture(autouse=True)
def _one_cache_and_a_shell_with_flags(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SLICEBENCH_CACHE", str(tmp_path_factory.getbasetemp() / "compilers"))
    monkeypatch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=1")
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    monkeypatch.setenv("PIP_NO_INDEX", "1")


def test_the_list_agrees_with_jaxlib_itself(cli):
    found = cli.json("flags", "search")
    assert found["compiler"] == JAXLIB
    xla_oracle.assert_that_the_defaults_change_nothing(find_jaxlib(), found["flags"])
    xla_oracle.assert_that_the_help_agrees(find_jaxlib(), found["flags"])

    kinds = {flag["name"]: flag["default_kind"] for flag in found["flags"]}
    assert "xla_detailed_logging" not in kinds  # It is an option, but no flag.
    assert kinds["xla_fuel"] == "unknown"  # It is a flag, but no option.
    assert kinds["xla_disable_hlo_passes"] == kinds["xla_dump_to"] == "unset"
    assert kinds["xla_gpu_detect_nan"] == "value"  # It refuses the full name of its enum's member.


@pytest.mark.parametrize("text", ["Backend OPTIMIZATION", "--xla_backend_optimization_level=0", "-backend_opt"])
def test_search_takes_words_and_flags(cli, text):
    output = cli("flags", "search", *text.split()).stdout
    assert output.splitlines()[1:] == ["  --xla_backend_optimization_level  int, default 3"]


def test_a_word_with_one_dash_is_no_call_for_help(cli):
    assert "--xla_cpu_enable_fast_math  bool, default false" in cli("flags", "search", "-fast_math").stdout


def test_search_says_which_bundles_and_models_set_a_flag(cli):
    recipe = cli.recipe(bundles={"mine": ["--xla_gpu_enable_latency_hiding_scheduler=false"]})
    [flag] = cli.json("flags", "search", "gpu_enable_latency_hiding_scheduler", "--recipe", recipe)["flags"]
    assert flag["bundles"].items() >= {"gpu_latency_hiding": "true", "mine": "false"}.items()

    found = cli.json("flags", "search", "scoped_vmem_limit")
    [unlisted] = found["unlisted"]
    assert found["flags"] == []
    assert unlisted["bundles"].items() >= {"dense_vmem_limit": "98304", "vmem_limit": "KIB"}.items()
    assert unlisted["models"]["gemma2_9b_8192"] == "114688"
    assert "set to 114688 by model gemma2_9b_8192" in cli("flags", "search", "scoped_vmem_limit").stdout


def test_no_match_is_no_error(cli):
    output = cli("flags", "search", "xla_cpu_enabel_fast_math").stdout
    assert "Did you mean xla_cpu_enable_fast_math?" in output
    assert "The list is not complete" in output
    assert "--libtpu" in output


@pytest.mark.parametrize("args", [[VERSION], ["--jaxlib", VERSION, VERSION], ["--python", sys.executable]])
def test_the_installed_version_needs_no_install_and_equals_itself(cli, args):
    expected = f"From {JAXLIB} to {JAXLIB}: 0 added, 0 removed, 0 with another default.\n"
    assert cli("flags", "diff", *args).stdout == expected


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        ("search x --jaxlib latest", "is no version of jaxlib"),
        ("search x --jaxlib 0.9.2 --libtpu 0.0.46", "Give only one of them"),
        ("search x --python nowhere", "is not a program"),
        ("search x --libtpu nowhere", "is no libtpu"),
        ("diff", "Name two compilers"),
        ("diff 0.8.0 0.9.0 0.9.2", "Name two compilers"),
        ("diff 0.9.2 0.0.46", "two versions of the same one"),
        ("diff old new", "'old' is no version"),
        ("diff 0.9.2 --python a --python b", "Give it once"),
    ],
)
def test_bad_input_names_the_fix(cli, args, advice):
    assert advice in cli.refusal("flags", *args.split())


def test_check_notes_only_the_flags_that_could_be_left_out(cli):
    defaults = [
        LEVEL,
        "--xla_cpu_enable_fast_math=False",
        "--xla_cpu_multi_thread_eigen",
        "--xla_gpu_auto_spmd_partitioning_memory_budget_ratio=1.10",
        "--xla_gpu_detect_nan=none",
    ]
    others = [
        "--xla_cpu_prefer_vector_width=128",
        "--xla_dump_to=/dumps",
        "--xla_gpu_deterministic_ops=false",  # Its default is unset.
        "--xla_disable_hlo_passes=",  # This adds a member with no name.
        "--xla_cpu_use_thunk_runtime=false",  # It has no option, so any value leaves the options as they are.
        "--xla_cpu_enable_fast_min_max=false",  # JAX sets it.
        "--xla_llvm_enable_noalias_metadata=true",  # It overrides the bundle.
        "--xla_llvm_enable_alias_scope_metadata=true",  # It overrides the command.
    ]
    recipe = cli.recipe(
        command=["sh", "-c", 'XLA_FLAGS="--xla_llvm_enable_alias_scope_metadata=false $XLA_FLAGS" train'],
        bundles={"mine": ["--xla_llvm_enable_noalias_metadata=false"]},
        xla_flags={"bundles": ["mine"], "add": defaults + others},
    )
    [variant] = cli.json("check", recipe)["variants"]
    assert variant["defaults"]["flags"] == defaults
    assert variant["defaults"]["compiler"] == JAXLIB
    assert variant["defaults"]["doubt"] is None

    output = cli("check", recipe).stdout
    assert f"Note: 5 flags equal their default in {JAXLIB}. Other versions may have other defaults." in output
    assert "and 1 more, which --json lists" in output
    assert benchmarks.check(recipe).variants[0].defaults.flags == tuple(defaults)


def test_a_dry_run_reads_no_defaults(cli):
    command = [sys.executable, "-X", "importtime", ROOT / "slicebench.py", "run", "builtin", "--dry-run"]
    imports = subprocess.run([*command, f"--add-xla-flag={LEVEL}"], capture_output=True, text=True, check=True).stderr
    assert "xla_flags.edits" in imports
    assert "flag_lists" not in imports
