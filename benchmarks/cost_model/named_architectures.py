"""The cost model knows these architectures by name.

Sources: AI-Hypercomputer/maxtext (e591f30cb), src/maxtext/configs/base.yml for `default` and configs/models/NAME.yml
for the rest; mt-nlg-530b is from arXiv 2201.11990, with the vocabulary of cli99/llm-analysis (d841e40).
"""

from dataclasses import replace

from benchmarks.cost_model.architecture import Architecture, LatentAttention
from benchmarks.cost_model.errors import EstimateError

_VISION = ("the vision encoder",)


def _gpt(layers: int, hidden: int, heads: int, vocab: int) -> Architecture:
    return Architecture(
        layers, hidden, heads, heads, hidden // heads, 4 * hidden, vocab, gated=False, tied_embeddings=True
    )


def _gemma(shape: Architecture, window: int, global_layer_step: int) -> Architecture:
    return replace(shape, tied_embeddings=True, window=window, global_layer_step=global_layer_step)


# layers, hidden, heads, kv_heads, head_dim, ffn, vocab
_LLAMA3_8B = Architecture(32, 4096, 32, 8, 128, 14336, 128256)
_LLAMA3_70B = Architecture(80, 8192, 64, 8, 128, 28672, 128256)
_LLAMA3_405B = Architecture(126, 16384, 128, 8, 128, 53248, 128256)
_MISTRAL_7B = Architecture(32, 4096, 32, 8, 128, 14336, 32000)
_LLAMA4 = replace(
    Architecture(48, 5120, 40, 8, 128, 8192, 202048, experts=16, expert_ffn=8192, shared_experts=1),
    window=8192,
    global_layer_step=4,
    chunked=True,
    not_modelled=_VISION,
)

ARCHITECTURES = {
    "default": Architecture(16, 2048, 16, 16, 128, 7168, 32000),
    "deepseek3-671b": replace(
        Architecture(61, 7168, 128, 128, 128, 18432, 129280, experts=256, experts_per_token=8, expert_ffn=2048),
        shared_experts=1,
        leading_dense_layers=3,
        latent=LatentAttention(query_rank=1536, kv_rank=512, rope_dim=64, value_dim=128),
    ),
    "gemma2-9b": _gemma(Architecture(42, 3584, 16, 8, 256, 14336, 256128), 4096, 2),
    "gemma2-27b": _gemma(Architecture(46, 4608, 32, 16, 128, 36864, 256128), 4096, 2),
    "gemma3-12b": _gemma(Architecture(48, 3840, 16, 8, 256, 15360, 262144, not_modelled=_VISION), 1024, 6),
    "gpt3-175b": _gpt(96, 12288, 96, 50304),
    "llama2-7b": Architecture(32, 4096, 32, 32, 128, 11008, 32000),
    "llama2-13b": Architecture(40, 5120, 40, 40, 128, 13824, 32000),
    "llama2-70b": replace(_LLAMA3_70B, vocab=32000),
    "llama3-8b": _LLAMA3_8B,
    "llama3-70b": _LLAMA3_70B,
    "llama3-405b": _LLAMA3_405B,
    "llama3.1-8b": _LLAMA3_8B,
    "llama3.1-70b": _LLAMA3_70B,
    "llama3.1-405b": _LLAMA3_405B,
    "llama3.3-70b": _LLAMA3_70B,
    "llama4-17b-16e": _LLAMA4,
    "llama4-17b-128e": replace(_LLAMA4, ffn=16384, experts=128, expert_layer_step=2),
    "mistral-7b": _MISTRAL_7B,
    "mixtral-8x7b": replace(_MISTRAL_7B, experts=8, experts_per_token=2),
    "mixtral-8x22b": Architecture(56, 6144, 48, 8, 128, 16384, 32768, experts=8, experts_per_token=2),
    "mt-nlg-530b": _gpt(105, 20480, 128, 50272),
}


def find_architecture(name: str) -> Architecture:
    """Return the architecture with this name. Raises EstimateError if there is none."""
    found = ARCHITECTURES.get(name.strip().lower())
    if found:
        return found
    raise EstimateError(
        f"the architecture {name!r} is not modelled; give its shape in estimate.architecture, or use one of "
        f"{', '.join(ARCHITECTURES)}"
    )
