"""Compares a frozen description with today's. Each function yields a sentence for each change that breaks users."""

import math

from jsonschema import Draft202012Validator

ANY_TEXT = {"type": "string"}
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
POSITIONAL = ("positional_only", "positional_or_keyword")


def name_breaks(frozen, today):
    """Both arguments hold lists of names, by what they name."""
    for group, names in frozen.items():
        for name in names:
            if name not in today.get(group, ()):
                yield f"{group}: {name} is gone"


def command_breaks(frozen, today):
    for words, command in frozen.items():
        if words not in today:
            yield f"{words} is gone"
            continue
        for problem in _argument_breaks(command["arguments"], today[words]["arguments"]):
            yield f"{words}: {problem}"
        for problem in _option_breaks(command["options"], today[words]["options"]):
            yield f"{words}: {problem}"


def _argument_breaks(frozen, today):
    if len(today) < len(frozen):
        yield "an argument is gone"
    for number, (old, new) in enumerate(zip(frozen, today, strict=False), start=1):
        for problem in _parameter_breaks(old, new):
            yield f"argument {number} {problem}"
    if any(argument.get("required") for argument in today[len(frozen) :]):
        yield "a new argument is required"


def _option_breaks(frozen, today):
    old_options = _by_spelling(frozen)
    new_options = _by_spelling(today)
    for spelling, old in old_options.items():
        if spelling not in new_options:
            yield f"{spelling} is gone"
            continue
        for problem in _parameter_breaks(old, new_options[spelling]):
            yield f"{spelling} {problem}"
    for spellings, new in today.items():
        if new.get("required") and not old_options.keys() & spellings.split():
            yield f"the new option {spellings} is required"


def _by_spelling(options):
    found = {}
    for spellings, option in options.items():
        found |= dict.fromkeys(spellings.split(), option)
    return found


def _parameter_breaks(old, new):
    for key in ("flag", "nargs", "multiple", "default"):
        if old.get(key) != new.get(key):
            yield f"changed its {key} from {old.get(key)} to {new.get(key)}"
    for key in ("envvar", "without_value", "ignores_case"):
        if key in old and old[key] != new.get(key):
            yield f"changed its {key} from {old[key]} to {new.get(key)}"
    for spelling in old.get("secondary_opts", ()):
        if spelling not in new.get("secondary_opts", ()):
            yield f"lost its opposite, {spelling}"
    if new.get("required") and not old.get("required"):
        yield "became required"
    old_value = old.get("value", ANY_TEXT)
    if not _is_accepted(old_value, [new.get("value", ANY_TEXT)]):
        yield f"refuses some of {old_value}"


def schema_breaks(frozen, today):
    for path, old in frozen.items():
        if path not in today:
            yield f"{path} is gone"
            continue
        new = today[path]
        if old.get("default") != new.get("default"):
            yield f"{path} changed its default from {old.get('default')} to {new.get('default')}"
        for form in old["forms"]:
            if not _is_accepted(form, new["forms"]):
                yield f"{path} refuses some of {form}"


def _is_accepted(old, new_forms):
    """Returns whether every value of the form `old` has one of the new forms."""
    if "enum" in old:
        return all(map(Draft202012Validator({"anyOf": new_forms}).is_valid, old["enum"]))
    return any(_is_within(old, new) for new in new_forms)


def _is_within(old, new):
    return all(_obeys(old, keyword, limit) for keyword, limit in new.items())


def _obeys(old, keyword, limit):
    """Returns whether every value of the form `old` obeys one keyword of a new form."""
    if keyword == "type":
        return old.get("type") == limit or (old.get("type") == "integer" and limit == "number")
    if keyword == "required":
        return set(limit) <= set(old.get("required", ()))
    if keyword == "minimum":
        return old.get("minimum", old.get("exclusiveMinimum", -math.inf)) >= limit
    if keyword == "maximum":
        return old.get("maximum", old.get("exclusiveMaximum", math.inf)) <= limit
    if keyword in LOWER_BOUNDS:
        return old.get(keyword, -math.inf) >= limit
    if keyword in UPPER_BOUNDS:
        return old.get(keyword, math.inf) <= limit
    return old.get(keyword) == limit


def python_breaks(frozen, today):
    for path, old in frozen.items():
        if path not in today:
            yield f"{path} is gone"
            continue
        new = today[path]
        lists = {key: old[key] for key in ("bases", "members") if key in old}
        for problem in name_breaks(lists, new):
            yield f"{path}, {problem}"
        if "parameters" in old:
            for problem in _signature_breaks(old["parameters"], new.get("parameters", [])):
                yield f"{path}: {problem}"


def _signature_breaks(frozen, today):
    """Each parameter is a list of its name, its kind and, if it has one, its default."""
    positions = {parameter[0]: position for position, parameter in enumerate(today)}
    for position, (name, kind, *default) in enumerate(frozen):
        if name not in positions:
            yield f"{name} is gone"
            continue
        _, new_kind, *new_default = today[positions[name]]
        is_widened = new_kind == "positional_or_keyword" and kind in ("positional_only", "keyword_only")
        if new_kind != kind and not is_widened:
            yield f"{name} became {new_kind}"
        if kind in (*POSITIONAL, "var_positional") and positions[name] != position:
            yield f"{name} has moved"
        if default and default != new_default:
            yield f"{name} changed its default"
    old_names = [parameter[0] for parameter in frozen]
    for name, kind, *default in today:
        if name not in old_names and not default and not kind.startswith("var_"):
            yield f"the new parameter {name} is required"


def json_breaks(frozen, today):
    """Both arguments hold the kinds of value at each path."""
    for path, kinds in frozen.items():
        allowed = set(kinds.split())
        if path not in today:
            # A list of plain values, such as notes, may be empty.
            if not path.endswith("[]") or "object" in allowed:
                yield f"{path} is gone"
            continue
        if "number" in allowed:
            allowed.add("integer")
        # Where only null was seen, the kind is not known.
        if allowed != {"null"} and not allowed.issuperset(today[path].split()):
            yield f"{path} was {kinds}, and is {today[path]}"
