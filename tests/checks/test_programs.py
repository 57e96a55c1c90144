"""Which flags change the optimised HLO: with XLA's real CPU compiler, and with a scripted libtpu."""

import sys
from pathlib import Path

import pytest

from benchmarks.checks import programs
from tests.support.left_out_flags import changes_without_each
from tests.support.scripted_compiler.fake_jax import FUSION_REFUSAL
from tests.support.scripted_compiler.machine import NEW, OLD
from xla_flags.compilers.hlo_lower import without_debug_options

NO_FUSION = "--xla_disable_hlo_passes=fusion"
FOR_GPU = "--xla_gpu_enable_triton_gemm=false"
LEVEL_0 = "--xla_backend_optimization_level=0"
TINY = {"layers": 1, "width": 16, "heads": 2, "seq_len": 8}

VMEM_LIMIT = "--xla_tpu_scoped_vmem_limit_kib=98304"
OVERLAP = "--xla_tpu_overlap_compute_collective_tc=true"
FUSE_ALL_GATHER = "--xla_tpu_enable_async_collective_fusion_fuse_all_gather=true"
ASYNC_ALL_GATHER = "--xla_enable_async_all_gather=true"
FUSION_OFF = "--xla_tpu_enable_async_collective_fusion=false"
ON_TPU = {"accelerator": "v6e-16", "libtpu": NEW}
MAXTEXT = {"trainer": "maxtext", "python": sys.executable}


def notes(messages):
    return [message for message in messages if message.startswith("Note: ")]


def test_the_real_compiler_tells_the_flag_that_changes_hlo_despite_dump_flags_and_a_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    dumps = [f"--xla_dump_to={tmp_path / 'dumps'}", "--xla_dump_hlo_module_re=other", "--xla_dump_hlo_as_proto=true"]

    changes, messages = changes_without_each(
        [NO_FUSION, FOR_GPU, LEVEL_0, *dumps], {"accelerator": "cpu-2x1", "params": TINY}
    )

    assert changes == {NO_FUSION: True, FOR_GPU: False, LEVEL_0: False, **dict.fromkeys(dumps, False)}
    [message] = messages
    assert "7 sets of flags" in message
    assert not (tmp_path / "cache").exists()
    assert not (tmp_path / "dumps").exists()


def test_an_ablation_begins_with_the_flag_that_changes_hlo_and_tries_the_others_too(cli):
    recipe = cli.recipe(trainer="builtin", params=TINY, xla_flags={"add": [LEVEL_0, FOR_GPU, NO_FUSION]})
    jobsets = cli.json("flags", "ablate", recipe, "--set", "repeats=auto", "--dry-run")["items"]
    left_out = [[flag for flag in (LEVEL_0, FOR_GPU, NO_FUSION) if flag not in str(jobset)] for jobset in jobsets]
    assert left_out[:2] == [[], [NO_FUSION]]
    assert sorted(left_out[2:]) == [[LEVEL_0], [FOR_GPU]]


@pytest.mark.parametrize(
    "keys",
    [{"command": ["true"]}, {"axlearn": {"module": "m", "config": "c"}}, {"accelerator": "h100-80gb-8"}],
    ids=str,
)
def test_a_trainer_that_needs_its_chips_to_compile_gives_no_answer_and_no_message(keys):
    assert changes_without_each([FOR_GPU], keys) == ({}, [])


def test_a_python_without_the_trainer_gives_no_answer_and_one_note():
    changes, [note] = changes_without_each([NO_FUSION], MAXTEXT)
    assert changes == {}
    assert "has no MaxText" in note


def test_a_libtpu_that_is_not_there_gives_no_answer_and_one_note(tmp_path):
    changes, messages = changes_without_each([VMEM_LIMIT], ON_TPU, libtpu=str(tmp_path / "nothing"))
    [note] = notes(messages)
    assert changes == {}
    assert "is no libtpu" in note


def test_a_libtpu_that_cannot_be_installed_gives_no_answer_and_one_note(machine):
    changes, messages = changes_without_each([VMEM_LIMIT], {**ON_TPU, "libtpu": "0.0.99"})
    [note] = notes(messages)
    assert changes == {}
    assert "libtpu 0.0.99 could not be installed" in note


@pytest.mark.parametrize("trainer", [{"trainer": "builtin"}, MAXTEXT])
def test_libtpu_is_stopped_after_the_hlo_stage_and_a_refused_compile_is_unknown(machine, trainer):
    flags = [VMEM_LIMIT, OVERLAP, FUSE_ALL_GATHER, ASYNC_ALL_GATHER, FUSION_OFF]

    changes, messages = changes_without_each(flags, {**ON_TPU, **trainer})

    assert [changes[flag] for flag in flags] == [True, False, False, True, None]
    assert notes(messages) == []
    lowering, *compiles = machine.compiler_requests()
    assert len(compiles) == 2 + len(flags)
    for request in compiles:
        assert (request["topology"], request["options"]) == (lowering["topology"], lowering["options"])
        assert not Path(request["variables"]["TPU_LOG_DIR"]).exists()
        has_maxtexts_flag = "rng_bit_generator_unsafe=true" in request["variables"]["LIBTPU_INIT_ARGS"]
        assert has_maxtexts_flag == (trainer["trainer"] == "maxtext")


def test_nothing_is_known_if_the_chosen_libtpu_refuses_all_the_flags_together(machine):
    flags = [FUSE_ALL_GATHER, ASYNC_ALL_GATHER]
    changes, messages = changes_without_each(flags, ON_TPU)
    [note] = notes(messages)
    assert changes == dict.fromkeys(flags)
    assert FUSION_REFUSAL in note
    assert changes_without_each(flags, ON_TPU, libtpu=OLD)[0] == {FUSE_ALL_GATHER: False, ASYNC_ALL_GATHER: True}


@pytest.mark.parametrize(
    ("flag", "params", "reason"),
    [
        (VMEM_LIMIT, {"remat_policy": "nope"}, "ValueError: The remat policy nope is not known"),
        ("--xla_tpu_no_such_flag=1", {}, "Unknown command line flag 'xla_tpu_no_such_flag'"),
    ],
)
def test_nothing_is_known_if_the_step_cannot_be_lowered(machine, flag, params, reason):
    changes, messages = changes_without_each([flag], {**ON_TPU, **MAXTEXT, "params": params})
    [note] = notes(messages)
    assert changes == {flag: None}
    assert reason in note


def test_a_compiler_that_does_not_repeat_itself_shows_no_change(machine, monkeypatch):
    monkeypatch.setenv("SCRIPTED_UNSTABLE_HLO", "1")
    changes, messages = changes_without_each([OVERLAP], ON_TPU)
    [note] = notes(messages)
    assert changes == {OVERLAP: None}
    assert "the same flags gave different HLO" in note


def test_the_answers_that_came_in_time_are_kept(machine, monkeypatch):
    monkeypatch.setenv("SCRIPTED_HANG_WITHOUT", "xla_tpu_overlap_compute_collective_tc")
    monkeypatch.setattr(programs, "TIME_LIMIT_S", 10)
    changes, messages = changes_without_each([VMEM_LIMIT, OVERLAP], ON_TPU)
    [note] = notes(messages)
    assert changes == {VMEM_LIMIT: True, OVERLAP: None}
    assert "no answer for 1 set of flags" in note


def test_saved_options_lose_only_their_debug_options():
    from jax._src.lib import xla_client

    options = xla_client.CompileOptions()
    options.num_partitions = 300
    options.env_option_overrides = [("xla_tpu_scoped_vmem_limit_kib", "9" * 200)]
    options.executable_build_options.memory_fitting_effort = 0.5
    options.executable_build_options.debug_options.xla_disable_hlo_passes = "fusion"

    loaded = xla_client.CompileOptions.ParseFromString(without_debug_options(options.SerializeAsString()))

    assert loaded.num_partitions == 300
    assert loaded.env_option_overrides == options.env_option_overrides
    assert loaded.executable_build_options.memory_fitting_effort == 0.5
    assert loaded.executable_build_options.debug_options.xla_disable_hlo_passes == ""
