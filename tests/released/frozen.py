"""Reads and writes the frozen files."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent
RELEASES = sorted(path.name for path in FOLDER.glob("[0-9]*.[0-9]*"))
WIDTH = 120


def read_frozen(release, name):
    return json.loads((FOLDER / release / f"{name}.json").read_text())


def write_frozen(release, name, data):
    path = FOLDER / release / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_formatted(data, indent="", taken=0) + "\n")


def _formatted(value, indent, taken):
    """Returns JSON with each list or object on one line if it fits. `taken` is the width of what precedes it."""
    flat = json.dumps(value)
    if not isinstance(value, dict | list) or taken + len(flat) < WIDTH:
        return flat
    inner = indent + " "
    if isinstance(value, dict):
        entries = [(f"{json.dumps(key)}: ", item) for key, item in value.items()]
    else:
        entries = [("", item) for item in value]
    texts = [label + _formatted(item, inner, len(inner + label)) for label, item in entries]
    lines = []
    for text in texts:
        if lines and "\n" not in lines[-1] + text and len(f"{lines[-1]}, {text}") < WIDTH:
            lines[-1] += f", {text}"
        else:
            lines.append(inner + text)
    return flat[0] + "\n" + ",\n".join(lines) + flat[-1]
