"""Suggest what a misspelt name may have meant."""

import difflib
from collections.abc import Iterable


def did_you_mean(word: str, known: Iterable[str], most: int = 1) -> str:
    """Return a sentence to append to an error, or an empty string when no spelling is near."""
    near = difflib.get_close_matches(word, list(dict.fromkeys(known)), n=most)
    return f" Did you mean {' or '.join(near)}?" if near else ""
