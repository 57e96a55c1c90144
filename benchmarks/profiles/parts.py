"""The parts of a step, and the rules that say to which an op belongs."""

import re
from collections.abc import Collection
from typing import Literal, get_args

Part = Literal["matmul", "other_compute", "collectives", "transfers", "input", "idle"]
PARTS: tuple[Part, ...] = get_args(Part)

CONTROL_FLOW = ("while", "call", "conditional")
"""The opcodes that only run other ops."""
MATMUL_OPCODES = frozenset({"dot", "convolution", "ragged-dot", "scaled-dot"})
COLLECTIVE = re.compile(
    r"all[-_]?reduce|all[-_]?gather|reduce[-_]?scatter|all[-_]?to[-_]?all|collective|[nr]ccl|^(send|recv)\b", re.I
)
MATMUL_KERNEL = re.compile(
    r"gemm|gemv|matmul|cublas|cutlass|nvjet|xmma|^Cijk_|conv(?!er)|attention|attn|flash|mha|(?<![a-z])t?gmm|ragged.dot",
    re.I,
)
"""Attention kernels are among these, since most of their work is two matrix products."""
GPU_COPY = re.compile(r"Memcpy\w*|Copy(Host|Device)To\w+|__amd_rocclr_copy\w*")
_COPY_WITHIN_A_GPU = "MemcpyD2D"
_TRANSFER = re.compile(r"(copy|(dynamic[-_])?(update[-_])?slice)-(start|done)|outfeed|host ")
_MATMUL_CATEGORY = re.compile(r"convolution|^(ragged-|scaled-)?dot$")
_KERNEL_CATEGORIES = ("custom-call", "kernel")


def part_of(name: str, category: str, inner_opcodes: Collection[str] = (), kernel: str = "") -> Part:
    """Return the part of the step to which an op's time goes.

    `inner_opcodes` are those of the op and of all that it calls. `kernel` is whatever else names what it runs.
    """
    if not MATMUL_OPCODES.isdisjoint(inner_opcodes) or _MATMUL_CATEGORY.search(category):
        return "matmul"
    if category.startswith("infeed"):
        return "input"
    # Collectives between TPU slices go through the hosts, and only Megascale's name tells them from an offload.
    if "megascale" in kernel:
        return "collectives"
    if _TRANSFER.match(name) or _TRANSFER.match(category):
        return "transfers"
    if GPU_COPY.match(category) and category != _COPY_WITHIN_A_GPU:
        return "transfers"
    if any(map(COLLECTIVE.search, (name, category, *inner_opcodes))):
        return "collectives"
    if category in _KERNEL_CATEGORIES and COLLECTIVE.search(kernel):
        return "collectives"
    if category in _KERNEL_CATEGORIES and MATMUL_KERNEL.search(f"{name} {kernel}"):
        return "matmul"
    return "other_compute"
