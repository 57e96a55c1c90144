"""Count the work of attention's kernels for one token in the average layer, in one forward pass over all heads."""

from typing import NamedTuple

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.hardware import Tiles

# The softmax costs the same for each score, however wide a head is. Its cost is stated for a head of this width.
REFERENCE_HEAD_DIM = 128


class AttentionWork(NamedTuple):
    flops: float
    """These include the masked parts of blocks, and the columns of the matrix unit that narrow heads leave idle."""
    softmax_flops: float
    """What `flops` would be for the same scores with heads of the reference width."""
    keys_and_values: float
    """The elements of a token that context parallelism sends to the other chips."""


def attention_work(model: Architecture, seq_len: int, flash: bool, tensor: int, tiles: Tiles) -> AttentionWork:
    """Return the work on one chip, of `tensor` that share the heads."""
    flops = 0.0
    softmax_flops = 0.0
    keys_and_values = 0.0
    for kind in model.attention:
        keys: float = seq_len
        if flash or kind.linear:
            is_local = kind.linear or 0 < kind.window < seq_len
            keys = kind.computed_keys(seq_len, tiles.local_attention if is_local else tiles.attention)
        scores = kind.share * kind.heads / tensor * keys
        # The product that sums over a head's width takes the whole matrix unit, even if the head is narrower.
        flops += 2 * scores * (tiles.padded(kind.key_dim) + kind.value_dim)
        softmax_flops += 2 * scores * (tiles.padded(REFERENCE_HEAD_DIM) + REFERENCE_HEAD_DIM)
        if not kind.linear:
            keys_and_values += kind.share * max(1, kind.kv_heads / tensor) * (kind.key_dim + kind.value_dim)
    return AttentionWork(flops, softmax_flops, keys_and_values)
