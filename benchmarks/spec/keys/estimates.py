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
    """The number of layers."""
    hidden: Positive | None = None
    """The width of the model."""
    heads: Positive | None = None
    """The number of query heads."""
    kv_heads: Positive | None = None
    """The number of key and value heads."""
    head_dim: Positive | None = None
    """The width of one head."""
    ffn: Positive | None = None
    """The inner width of the feed-forward block."""
    vocab: Positive | None = None
    """The size of the vocabulary."""
    gated: Switch | None = None
    """Whether the feed-forward block has a gate, as with SwiGLU."""
    tied_embeddings: Switch | None = None
    """Whether the input and output embeddings share their weights."""
    experts: Positive | None = None
    """The number of routed experts in a layer."""
    experts_per_token: Positive | None = None
    """The number of experts that each token is routed to."""
    expert_ffn: Positive | None = None
    """The inner width of one expert."""
    shared_experts: Count | None = None
    """The number of experts that every token passes through."""


class Split(Section):
    """How the work is split. Whatever is left out is chosen, and the estimate says how."""

    tensor: Positive | None = None
    """The degree of tensor parallelism."""
    context: Positive | None = None
    """The degree of context parallelism."""
    expert: Positive | None = None
    """The degree of expert parallelism."""
    fsdp: Positive | None = None
    """The degree of fully sharded data parallelism."""
    data: Positive | None = None
    """The degree of plain data parallelism."""
    pipeline: Positive | None = None
    """The number of pipeline stages."""
    microbatch: Positive | None = None
    """The number of sequences that one replica takes at a time."""
    virtual_stages: Positive | None = None
    """The number of interleaved chunks of layers on each pipeline stage."""
    zero_stage: Annotated[Count, Field(le=3)] | None = None
    """The stage of ZeRO sharding, from 0 to 3."""
    sequence_parallel: Switch | None = None
    """Whether tensor parallelism also splits activations along the sequence."""


class OwnEfficiencies(Section):
    """Your own fractions of the peak rates, which give a third step time. A fraction that is left out is 1."""

    matmul: Share = 1.0
    """The fraction of the peak rate of matrix products."""
    hbm: Share = 1.0
    """The fraction of the peak bandwidth of the chip's memory."""
    link: Share = 1.0
    """The fraction of the peak bandwidth of the fast links between chips."""
    network: Share = 1.0
    """The fraction of the peak bandwidth of the network between hosts or slices."""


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
    """Whether attention avoids storing its score matrix."""
    offload_optimizer: Switch | None = None
    """Whether the optimiser's state is kept in the host's memory."""
    offload_weights: Switch | None = None
    """Whether the weights are kept in the host's memory."""


class EstimateKeys(Section):
    estimate: OnPaper | None = None
    """For `slicebench estimate`: a token budget and a price, or a whole training on paper."""
