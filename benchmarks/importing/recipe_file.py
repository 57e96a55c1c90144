"""Write an imported recipe: its keys in the order in which people read them, with a few comments."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.errors import InputError
from benchmarks.importing.gaps import Missing
from benchmarks.spec.yaml_text import recipe_text
from benchmarks.text import printable

_FIRST_KEYS = (
    *("name", "trainer", "model", "image", "python", "accelerator", "slices", "containers_per_host", "framework"),
    *("steps", "output_dir", "needs"),
)
_LAST_KEYS = ("cluster", "env", "setup", "command", "after", "params", "xla_flags", "neuron_cc_flags")
_COMMENTS = {
    "needs": "A real run is refused until these are given.",
    "xpk_storage": "As with xpk, a run also mounts the cluster's Storage objects that are marked auto_mount.",
}


def as_text(keys: Mapping[str, Any], origin: str, tool: str, missing: Sequence[Missing]) -> str:
    source = " ".join(printable(origin).split())
    lines = [f"# Imported from {source}."]
    if tool:
        lines = [f"# Imported from {source} ({tool})."]
    optional = [item.key for item in missing if not item.is_needed]
    if optional:
        lines.append(f"# It gives no value for {', '.join(optional)}.")
    text = "\n".join(lines) + "\n"

    middle = [key for key in keys if key not in _FIRST_KEYS and key not in _LAST_KEYS]
    was_long = False
    for key in (*_FIRST_KEYS, *middle, *_LAST_KEYS):
        if key not in keys:
            continue
        entry = recipe_text({key: keys[key]})
        if key == "fatal_exit_codes":
            entry = f"{key}: {list(keys[key])}\n"
        is_long = entry.count("\n") > 1
        if is_long or was_long:
            text += "\n"
        if key in _COMMENTS:
            text += f"# {_COMMENTS[key]}\n"
        text += entry
        was_long = is_long
    return text


def write(text: str, path: Path, overwrite: bool) -> None:
    try:
        is_another_file = path.exists() and path.read_bytes() != text.encode()
        if is_another_file and not overwrite:
            raise InputError(f"{path} exists already. Choose another name, or replace it with --force.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
