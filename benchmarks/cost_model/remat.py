"""A remat policy says which of a layer's tensors outlive the forward pass, on the chip or on its host."""

from dataclasses import dataclass

from benchmarks.cost_model.errors import EstimateError, unknown

QKV = frozenset({"query", "key", "value"})
MLP_IN = frozenset({"mlp_gate", "mlp_up"})
MLP = MLP_IN | {"mlp_out"}
DOTS = QKV | MLP | {"out"}
# `scores` is the attention matrix; `elementwise` is what norms, residuals and the MLP's activation put out.
TENSORS = DOTS | {"input", "context", "scores", "elementwise"}


@dataclass(frozen=True)
class Remat:
    """Whatever is neither kept nor offloaded is computed again, from the layer's input, which is always saved."""

    name: str
    kept: frozenset[str] = frozenset()
    offloaded: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        kept = frozenset(self.kept)
        offloaded = frozenset(self.offloaded)
        unknown_tensors = (kept | offloaded) - TENSORS
        if unknown_tensors:
            raise unknown("tensor", min(unknown_tensors), sorted(TENSORS))
        in_both = kept & offloaded
        if in_both:
            raise EstimateError(f"{', '.join(sorted(in_both))} is both kept and offloaded; choose one")
        object.__setattr__(self, "kept", (kept | {"input"}) - offloaded)
        object.__setattr__(self, "offloaded", offloaded)


REMATS = {
    remat.name: remat
    for remat in (
        Remat("none", TENSORS),
        Remat("selective", TENSORS - {"scores"}),
        Remat("minimal_with_context", DOTS | {"context"}),
        Remat("minimal_flash", DOTS | {"context"}),
        Remat("minimal_with_context_and_quantization", DOTS | {"context"}),
        Remat("minimal", DOTS),
        Remat("minimal_with_quantization", DOTS),
        Remat("save_dot_with_context_except_mlp", QKV | {"out", "context"}),
        Remat("save_dot_except_mlpwi", DOTS - MLP_IN),
        Remat("save_dot_except_mlp", DOTS - MLP),
        Remat("save_qkv_proj", QKV),
        Remat("save_out_proj", frozenset({"out"})),
        Remat("qkv_proj_offloaded", offloaded=QKV),
        Remat("minimal_offloaded", offloaded=DOTS),
        Remat("full"),
    )
}

# These policies are worth trying when the user names none. They go from least recomputation to most.
LADDER = tuple(
    REMATS[name]
    for name in (
        "none",
        "selective",
        "minimal_with_context",
        "save_dot_with_context_except_mlp",
        "save_qkv_proj",
        "full",
    )
)


def choices_for_a_blank(platform: str) -> list[Remat]:
    """Return the policies that a tuned run may have, from least recomputation to most.

    These are the LADDER and what people add to it by naming tensors: attention's output, which is dear to compute
    again and small to keep, and on a TPU the layers' inputs on the host when nothing else fits.
    """
    choices = list(LADDER)
    choices.insert(choices.index(REMATS["save_qkv_proj"]), Remat("save_qkv_context", QKV | {"context"}))
    if platform == "tpu":
        choices.append(Remat("offload_input", offloaded=frozenset({"input"})))
    return choices
