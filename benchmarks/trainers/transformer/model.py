"""Define the model, which is pre-norm blocks that are scanned over their stacked weights, and its AdamW step."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Sharding
from numpy.typing import NDArray

from .config import Config

Weights = dict[str, jax.Array]

_BLOCK = ("qkv", "out", "up", "down")
_BETA1 = 0.9
_BETA2 = 0.95
_EPSILON = 1e-8
_WEIGHT_DECAY = 0.1


class State(NamedTuple):
    """Each field holds arrays by name. The same structure is used for their shapes and for their shardings."""

    weights: dict[str, Any]
    mean: dict[str, Any]
    variance: dict[str, Any]


def weight_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    layers = config.layers
    width = config.width
    return {
        "embedding": (config.vocab_size, width),
        "position": (config.seq_len, width),
        "qkv": (layers, width, 3 * width),
        "out": (layers, width, width),
        "up": (layers, width, 4 * width),
        "down": (layers, 4 * width, width),
    }


def initial_weight(config: Config, name: str) -> NDArray[np.float32]:
    """Make a weight on the host, so that it is the same on any number of devices and needs no compilation."""
    shapes = weight_shapes(config)
    generator = np.random.default_rng([abs(config.seed), 0, list(shapes).index(name)])
    return np.float32(0.02) * generator.standard_normal(shapes[name], dtype=np.float32)


def synthetic_tokens(config: Config, step: int, sequences: int) -> NDArray[np.int32]:
    """Return sequences that count from a random start in strides of 1 to 3. That can be learnt, so the loss falls."""
    generator = np.random.default_rng([abs(config.seed), 1, step])
    start, stride = generator.integers([0, 1], [config.vocab_size, 4], (sequences, 2)).T[..., None]
    counted = start + stride * np.arange(config.seq_len + 1)
    tokens: NDArray[np.int32] = (counted % config.vocab_size).astype(np.int32)
    return tokens


def train_step(
    config: Config, by_batch: Sharding, state: State, tokens: jax.Array, step: jax.Array
) -> tuple[State, jax.Array]:
    """Return the state after one step of AdamW, and the loss before it."""
    loss, gradients = jax.value_and_grad(_loss)(state.weights, tokens, config, by_batch)
    with jax.named_scope("optimizer"):
        return _after_adamw(config, state, gradients, step), loss


def _after_adamw(config: Config, state: State, gradients: Weights, step: jax.Array) -> State:
    mean = jax.tree.map(lambda old, grad: _BETA1 * old + (1 - _BETA1) * grad, state.mean, gradients)
    variance = jax.tree.map(lambda old, grad: _BETA2 * old + (1 - _BETA2) * grad * grad, state.variance, gradients)

    def updated(weight: jax.Array, its_mean: jax.Array, its_variance: jax.Array) -> jax.Array:
        unbiased_mean = its_mean / (1 - _BETA1 ** (step + 1))
        unbiased_variance = its_variance / (1 - _BETA2 ** (step + 1))
        direction = unbiased_mean / (jnp.sqrt(unbiased_variance) + _EPSILON)
        return weight - config.learning_rate * (direction + _WEIGHT_DECAY * weight)

    return State(jax.tree.map(updated, state.weights, mean, variance), mean, variance)


def _loss(weights: Weights, tokens: jax.Array, config: Config, by_batch: Sharding) -> jax.Array:
    weights = {name: weight.astype(config.dtype) for name, weight in weights.items()}
    inputs = tokens[:, :-1]
    targets = tokens[:, 1:]

    def pinned(x: jax.Array) -> jax.Array:
        """Shard by batch. Otherwise the compiler may shard activations like the weights, and not gather the weights."""
        constrained: jax.Array = jax.lax.with_sharding_constraint(x, by_batch)
        return constrained

    def block(x: jax.Array, layer: Weights) -> tuple[jax.Array, None]:
        with jax.named_scope("attention"):
            x = pinned(x + _attention(_norm(x) @ layer["qkv"], config.heads) @ layer["out"])
        with jax.named_scope("mlp"):
            return pinned(x + jax.nn.gelu(_norm(x) @ layer["up"]) @ layer["down"]), None

    with jax.named_scope("embedding"):
        x = pinned(weights["embedding"][inputs] + weights["position"])
    layers = {name: weights[name] for name in _BLOCK}
    apply_block = jax.checkpoint(block) if config.remat else block
    x, _ = jax.lax.scan(apply_block, x, layers)
    with jax.named_scope("logits"):
        logits = (_norm(x) @ weights["embedding"].T).astype(jnp.float32)
    with jax.named_scope("loss"):
        return -jnp.mean(jnp.take_along_axis(jax.nn.log_softmax(logits), targets[..., None], axis=-1))


def _attention(qkv: jax.Array, heads: int) -> jax.Array:
    batch, length, _ = qkv.shape
    query, key, value = jnp.unstack(qkv.reshape(batch, length, heads, 3, -1), axis=3)
    return jax.nn.dot_product_attention(query, key, value, is_causal=True).reshape(batch, length, -1)


def _norm(x: jax.Array) -> jax.Array:
    mean_square = jnp.mean(jnp.square(x.astype(jnp.float32)), axis=-1, keepdims=True)
    return x * jax.lax.rsqrt(mean_square + 1e-6).astype(x.dtype)
