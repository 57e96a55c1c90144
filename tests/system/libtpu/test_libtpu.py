"""The real libtpu. Its versions are installed into the user's cache; results go to a cache of their own."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from xla_flags.compilers import Fix, check_tpu, compile_environment, find_libtpu

FUSE_ALL_GATHER = "--xla_tpu_enable_async_collective_fusion_fuse_all_gather=true"
ASYNC_ALL_GATHER = "--xla_enable_async_all_gather=true"
# As in MaxText's default_32 benchmark config.
FUSION_FLAGS = [
    "--xla_tpu_scoped_vmem_limit_kib=98304",
    "--xla_tpu_enable_async_collective_fusion=true",
    FUSE_ALL_GATHER,
    "--xla_tpu_enable_async_collective_fusion_multiple_steps=true",
    "--xla_tpu_overlap_compute_collective_tc=true",
    ASYNC_ALL_GATHER,
]
OWN_COMPILE = """
import jax
from jax.experimental import topologies
device = topologies.get_topology_desc("v6e:2x2", "tpu").devices[0]
matrix = jax.ShapeDtypeStruct((256, 256), "float32", sharding=jax.sharding.SingleDeviceSharding(device))
print(jax.jit(lambda a: a @ a).lower(matrix).compile().memory_analysis().argument_size_in_bytes, flush=True)
input()
"""


@pytest.fixture(scope="module")
def new():
    return find_libtpu("0.0.53.3")


@pytest.fixture(scope="module")
def old():
    return find_libtpu("0.0.42.1")


@pytest.fixture(autouse=True)
def no_cached_results(new, old, tmp_path, monkeypatch):
    monkeypatch.setenv("SLICEBENCH_CACHE", str(tmp_path))


@pytest.mark.parametrize("generation", ["tpu-v6e", "tpu-v5p"])
def test_a_refusal_has_its_culprits_and_an_edit_that_compiles(new, generation):
    result = check_tpu(generation, FUSION_FLAGS, libtpu=new.library)
    assert result.status == "refused"
    assert result.compiler.startswith("libtpu 0.0.53.3 with jaxlib ")
    (finding,) = result.findings
    assert "Continuation fusion" in finding.message
    assert (finding.kind, finding.flags) == ("refused_flags", (FUSE_ALL_GATHER, ASYNC_ALL_GATHER))
    assert result.fix == Fix(remove=(FUSE_ALL_GATHER,))
    assert check_tpu(generation, [flag for flag in FUSION_FLAGS if flag != FUSE_ALL_GATHER], libtpu=new.library).ok


def test_the_answer_depends_on_the_version_and_the_generation(new, old):
    cases = [("tpu-v6e", old), ("tpu-v5e", new), ("tpu-v6e", new)]
    for cached in (False, True):
        results = [check_tpu(generation, FUSION_FLAGS, libtpu=libtpu.library) for generation, libtpu in cases]
        assert [(result.ok, result.cached) for result in results] == [(True, cached), (True, cached), (False, cached)]


def test_the_other_generations_compile_side_by_side(new):
    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda name: check_tpu(name, FUSION_FLAGS[:1], libtpu=new.library), ["tpu-v4", "tpu-7x"])
    assert [(result.ok, result.findings) for result in results] == [(True, ())] * 2


def test_every_fault_is_named_in_one_check(new):
    faults = {
        "--xla_tpu_nope=1": "unknown_flag",
        "--xla_enable_async_all_gather=perhaps": "bad_flag_value",
        "--xla_tpu_scoped_vmem_limit_kib=1": "refused_flags",
        "--version": "refused_flags",
        "--xla_sc_enable_instruction_fusion=false": "deprecated_flag",
    }
    misplaced = "--xla_tpu_scoped_vmem_limit_kib=98304"
    result = check_tpu("tpu-v6e", faults, [misplaced, "--xla_dump_hlo_as_text=true"], libtpu=new.library)
    found = {finding.flags: finding.kind for finding in result.findings}
    assert found == {(flag,): kind for flag, kind in (faults | {misplaced: "unknown_flag"}).items()}
    assert result.fix == Fix(remove=(*list(faults)[:4], misplaced))


def test_a_flag_that_needs_a_file_from_the_image_is_not_checked(new, tmp_path):
    assert check_tpu("tpu-v6e", [f"--flagfile={tmp_path}/absent"], libtpu=new.library).status == "not_checked"


def test_a_library_that_does_not_load_is_not_checked(tmp_path):
    (tmp_path / "libtpu.so").write_text("not a library")
    result = check_tpu("tpu-v6e", FUSION_FLAGS, libtpu=tmp_path)
    assert result.status == "not_checked"
    assert "no flags at all" in result.findings[0].message


def test_another_compile_gets_the_chosen_libtpu_and_flags_and_blocks_no_check(new):
    command = [sys.executable, "-c", OWN_COMPILE]
    with (
        compile_environment(new, FUSION_FLAGS[:1]) as environment,
        subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as other,
    ):
        assert int(other.stdout.readline()) == 256 * 256 * 4
        assert check_tpu("tpu-v6e", [], libtpu=new.library).ok
        other.communicate("\n")
    with compile_environment(new, ["--xla_tpu_nope"]) as environment:
        refused = subprocess.run(command, env=environment, input="\n", capture_output=True, text=True)
    assert "Unknown command line flag 'xla_tpu_nope'" in refused.stderr
