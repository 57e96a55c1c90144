"""The cost model knows these architectures by name.

Sources: MaxText 0.2.5 and AI-Hypercomputer/maxtext (e591f30cb). `default` is from configs/base.yml, and the rest are
from configs/models/NAME.yml, with the patterns of local and global layers in models/*.py. mt-nlg-530b is from
arXiv 2201.11990, with the vocabulary of cli99/llm-analysis (d841e40).
"""

from dataclasses import replace
from typing import Any

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.attention import LatentAttention, LinearAttention

Sizes = tuple[int, int, int, int, int, int, int]
"""These are layers, hidden, heads, kv_heads, head_dim, ffn and vocab."""
Traits = dict[str, Any]


def _shape(sizes: Sizes, *traits: Traits, **more: Any) -> Architecture:
    fields: Traits = {}
    for trait in (*traits, more):
        fields |= trait
    return Architecture(*sizes, **fields)


def _experts(experts: int, per_token: int, width: int = 0, shared: int = 0) -> Traits:
    return {"experts": experts, "experts_per_token": per_token, "expert_ffn": width, "shared_experts": shared}


def _window(tokens: int, global_layer_step: int) -> Traits:
    return {"window": tokens, "global_layer_step": global_layer_step}


def _deepseek(dense_layers: int, query_rank: int = 1536, kv_rank: int = 512) -> Traits:
    latent = LatentAttention(query_rank, kv_rank, rope_dim=64, value_dim=128)
    return {"leading_dense_layers": dense_layers, "latent": latent}


def _delta_net(value_heads: int) -> Traits:
    linear = LinearAttention(key_heads=16, value_heads=value_heads, key_dim=128, value_dim=128)
    return {"linear": linear, "global_layer_step": 4, "gated_attention": True}


_TIED: Traits = {"tied_embeddings": True}
_VISION: Traits = {"not_modelled": ("the vision encoder",)}
_GPT = _TIED | {"gated": False}
_GEMMA2 = _TIED | _window(4096, 2) | {"post_norms": True}
_GEMMA3 = _GEMMA2 | _VISION | _window(1024, 6)
_GEMMA4 = _GEMMA3 | {"global_head_dim": 512, "global_keys_are_values": True}
_GEMMA4_SMALL = _GEMMA3 | {"global_head_dim": 512, "per_layer_input": 256, "window": 512}
_LLAMA4 = _VISION | _window(8192, 4) | {"chunked": True}
_OLMO3 = _window(4096, 4) | {"post_norms": True}
_ENVY = _TIED | {"expert_layer_step": 2, "post_norms": True}

_SHAPES = {
    "default": _shape((16, 2048, 16, 16, 128, 7168, 32000)),
    "deepseek2-16b": _shape((27, 2048, 16, 16, 128, 10944, 102400), _experts(64, 6, 1408, 2), _deepseek(1, 0)),
    "deepseek2-236b": _shape((60, 5120, 128, 128, 128, 12288, 102400), _experts(160, 6, 1536, 2), _deepseek(1)),
    "deepseek3-671b": _shape((61, 7168, 128, 128, 128, 18432, 129280), _experts(256, 8, 2048, 1), _deepseek(3)),
    "deepseek3-test": _shape((61, 512, 128, 128, 128, 18432, 129280), _experts(256, 8, 512, 1), _deepseek(3)),
    "deepseek3-tiny": _shape((61, 64, 4, 4, 128, 64, 129280), _experts(16, 8, 64, 1), _deepseek(3, 32, 16)),
    "envy-switch-base": _shape((12, 1536, 12, 12, 128, 6144, 32768), _experts(128, 1, 6144), _ENVY),
    "envy-switch-large": _shape((24, 2048, 16, 16, 128, 8192, 32768), _experts(128, 1, 8192), _ENVY),
    "envy-switch-xxl": _shape((24, 8192, 64, 8, 128, 20480, 32768), _experts(64, 1, 20480), _ENVY),
    "envy-test": _shape((4, 8, 4, 2, 128, 16, 32), _experts(8, 1, 16), _ENVY),
    "gemma-2b": _shape((18, 2048, 8, 1, 256, 16384, 256128), _TIED),
    "gemma-7b": _shape((28, 3072, 16, 16, 256, 24576, 256128), _TIED),
    "gemma2-2b": _shape((26, 2304, 8, 4, 256, 9216, 256128), _GEMMA2),
    "gemma2-9b": _shape((42, 3584, 16, 8, 256, 14336, 256128), _GEMMA2),
    "gemma2-27b": _shape((46, 4608, 32, 16, 128, 36864, 256128), _GEMMA2),
    "gemma3-4b": _shape((34, 2560, 8, 4, 256, 10240, 262144), _GEMMA3),
    "gemma3-12b": _shape((48, 3840, 16, 8, 256, 15360, 262144), _GEMMA3),
    "gemma3-27b": _shape((62, 5376, 32, 16, 128, 21504, 262144), _GEMMA3),
    "gemma4-26b": _shape(
        (30, 2816, 16, 8, 256, 2112, 262144),
        _experts(128, 8, 704, 1),
        _GEMMA4,
        global_kv_heads=2,
        shared_expert_ffn=2112,
    ),
    "gemma4-31b": _shape((60, 5376, 32, 16, 256, 21504, 262144), _GEMMA4, global_kv_heads=4),
    "gemma4-e2b": _shape(
        (35, 1536, 8, 1, 256, 6144, 262144),
        _GEMMA4_SMALL,
        global_layer_step=5,
        kv_sharing_layers=20,
        double_mlp_when_sharing=True,
    ),
    "gemma4-e4b": _shape((42, 2560, 8, 2, 256, 10240, 262144), _GEMMA4_SMALL, kv_sharing_layers=18),
    "gpt-oss-20b": _shape((24, 2880, 64, 8, 64, 2880, 201088), _experts(32, 4, 2880), _window(128, 2)),
    "gpt-oss-120b": _shape((36, 2880, 64, 8, 64, 2880, 201088), _experts(128, 4, 2880), _window(128, 2)),
    "gpt3-52k": _shape((1, 16, 2, 2, 8, 64, 1024), _GPT),
    "gpt3-6b": _shape((48, 3072, 12, 12, 256, 12288, 32768), _GPT),
    "gpt3-22b": _shape((48, 6144, 24, 24, 256, 24576, 32768), _GPT),
    "gpt3-175b": _shape((96, 12288, 96, 96, 128, 49152, 50304), _GPT),
    "kimi-k2-1t": _shape((61, 7168, 64, 64, 128, 18432, 163840), _experts(384, 8, 2048, 1), _deepseek(1)),
    "llama2-7b": _shape((32, 4096, 32, 32, 128, 11008, 32000)),
    "llama2-13b": _shape((40, 5120, 40, 40, 128, 13824, 32000)),
    "llama2-70b": _shape((80, 8192, 64, 8, 128, 28672, 32000)),
    "llama3-8b": _shape((32, 4096, 32, 8, 128, 14336, 128256)),
    "llama3-70b": _shape((80, 8192, 64, 8, 128, 28672, 128256)),
    "llama3.1-405b": _shape((126, 16384, 128, 8, 128, 53248, 128256)),
    "llama4-17b-16e": _shape((48, 5120, 40, 8, 128, 8192, 202048), _experts(16, 1, 8192, 1), _LLAMA4),
    "llama4-17b-128e": _shape(
        (48, 5120, 40, 8, 128, 16384, 202048), _experts(128, 1, 8192, 1), _LLAMA4, expert_layer_step=2
    ),
    "mistral-7b": _shape((32, 4096, 32, 8, 128, 14336, 32000)),
    "mixtral-8x7b": _shape((32, 4096, 32, 8, 128, 14336, 32000), _experts(8, 2)),
    "mixtral-8x22b": _shape((56, 6144, 48, 8, 128, 16384, 32768), _experts(8, 2)),
    "mt-nlg-530b": _shape((105, 20480, 128, 128, 160, 81920, 50272), _GPT),
    "olmo3-7b": _shape((32, 4096, 32, 32, 128, 11008, 100278), _OLMO3),
    "olmo3-32b": _shape((64, 5120, 40, 8, 128, 27648, 100278), _OLMO3),
    "qwen2.5-1.5b": _shape((28, 1536, 12, 2, 128, 8960, 151936), _TIED),
    "qwen2.5-7b": _shape((28, 3584, 28, 4, 128, 18944, 152064)),
    "qwen2.5-14b": _shape((48, 5120, 40, 8, 128, 13824, 152064)),
    "qwen3-0.6b": _shape((28, 1024, 16, 8, 128, 3072, 151936), _TIED),
    "qwen3-1.7b": _shape((28, 2048, 16, 8, 128, 6144, 151936), _TIED),
    "qwen3-4b": _shape((36, 2560, 32, 8, 128, 9728, 151936), _TIED),
    "qwen3-8b": _shape((36, 4096, 32, 8, 128, 12288, 151936)),
    "qwen3-14b": _shape((40, 5120, 40, 8, 128, 17408, 151936)),
    "qwen3-32b": _shape((64, 5120, 64, 8, 128, 25600, 151936)),
    "qwen3-30b-a3b": _shape((48, 2048, 32, 4, 128, 768, 151936), _experts(128, 8, 768)),
    "qwen3-235b-a22b": _shape((94, 4096, 64, 4, 128, 1536, 151936), _experts(128, 8, 1536)),
    "qwen3-480b-a35b": _shape((62, 6144, 96, 8, 128, 2560, 151936), _experts(160, 8, 2560)),
    "qwen3-next-80b-a3b": _shape((48, 2048, 16, 2, 256, 512, 151936), _experts(512, 10, 512, 1), _delta_net(32)),
    "qwen3-omni-30b-a3b": _shape(
        (48, 2048, 32, 4, 128, 768, 152064), _experts(128, 8, 768), not_modelled=("the vision and audio encoders",)
    ),
    "qwen3.5-35b-a3b": _shape((40, 2048, 16, 2, 256, 512, 248320), _experts(256, 8, 512, 1), _delta_net(32), _VISION),
    "qwen3.5-397b-a17b": _shape(
        (60, 4096, 32, 2, 256, 1024, 248320), _experts(512, 10, 1024, 1), _delta_net(64), _VISION
    ),
}

# Each of these has the decoder of another model, and perhaps one more part that is not modelled.
_SAME_DECODER: dict[str, tuple[str, ...]] = {
    "deepseek3-671b-2dfsdp": ("deepseek3-671b",),
    "deepseek3-671b-batchsplit": ("deepseek3-671b", "the schedule that splits the batch in two"),
    "deepseek3.2-671b": ("deepseek3-671b", "the indexer of sparse attention; attention is counted as dense"),
    "llama3-405b": ("llama3.1-405b",),
    "llama3.1-8b": ("llama3-8b",),
    "llama3.1-70b": ("llama3-70b",),
    "llama3.3-70b": ("llama3-70b",),
    "olmo3-7b-pt": ("olmo3-7b",),
    "qwen3-1.7b-base": ("qwen3-1.7b",),
    "qwen3-4b-base": ("qwen3-4b",),
    "qwen3-4b-thinking-2507": ("qwen3-4b",),
    "qwen3-8b-base": ("qwen3-8b",),
    "qwen3-14b-base": ("qwen3-14b",),
    "qwen3-30b-a3b-base": ("qwen3-30b-a3b",),
    "qwen3-vl-2b": ("qwen3-1.7b", "the vision encoder"),
    "qwen3-vl-4b": ("qwen3-4b", "the vision encoder"),
    "qwen3-vl-30b-a3b": ("qwen3-30b-a3b", "the vision encoder"),
    "qwen3.5-35b-a3b-fp8": ("qwen3.5-35b-a3b", "weights that are stored in fp8"),
    "qwen3.5-397b-a17b-fp8": ("qwen3.5-397b-a17b", "weights that are stored in fp8"),
    "weaver-mini": ("qwen3-8b", "the vision encoder"),
    "weaver-max": ("qwen3-32b", "the vision encoder"),
}

NOT_MODELLED = {
    "deepseek-custom": "n-gram memories and several residual streams",
    "deepseek4-284b": "compressed attention and several residual streams",
    "deepseek4-tiny": "compressed attention and several residual streams",
    "qwen3-custom-30b-a3b": "experts that are narrower than the residual stream",
}
"""MaxText has these models too. Each has a part that the cost model cannot describe."""


def _all_architectures() -> dict[str, Architecture]:
    architectures = dict(_SHAPES)
    for name, (other_name, *left_out) in _SAME_DECODER.items():
        other = _SHAPES[other_name]
        architectures[name] = replace(other, not_modelled=(*other.not_modelled, *left_out))
    return architectures


ARCHITECTURES = _all_architectures()
