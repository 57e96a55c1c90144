"""These are the builtin trainer's settings. The launcher imports them too, so this file must not import JAX."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Config:
    layers: int = 2
    width: int = 128
    heads: int = 4
    vocab_size: int = 256
    seq_len: int = 64
    per_device_batch_size: int = 4
    learning_rate: float = 1e-3
    dtype: str = "float32"
    """This is the type of activations and matrix products. Weights and the optimizer's state are float32."""
    remat: bool = False
    seed: int = 0
    checkpoint_period: int = 0
    """This is the number of steps between checkpoints, or 0 for none. Unless it is 0, SIGTERM also saves one."""
    checkpoints_kept: int = 3

    steps: int = 20
    output_dir: str = ""
    profile_first_step: int = 0
    profile_steps: int = 0
    """This is the number of steps to profile, or 0 for no profile."""
    ici: Sequence[int] = (1, -1, 1)
    dcn: Sequence[int] | None = None
    """`ici` is the mesh within a TPU slice or a host, and `dcn` is the mesh across them.

    Their axes are data, fsdp and model. With no `dcn`, devices are laid out in order.
    """

    def problems(self) -> list[str]:
        sizes = ("layers", "width", "heads", "vocab_size", "seq_len", "per_device_batch_size", "checkpoints_kept")
        found = [f"params.{name} must be at least 1." for name in sizes if getattr(self, name) < 1]
        if self.heads > 0 and self.width % self.heads:
            found.append(f"params.width ({self.width}) must be a multiple of params.heads ({self.heads}).")
        if self.checkpoint_period < 0:
            found.append("params.checkpoint_period must be 0 or more.")
        if self.dtype not in ("float32", "bfloat16"):
            found.append(f"params.dtype is float32 or bfloat16, not {self.dtype}.")
        return found

    @property
    def flops_per_token(self) -> int:
        """This counts the forward and backward passes. Attention is halved for the causal mask, as in MaxText."""
        weights = 12 * self.layers * self.width**2 + self.width * self.vocab_size
        return 6 * weights + 6 * self.layers * self.seq_len * self.width
