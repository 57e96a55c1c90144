"""Names as TPUs, GPUs and JAX give them."""

import pytest

from benchmarks.profiles.origins import phase_of, primitive_of, scope_of
from benchmarks.profiles.parts import part_of


@pytest.mark.parametrize(
    ("name", "category", "inner", "kernel", "part"),
    [
        ("fusion.12", "convolution fusion", (), "", "matmul"),
        ("ynn_fusion.1", "custom fusion", ("fusion", "dot"), "", "matmul"),
        ("ynn_fusion.2", "custom fusion", ("fusion", "reduce"), "dot_general", "other_compute"),
        ("fusion.3", "output fusion", ("all-gather", "convolution"), "", "matmul"),
        ("splash_mha_fwd_residuals.4", "custom-call", (), "tpu_custom_call", "matmul"),
        ("tgmm.2", "custom-call", (), "tpu_custom_call", "matmul"),
        ("custom-call.7", "custom-call", (), "__cublas$lt$matmul", "matmul"),
        ("custom-call.8", "custom-call", (), "ConcatBitcast", "other_compute"),
        ("wrapped_convert", "kernel", (), "wrapped_convert convert_element_type", "other_compute"),
        ("convert.5", "non-fusion elementwise", (), "", "other_compute"),
        ("copy.9", "data formatting", (), "", "other_compute"),
        ("MemcpyD2D", "MemcpyD2D", (), "", "other_compute"),
        ("fusion.4", "all-reduce-scatter fusion", (), "", "collectives"),
        ("async-collective-done.3", "custom fusion", (), "", "collectives"),
        ("reduce-scatter.399.call-done", "async-done", (), "", "collectives"),
        ("psum.7", "all-reduce", ("all-reduce", "add"), "", "collectives"),
        ("ncclDevKernel_SendRecv", "kernel", (), "", "collectives"),
        ("recv-done.1", "host recv-done", (), "xla_megascale_runtime", "collectives"),
        ("recv-done.2", "host recv-done", (), "", "transfers"),
        ("copy-done.2", "copy-done", (), "", "transfers"),
        ("dynamic-update-slice-done.1", "async-done", (), "", "transfers"),
        ("MemcpyH2D", "MemcpyH2D", (), "", "transfers"),
        ("infeed.1", "infeed", (), "", "input"),
    ],
)
def test_parts(name, category, inner, kernel, part):
    assert part_of(name, category, inner, kernel) == part


@pytest.mark.parametrize(
    ("path", "scope", "phase", "primitive"),
    [
        ("jit(step)/jvp()/while/body/closed_call/mlp/dot_general", "mlp", "forward", "dot_general"),
        ("jit(step)/transpose(jvp(loss))/mul;jit(step)/other/add", "loss", "backward", "mul"),
        ("jit(f)/transpose(jvp(a))/a/checkpoint/rematted_computation/jit(silu)/exp", "a", "recomputation", "exp"),
        ("jit(f)/transpose(jvp())/while/body/eval_jaxpr/checkpoint/...k,k->...k/mul", "", "backward", "mul"),
        ("jit(f)/jit(main)/jvp(Model)/layers_17/wi_0/dot_general:", "Model/layers_*/wi_0", "forward", "dot_general"),
        ("jit(f)/optimizer/transpose[permutation=(1, 0)]", "optimizer", "other", "transpose"),
        ("jit(f)/(reduce_sum:reduce_sum:jvp()/reduce_sum)", "", "forward", "reduce_sum"),
        ("state.weights", "", "other", ""),
    ],
)
def test_origins(path, scope, phase, primitive):
    assert (scope_of(path), phase_of("fusion.1", path), primitive_of(path)) == (scope, phase, primitive)


def test_the_compilers_own_recomputation():
    assert phase_of("fusion.9455.remat", "jit(f)/jvp()/dot_general") == "recomputation"
