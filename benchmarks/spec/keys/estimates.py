"""The recipe keys for estimates."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from runner.settings import Count, Positive, Section, Switch, Text

Share = Annotated[float, Field(gt=0, le=1, strict=True)]
Format = Literal["fp32", "bf16", "fp16", "fp8", "int8"]


class Shape(Section):
    """A decoder-only transformer. It needs `layers`, `hidden`, `heads`, `ffn` and `vocab`, unless `like` gives them."""

    like: Text | None = None
    """The name of an architecture to start from."""
    layers: Positive | None = None
    hidden: Positive | None = None
    heads: Positive | None = None
    kv_heads: Positive | None = None
    head_dim: Positive | None = None
    ffn: Positive | None = None
    vocab: Positive | None = None
    gated: Switch | None = None
    tied_embeddings: Switch | None = None
    experts: Positive | None = None
    experts_per_token: Positive | None = None
    expert_ffn: Positive | None = None
    shared_experts: Count | None = None


class Split(Section):
    """How the work is split. Whatever is left out is chosen, and the estimate says how."""

    tensor: Positive | None = None
    context: Positive | None = None
    expert: Positive | None = None
    fsdp: Positive | None = None
    data: Positive | None = None
    pipeline: Positive | None = None
    microbatch: Positive | None = None
    """The number of sequences that one replica takes at a time."""
    virtual_stages: Positive | None = None
    zero_stage: Annotated[Count, Field(le=3)] | None = None
    sequence_parallel: Switch | None = None


class OwnEfficiencies(Section):
    """Your own fractions of the peak rates, which give a third step time. A fraction that is left out is 1."""

    matmul: Share = 1.0
    hbm: Share = 1.0
    link: Share = 1.0
    network: Share = 1.0


def _kind_of_architecture(value: Any) -> str:
    return "(shape)" if isinstance(value, dict | Shape) else "(name)"


class OnPaper(Section):
    tokens: Annotated[float, Field(gt=0, le=1e30)] | None = None
    """The token budget, such as 270e9, for days, chip-hours and cost."""
    price: Annotated[float, Field(ge=0, le=1e12)] | None = None
    """The price of one chip-hour, in any currency."""
    efficiencies: OwnEfficiencies | None = None

    architecture: (
        Annotated[
            Annotated[Text, Tag("(name)")] | Annotated[Shape, Tag("(shape)")], Discriminator(_kind_of_architecture)
        ]
        | None
    ) = None
    """The model's name or shape. If it is given, the keys below describe the training. If not, the params do."""
    layout: Split | None = None
    global_batch: Positive | None = None
    """The number of sequences in one step. By default there is one for each chip."""
    seq_len: Positive | None = None
    """The number of tokens in a sequence. The default is 2,048."""
    remat: Text | None = None
    """What to recompute: none, selective, full, or a policy such as save_qkv_proj. By default the least that fits."""
    precision: Format | None = None
    """The format of the matrix products. The default is bf16."""
    flash_attention: Switch | None = None
    offload_optimizer: Switch | None = None
    offload_weights: Switch | None = None


class EstimateKeys(Section):
    estimate: OnPaper | None = None
    """For `slicebench estimate`: a token budget and a price, or a whole training on paper."""
