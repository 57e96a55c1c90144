"""Describes the keys of JSON, and checks those of the commands that need a cluster."""

from tests.released.breaks import json_breaks
from tests.released.frozen import RELEASES, read_frozen

# The keys of these objects are the user's data, or depend on how long things took.
MAPS = ("params", "pathways_params", "needs", "versions", "images", "badput_s", "settings", "recipe")
KINDS = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "text",
    list: "list",
    dict: "object",
}


def describe_json(*documents):
    """Returns the kinds of value at each path of these documents, as in {"runs[].ok": "boolean null"}."""
    kinds = {}
    for document in documents:
        _add_kinds(kinds, "", document)
    return {path or ".": " ".join(sorted(found)) for path, found in sorted(kinds.items())}


def _add_kinds(kinds, path, value):
    kinds.setdefault(path, set()).add(KINDS[type(value)])
    if isinstance(value, list):
        for item in value:
            _add_kinds(kinds, f"{path}[]", item)
    elif isinstance(value, dict) and path.rpartition(".")[2] not in MAPS:
        for key, item in value.items():
            _add_kinds(kinds, f"{path}.{key}", item)


def with_released_keys(command, printed):
    """Returns what a command printed on a cluster, after asserting that it has the keys of every release."""
    for release in RELEASES:
        frozen = read_frozen(release, "cluster_outputs")[command]
        problems = list(json_breaks(frozen, describe_json(printed)))
        assert not problems, f"{command}: {problems}"
    return printed
