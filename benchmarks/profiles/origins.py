"""Read where an op came from in the user's code, from a path such as jit(step)/transpose(jvp(mlp))/dot_general."""

import re
from typing import Literal, get_args

Phase = Literal["forward", "backward", "recomputation", "other"]
"""`other` is what JAX does not differentiate, such as the optimizer, and what the compiler adds."""
PHASES: tuple[Phase, ...] = get_args(Phase)

_JITTED_FUNCTION = re.compile(r"\bp?(jit|map)\([^()]*\)")
_TRANSFORMATION = re.compile(r"\w+\(|\)")
_ADDED_BY_JAX = re.compile(
    r"while|body|body_pred|cond|scan|branch_\d+_fun|closed_call|core_call|eval_jaxpr|checkpoint|remat\d*|rematted_computation|"
    r"shard_map|custom_[jv][vj]p_call\w*|.*->.*|"
)
_LAYER_NUMBER = re.compile(r"^(\w*(?:layer|block)s?_?)\d+$", re.I)


def phase_of(op_name: str, path: str) -> Phase:
    """`op_name` counts too, because the compiler adds .remat to the ops that it repeats by itself."""
    if "rematted_computation" in path or ".remat" in op_name:
        return "recomputation"
    if "transpose(" in path:
        return "backward"
    if "jvp(" in path:
        return "forward"
    return "other"


def scope_of(path: str) -> str:
    """Return the named scopes in the path, such as decoder/layers_*/mlp. All layers of one kind share a scope."""
    names = _names_in(path)[:-1]
    scopes = [_LAYER_NUMBER.sub(r"\1*", name) for name in names if not _ADDED_BY_JAX.fullmatch(name)]
    # The backward pass of a checkpoint repeats the scopes around it.
    return "/".join(dict.fromkeys(scopes))


def primitive_of(path: str) -> str:
    """Return JAX's name for the operation, such as dot_general. The path of an argument has none."""
    names = _names_in(path)
    return names[-1] if len(names) > 1 else ""


def _names_in(path: str) -> list[str]:
    # Merged ops list all their paths, as a/b;a/c or as a/(b:c). Older versions of JAX add params in brackets.
    first_path = re.split(r"[;:\[]", path)[0].replace("/(", "/")
    without_functions = _JITTED_FUNCTION.sub("", first_path)
    return _TRANSFORMATION.sub("", without_functions).split("/")
