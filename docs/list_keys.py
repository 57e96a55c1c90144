"""Write docs/keys.md, the list of every recipe key, from the recipe's JSON Schema. `make keys` runs this.

A key's description is the docstring of its field, so change the wording there and not in the page.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.spec.recipe import Recipe, VariantKeys
from benchmarks.trainers.sections import whole_recipe_model

Schema = dict[str, Any]

PAGE = Path(__file__).with_name("keys.md")
INTRODUCTION = """\
<!-- `make keys` writes this page from the recipe's schema. Edit the docstrings of the keys, and not this file. -->

# Recipe keys

This page lists every key that a recipe takes. [Recipes](recipes.md) explains how keys combine, and `slicebench schema`
prints the same keys as a JSON Schema, with their limits.

In a path, `NAME` stands for a name that you choose, and `[]` for an item of a list. Set a key that is not inside a list
with `--set PATH=VALUE`. A duration is a number of seconds, or text such as `90s`, `1h30m` or `3d`. Where the column
Default is empty, the key is unset or empty, and its meaning may say what happens then.
"""
# Each of these pages explains the top-level keys beside it. recipes.md explains all the others.
KEYS_BY_PAGE = {
    "check.md": ("check",),
    "clusters.md": ("cluster", "containers_per_host"),
    "estimates.md": ("estimate",),
    "experiments.md": ("max_repeats", "repeats", "tune"),
    "flags.md": ("bundles", "neuron_cc_flags", "xla_flags"),
    "notifications.md": ("notify",),
    "importing-logs.md": ("reference",),
    "pathways.md": ("pathways",),
    "soak.md": ("checkpoints", "disruptions", "objectives", "stall"),
    "trainers.md": ("axlearn", "maxtext", "mesh", "mesh_rules", "source"),
}
NAMES_OF_TYPES = {
    "string": "text",
    "integer": "integer",
    "number": "number",
    "boolean": "true or false",
    "array": "list",
    "object": "map",
}
# Some kinds of value accept several JSON types for convenience, and are easier to read under one name.
NAMES_OF_TYPE_LISTS = {
    ("string", "number"): "duration",
    ("string", "number", "boolean"): "text",
    ("array", "string", "null"): "text or list",
}


class Key(NamedTuple):
    path: str
    kind: str
    default: str
    meaning: str


def alternatives(schema: Schema, definitions: Schema) -> Iterator[Schema]:
    """Yield each form that a value may take, with references followed and unions taken apart."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        yield from alternatives(definitions[name], definitions)
    elif "anyOf" in schema or "oneOf" in schema:
        for member in schema.get("anyOf", []) + schema.get("oneOf", []):
            yield from alternatives(member, definitions)
    elif schema.get("type") != "null":
        yield schema


def kind_of(forms: list[Schema]) -> str:
    """Return the values that a key takes, in words."""
    names = []
    for form in forms:
        if "enum" in form:
            names += [f"`{value}`" for value in form["enum"]]
        elif "const" in form:
            names.append(f"`{form['const']}`")
        elif isinstance(form["type"], list):
            names.append(NAMES_OF_TYPE_LISTS[tuple(form["type"])])
        else:
            names.append(NAMES_OF_TYPES[form["type"]])
    return ", ".join(dict.fromkeys(names))


def default_of(schema: Schema, is_required: bool) -> str:
    if is_required:
        return "required"
    default = schema.get("default")
    if default in (None, "", [], {}):
        return ""
    if isinstance(default, str):
        return f"`{default}`"
    return f"`{json.dumps(default)}`"


def meaning_of(schema: Schema, forms: list[Schema]) -> str:
    """Return the first description that the key or one of its forms has, as the text of a table cell."""
    for described in (schema, *forms):
        if "description" in described:
            return " ".join(described["description"].split()).replace("|", r"\|")
    return ""


def describe(path: str, schema: Schema, definitions: Schema, is_required: bool = False) -> Key:
    forms = list(alternatives(schema, definitions))
    return Key(path, kind_of(forms), default_of(schema, is_required), meaning_of(schema, forms))


def keys_below(path: str, schema: Schema, definitions: Schema) -> Iterator[Key]:
    """Yield the keys within a value, at any depth."""
    forms = list(alternatives(schema, definitions))
    # Where a value may be one of several maps, a key that only one of them requires is not required.
    is_the_only_map = sum("properties" in form for form in forms) == 1
    for form in forms:
        for name, member in form.get("properties", {}).items():
            is_required = is_the_only_map and name in form.get("required", ())
            yield describe(f"{path}.{name}", member, definitions, is_required)
            yield from keys_below(f"{path}.{name}", member, definitions)
        if "items" in form:
            yield from keys_below(f"{path}[]", form["items"], definitions)
        for member in form.get("patternProperties", {}).values():
            yield from keys_below(f"{path}.NAME", member, definitions)
        if isinstance(form.get("additionalProperties"), dict):
            yield from keys_below(f"{path}.NAME", form["additionalProperties"], definitions)


def pointer_to_page(name: str) -> str:
    """Return a sentence that links to the page on this top-level key."""
    for page, names in KEYS_BY_PAGE.items():
        if name in names:
            return f"See [{page}]({page})."
    return "See [recipes.md](recipes.md)."


def table(heading: str, keys: list[Key]) -> str:
    lines = [heading, "", "| Key | Takes | Default | Meaning |", "|---|---|---|---|"]
    for key in keys:
        lines.append(f"| `{key.path}` | {key.kind} | {key.default} | {key.meaning} |")
    return "\n".join(lines) + "\n"


def page_text() -> str:
    """Return the whole page as Markdown."""
    schema = whole_recipe_model().model_json_schema()
    definitions = schema["$defs"]
    run_wide_names = Recipe.model_fields.keys() - VariantKeys.model_fields.keys()
    variant_keys = []
    run_keys = []
    inner_tables = []
    for name, member in sorted(schema["properties"].items()):
        key = describe(name, member, definitions)
        if not key.meaning:
            key = key._replace(meaning=pointer_to_page(name))
        if name in run_wide_names:
            run_keys.append(key)
        else:
            variant_keys.append(key)
        inner_keys = list(keys_below(name, member, definitions))
        if inner_keys:
            inner_tables.append(table(f"## Within `{name}`\n\n{pointer_to_page(name)}", inner_keys))
    parts = [
        INTRODUCTION,
        table("## Keys that can differ between variants", variant_keys),
        table("## Keys that hold for the whole run", run_keys),
        *inner_tables,
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page_text(), encoding="utf-8")
