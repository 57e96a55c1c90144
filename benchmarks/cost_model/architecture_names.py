"""Find a named architecture by any of its usual spellings."""

import difflib
import re

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.errors import EstimateError
from benchmarks.cost_model.named_architectures import ARCHITECTURES, NOT_MODELLED

# These are what the models' makers or the catalogue call them, where that is not just another spelling of our name.
_OTHER_NAMES = {
    "deepseek-r1": "deepseek3-671b",
    "deepseek-v2": "deepseek2-236b",
    "deepseek-v2-lite": "deepseek2-16b",
    "deepseek-v3": "deepseek3-671b",
    "deepseek-v3.2": "deepseek3.2-671b",
    "gemma4-2b": "gemma4-e2b",
    "gemma4-4b": "gemma4-e4b",
    "gemma4-26b-a4b": "gemma4-26b",
    "kimi-k2": "kimi-k2-1t",
    "llama4-maverick": "llama4-17b-128e",
    "llama4-maverick-17b-128e": "llama4-17b-128e",
    "llama4-scout": "llama4-17b-16e",
    "llama4-scout-17b-16e": "llama4-17b-16e",
    "qwen3-30b": "qwen3-30b-a3b",
    "qwen3-235b": "qwen3-235b-a22b",
    "qwen3-480b": "qwen3-480b-a35b",
}
# A number keeps its unit, so that gemma-27b and gemma2-7b have different words.
_WORD = re.compile(r"[a-z]+|\d+[a-z]*")
_WORDS_THAT_CHANGE_NO_SHAPE = ("instruct", "it", "chat", "hf", "meta", "v")


def known_name(spelling: str) -> str | None:
    """Return the key of ARCHITECTURES or NOT_MODELLED that a name such as `meta-llama/Llama-3.1-8B` stands for."""
    return _NAME_BY_WORDS.get(_words(spelling))


def find_architecture(name: str, *, any_spelling: bool = True) -> Architecture:
    """Return the architecture with this name. Raises EstimateError if there is none.

    `any_spelling` is false for a name that goes to a trainer, which knows only its own.
    """
    key = known_name(name) if any_spelling else name.strip().lower().removesuffix("-instruct")
    if key in ARCHITECTURES:
        return ARCHITECTURES[key]
    if key in NOT_MODELLED:
        raise EstimateError(
            f"the architecture {name!r} is not modelled, as it has {NOT_MODELLED[key]}; give the nearest shape in "
            "estimate.architecture"
        )
    raise EstimateError(
        f"the architecture {name!r} is not modelled; give its shape in estimate.architecture, or use a name such as "
        f"{', '.join(nearest_names(name) or ARCHITECTURES)}"
    )


def nearest_names(spelling: str) -> list[str]:
    """Return the names of the few architectures that look most like this one, the nearest first."""
    return difflib.get_close_matches(_without_owner(spelling), ARCHITECTURES, n=5)


def _without_owner(spelling: str) -> str:
    return spelling.strip().lower().rpartition("/")[2]


def _words(spelling: str) -> tuple[str, ...]:
    words = _WORD.findall(_without_owner(spelling))
    return tuple(word for word in words if word not in _WORDS_THAT_CHANGE_NO_SHAPE)


_NAME_BY_WORDS = {_words(other_name): name for other_name, name in _OTHER_NAMES.items()}
_NAME_BY_WORDS |= {_words(name): name for name in (*ARCHITECTURES, *NOT_MODELLED)}
