"""HLO in the forms that TPU and GPU compilers dump. tests/explaining/test_real_jax.py has real dumps of the CPU's."""

import pytest

from benchmarks.profiles.hlo_text import NotHloError, array_sizes, parse_hlo
from benchmarks.profiles.programs import Collectives, facts_of, memory_in
from tests.support.made_up_dumps import dump_with

SYNC = 'backend_config={"collective_backend_config":{"is_sync":true}}'


def facts(*lines, **options):
    return facts_of(parse_hlo(dump_with(*lines, **options)))


@pytest.mark.parametrize(
    ("line", "kind", "size", "asynchronous"),
    [
        ("%a = bf16[4,64]{1,0:T(8,128)(2,1)S(1)} all-gather(%p), dimensions={0}", "all-gather", 512, 0),
        ("%a = (bf16[1,64], bf16[4,64]) all-gather-start(%p)", "all-gather", 512, 1),
        (f"%a = (bf16[1,64], bf16[4,64]) all-gather-start(%p), {SYNC}", "all-gather", 512, 0),
        ("%a = ((f32[1], f32[2]), (f32[4], f32[8])) all-gather-start(%p, %p)", "all-gather", 48, 1),
        ("%a = (f32[8], /*index=1*/f32[2]) all-reduce-start(%p, %p), to_apply=%add", "all-reduce", 40, 1),
        ("%a = ((f32[20]{0}), f32[10]{0}) reduce-scatter-start(%p), to_apply=%add", "reduce-scatter", 40, 1),
        ("%a = (f32[8], f32[8], u32[], u32[]) collective-permute-start(%p)", "collective-permute", 32, 1),
        ("%psum.1 = f8e4m3fn[16] all-reduce(%p), to_apply=%add", "all-reduce", 16, 0),
    ],
)
def test_collectives(line, kind, size, asynchronous):
    done = "%done = f32[1] all-gather-done(%a)"
    assert facts(line, done).collectives == {kind: Collectives(1, size, asynchronous)}


def test_a_collective_within_an_asynchronous_call_counts_once():
    inner = '%inner (x: f32[8]) -> f32[2] {\n  ROOT %r = f32[2] reduce-scatter(%x)\n}, execution_thread="sparsecore"\n'
    found = facts(
        "%s = ((f32[8]), f32[2]) async-start(%p), calls=%inner",
        "%d = f32[2] async-done(%s), calls=%inner",
        before=inner,
    )
    assert found.collectives == {"reduce-scatter": Collectives(1, 8, 1)}


@pytest.mark.parametrize(("config", "trips"), [(', backend_config={"known_trip_count":{"n":"32"}}', 32), ("", 1)])
def test_ops_in_a_loop_count_for_each_trip_if_the_trips_are_known(config, trips):
    fused = "%fused (x: f32[2]) -> f32[2] {\n  ROOT %d = f32[2] convolution(%x, %x)\n}\n"
    body = "%body (x: f32[2]) -> f32[2] {\n  %g = f32[2] all-gather(%x)\n"
    body += "  ROOT %f.remat = f32[2] fusion(%g), calls=%fused\n}\n"
    found = facts(f"%w = f32[2] while(%p), condition=%cond, body=%body{config}", before=fused + body)
    assert (found.fusions, found.matmuls, found.recomputed_ops) == (trips, trips, trips)
    assert (found.collectives["all-gather"].bytes, found.has_uncounted_loops) == (8 * trips, trips == 1)


def test_names_and_source_lines_make_no_difference_but_all_else_does():
    def digest(
        name="%a.1", shape="f32[2]{0}", operands="%p, %q", metadata='op_name="a}\\"b" stack_frame_id=1', kernel=1
    ):
        line = f'{name} = {shape} subtract({operands}), metadata={{{metadata}}}, backend_config={{"k":{kernel}}}'
        return facts("%q = f32[2] parameter(1)", line).digest

    assert digest() == digest(name="%a.77") == digest(metadata='op_name="other" source_line=9')
    assert len({digest(), digest(shape="f32[2]{0:S(1)}"), digest(operands="%q, %p"), digest(kernel=2)}) == 4


@pytest.mark.parametrize("text", ["", "a,b\n1,2\n", dump_with()[:-3], dump_with().partition("ENTRY")[0]])
def test_a_cut_or_foreign_dump_is_refused(text):
    with pytest.raises(NotHloError):
        parse_hlo(text)


def test_sizes_and_memory_reports():
    assert array_sizes("(pred[3], s4[5], token[], f32[], c64[<=2,1])") == [3, 3, 4, 16]
    report = "Memory Space: default (color=0)\nTotal bytes: 20 (20B)\n  rows\n"
    report += "Memory Space: cmem (color=5)\nTotal bytes: 7 (7B)\n"
    assert memory_in(report) == {"default (color=0)": 20, "cmem (color=5)": 7}
    assert memory_in("Total bytes used: 9 (9B)\n") == {"default": 9}


def test_line_ends_make_no_difference():
    assert parse_hlo(dump_with().replace("\n", "  \r\n")).digest == parse_hlo(dump_with()).digest


def test_donating_an_argument_makes_another_program():
    donating = dump_with().replace(
        "is_scheduled=true", "is_scheduled=true, input_output_alias={ {}: (0, {}, may-alias) }"
    )
    assert parse_hlo(donating).digest != parse_hlo(dump_with()).digest
