"""Spellings, queries, flag files and differences. The commands' tests ask the compilers."""

import re
from importlib import util
from pathlib import Path

import pytest

from xla_flags.compilers import NotCheckedError
from xla_flags.compilers.flag_lists.descriptors import embedded_message_class
from xla_flags.compilers.flag_lists.differences import differences
from xla_flags.compilers.flag_lists.listed import FlagList, ListedFlag
from xla_flags.compilers.flag_lists.of_libtpu import parse_flag_file
from xla_flags.compilers.flag_lists.queries import Query
from xla_flags.compilers.flag_lists.set_by_jax import SET_BY_JAX

FLAG_FILE = """\
--xla_on=true
--xla_off=false
--xla_state='false'
--xla_open=auto
--xla_limit=-1
--xla_most=9223372036854775807
--xla_ratio=1e-05
--xla_text=a=b
--xla_empty=
--xla_lines=first
second
--xla_dump_to=/scratch
"""


def list_of(*flags):
    return FlagList("libtpu", "1", "libtpu 1", {flag.name: flag for flag in flags})


def test_a_flag_file_gives_types_and_defaults():
    assert [(flag.name, flag.type, flag.default_kind, flag.default) for flag in parse_flag_file(FLAG_FILE)] == [
        ("xla_on", "bool", "value", "true"),
        ("xla_off", "bool", "value", "false"),
        ("xla_state", "tri-state", "value", "false"),
        ("xla_open", "unknown", "auto", None),
        ("xla_limit", "int", "value", "-1"),
        ("xla_most", "int", "value", "9223372036854775807"),
        ("xla_ratio", "float", "value", "1e-05"),
        ("xla_text", "string", "value", "a=b"),
        ("xla_empty", "string", "value", ""),
        ("xla_lines", "string", "value", "first\nsecond"),
        ("xla_dump_to", "unknown", "unknown", None),
    ]


def test_only_spellings_of_the_default_equal_it():
    listed = list_of(*parse_flag_file(FLAG_FILE))
    equal = "on on=True on=1 off=false off=0 state=DISABLED state=false limit=-1 ratio=0.00001 text=a=b empty="
    assert [flag for flag in equal.split() if not listed.is_default(f"--xla_{flag}")] == []
    other = (
        "on=false on= off off=1 state state=ENABLED state=auto open=auto open=true limit=1 limit limit=x ratio=0.0001 "
        "most=9223372036854775806 text=A=B empty empty=x lines=first dump_to=/scratch absent=true"
    )
    assert [flag for flag in other.split() if listed.is_default(f"--xla_{flag}")] == []
    assert listed.is_default("--noxla_off")
    assert not listed.is_default("--noxla_on")


@pytest.mark.parametrize(
    ("words", "found"),
    [
        (["VMEM"], ["xla_tpu_vmem_limit"]),
        (["limit", "tpu"], ["xla_tpu_vmem_limit"]),
        (["limit tpu"], ["xla_tpu_vmem_limit"]),
        (["--xla-tpu-vmem-limit=5"], ["xla_tpu_vmem_limit"]),
        (["--noxla_cpu_fast"], ["xla_cpu_fast"]),
        (["--xla_cpu_fast=1 \\\n --xla_gpu_limit"], ["xla_cpu_fast", "xla_gpu_limit"]),
        (["xla_?pu*limit"], ["xla_gpu_limit", "xla_tpu_vmem_limit"]),
        (["cpu", "limit"], []),
        (["[("], []),
    ],
)
def test_queries(words, found):
    names = ["xla_cpu_fast", "xla_gpu_limit", "xla_tpu_vmem_limit"]
    assert list(filter(Query(words).matches, names)) == found


def test_only_a_default_that_reads_differently_has_changed():
    old = list_of(
        ListedFlag("zero", "bool", "value", "false", "false"),
        ListedFlag("one", "bool", "value", "true", "true"),
        ListedFlag("order", "list", "value", "A,B", "A,B"),
        ListedFlag("option_gone", "bool", "value", "true", "true"),
        ListedFlag("never_known"),
    )
    new = list_of(
        ListedFlag("zero", "bool", "unset", None, "false"),
        ListedFlag("one", "bool", "unset", None, "false"),
        ListedFlag("order", "list", "value", "B,A", "B,A"),
        ListedFlag("option_gone"),
        ListedFlag("never_known"),
    )
    found = differences(old, new)
    assert [change.new.name for change in found.changed] == ["one"]
    assert [change.new.name for change in found.not_compared] == ["option_gone"]
    assert found.added == found.removed == []


@pytest.mark.parametrize("content", [b"", b"no description", b"\n\rxla/xla.proto\x12\x03xla\x1a\x7fcut short"])
def test_a_library_with_no_whole_description_gives_a_clear_error(tmp_path, content):
    (tmp_path / "library.so").write_bytes(content)
    with pytest.raises(NotCheckedError, match="cannot be read"):
        embedded_message_class(tmp_path / "library.so", "xla/xla.proto", "xla.DebugOptions")


def test_every_option_that_the_installed_jax_sets_unasked_is_marked():
    folder = Path(util.find_spec("jax").origin).with_name("_src")
    set_by_jax = set(re.findall(r"debug_options\.(xla_\w+) =", (folder / "compiler.py").read_text()))
    set_by_jax.update(re.findall(r"--(xla_\w+)=", (folder / "cloud_tpu_init.py").read_text()))
    only_when_asked = {
        "xla_backend_optimization_level",
        "xla_llvm_disable_expensive_passes",
        "xla_test_all_input_layouts",
        "xla_disable_hlo_passes",
    }
    assert "xla_tpu_use_enhanced_launch_barrier" in set_by_jax
    assert set_by_jax - only_when_asked <= SET_BY_JAX.keys()
