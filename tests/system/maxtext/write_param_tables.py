"""Run by MaxText's Python: write the tables of its params into the folder that the argument names.

The tables in benchmarks/trainers/maxtext/known_params are this script's output for the MaxText that the tests install.
"""

import enum
import json
import sys
import textwrap
import types
import typing
from importlib import metadata
from pathlib import Path

from pydantic import BaseModel

BOUNDS = {"gt": "above", "ge": "at_least", "le": "at_most"}
HEADER = """\
# The names, types and allowed values of MaxText's params, from MaxTextConfig in its configs/types.py.
# tests/system/maxtext/write_param_tables.py writes this file. rules.py describes the keys.
"""


def add_to_rule(rule, annotation):
    origin = typing.get_origin(annotation)
    inner = typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        for member in inner:
            add_to_rule(rule, member)
    elif origin is typing.Annotated:
        add_to_rule(rule, inner[0])
        add_bounds(rule, inner[1:])
    elif origin is typing.Literal:
        add_choices(rule, inner)
    elif origin is list:
        rule["types"].append(f"list[{inner[0].__name__}]")
    elif origin is dict:
        rule["types"].append("dict")
    elif annotation is typing.Any:
        rule["types"].append("any")
    elif annotation is types.NoneType:
        rule["types"].append("null")
    elif issubclass(annotation, enum.Enum):
        add_choices(rule, [member.value for member in annotation])
    else:
        rule["types"].append(annotation.__name__)


def add_choices(rule, choices):
    rule["types"].append(type(choices[0]).__name__)
    rule["choices"] = list(choices)


def add_bounds(rule, constraints):
    for constraint in constraints:
        [(name, bound)] = [(name, getattr(constraint, name)) for name in BOUNDS if hasattr(constraint, name)]
        rule[BOUNDS[name]] = bound


def rules_of(config_class, prefix=""):
    """Return the rule of each param, by its dotted name."""
    rules = {}
    for name, field in config_class.model_fields.items():
        annotation = field.annotation
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            rules |= rules_of(annotation, f"{name}.")
            if annotation.model_config.get("extra") != "forbid":
                rules[name] = {"types": ["dict"]}
            continue
        rule = {"types": []}
        add_to_rule(rule, annotation)
        add_bounds(rule, field.metadata)
        rule["types"].sort()
        rules[prefix + name] = rule
    return rules


def toml_line(key, value):
    line = f"{key} = {json.dumps(value)}"
    if len(line) <= 120:
        return line
    items = json.dumps(value)[1:-1] + ","
    lines = textwrap.wrap(items, 120, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join([f"{key} = [", *lines, "]"])


def toml_of(rules):
    """Return a table for each rule, with the names of the params that have it. `rules` has pairs of the two."""
    names_by_rule = {}
    for name, rule in sorted(rules, key=lambda pair: pair[0]):
        names_by_rule.setdefault(json.dumps(rule), []).append(name)
    lines = []
    for rule, names in names_by_rule.items():
        lines += ["", "[[rules]]", toml_line("names", names)]
        lines += [toml_line(key, value) for key, value in json.loads(rule).items()]
    return "\n".join(lines) + "\n"


def models_json(folder, names):
    """Return, a line for each model, the numbers, switches and words that its own config file sets."""
    from omegaconf import OmegaConf

    lines = []
    for name in sorted(names):
        path = folder / f"{name.replace('-Instruct', '')}.yml"
        if name != "default" and path.is_file():
            values = OmegaConf.to_container(OmegaConf.load(path))
            plain = {key: value for key, value in sorted(values.items()) if isinstance(value, int | float | str)}
            lines.append(f"{json.dumps(name)}: {json.dumps(plain)}")
    return "{\n" + ",\n".join(lines) + "\n}\n"


def main(folder):
    from maxtext.configs import types as config_types

    rules = rules_of(config_types.MaxTextConfig)
    version = toml_line("version", metadata.version("maxtext"))
    (folder / "params.toml").write_text(f"{HEADER}\n{version}\n{toml_of(rules.items())}")
    models_folder = Path(config_types.__file__).with_name("models")
    (folder / "set_by_models.json").write_text(models_json(models_folder, rules["model_name"]["choices"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
