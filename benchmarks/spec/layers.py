"""A recipe is a stack of layers: the site's file, what it extends, itself, a cell of the matrix, and --set."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks.errors import InputError
from benchmarks.spec.files import read_text
from benchmarks.spec.keys.mesh import is_hybrid
from benchmarks.spec.recipe import Recipe
from benchmarks.spec.yaml_text import KeyPath, parse_value, parse_yaml
from xla_flags.spelling import did_you_mean

SUFFIXES = (".yaml", ".yml", ".json")
_MOST_FILES = 100
# Maps whose keys may themselves hold dots.
_DOTTED_KEYS = (("matrix",), ("cluster", "node_selector"))


@dataclass(frozen=True)
class Layer:
    data: Mapping[str, Any]
    origin: str
    lines: Mapping[KeyPath, int] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    folder: Path = Path()
    """What its relative paths start from."""
    is_site: bool = False

    def map_at(self, *path: str) -> Mapping[str, Any]:
        """Return the map at this path of keys, or an empty one if there is nothing or something else there."""
        data = self.data
        for key in path:
            inner = data.get(key)
            if not isinstance(inner, dict):
                return {}
            data = inner
        return data

    def with_data(self, data: Mapping[str, Any]) -> "Layer":
        return replace(self, data=data)

    def where(self, path: KeyPath = ()) -> str:
        """The file and line of the value at `path`, or of the nearest thing that holds it."""
        line = next((self.lines[path[:end]] for end in range(len(path), -1, -1) if path[:end] in self.lines), None)
        return f"{self.origin}:{line}" if line else self.origin

    def problem(self, path: KeyPath, message: str) -> str:
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
        return f"{self.where(path)}: {key}: {message}" if key else f"{self.where()}: {message}"


def merged(maps: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Maps merge, and anything else replaces. So do a plain and a hybrid mesh, which would make no mesh together."""
    result: dict[str, Any] = {}
    for later in maps:
        for key, value in later.items():
            both_maps = isinstance(result.get(key), dict) and isinstance(value, dict) and not is_reference(value)
            is_other_mesh = both_maps and key == "mesh" and is_hybrid(result[key]) != is_hybrid(value)
            result[key] = merged([result[key], value]) if both_maps and not is_other_mesh else value
    return result


def is_reference(value: Mapping[str, Any]) -> bool:
    return set(value) in ({"from_env"}, {"secret", "key"})


def key_path(dotted: str) -> tuple[str, ...]:
    parts = tuple(dotted.split("."))
    for prefix in (*_DOTTED_KEYS, *([parts[:3]] if parts[:2] == ("cluster", "resources") else [])):
        if parts[: len(prefix)] == prefix and len(parts) > len(prefix):
            return (*prefix, ".".join(parts[len(prefix) :]))
    return parts


def nested(path: Iterable[str], value: Any) -> dict[str, Any]:
    first, *rest = path
    return {first: nested(rest, value) if rest else value}


def set_layer(assignment: str) -> Layer:
    """`--set KEY=VALUE`."""
    key, equals, text = assignment.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {assignment}: write it as KEY=VALUE, such as --set steps=50.")
    path, origin = key_path(key.strip()), f"--set {key.strip()}"
    if path[0] == "extends":
        raise InputError(f"{origin}: only a recipe can extend another. Write `extends` in its file.")
    return Layer(nested(path, parse_value(text, path, origin)), origin)


def site_layers() -> list[Layer]:
    named = os.environ.get("SLICEBENCH_CONFIG")
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    path = Path(named) if named else home / "slicebench" / "config.yaml"
    return _file_layers(path, (), is_site=True) if named or path.exists() else []


def recipe_layers(recipe: Recipe | str | os.PathLike[str]) -> list[Layer]:
    """The recipe, after all that it extends. A string is a path, or the name of a bundled recipe."""
    if isinstance(recipe, Recipe):
        own = Layer(recipe.model_dump(exclude_unset=True, mode="json"), f"recipe {recipe.name or 'in Python'}")
        return _with_bases(own, ())
    path = find_recipe(os.fspath(recipe), Path())
    layers = _file_layers(path, ())
    return [*layers[:-1], Layer({"name": path.stem}, str(path)), layers[-1]]


def bundled_recipes() -> dict[str, Path]:
    package = Path(__file__).resolve().parents[1]
    in_wheel, in_checkout = package / "recipes" / "yaml", package.parent / "recipes"
    return {path.stem: path for path in sorted((in_wheel if in_wheel.is_dir() else in_checkout).glob("*.yaml"))}


def find_recipe(name: str, folder: Path) -> Path:
    path = folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises for an unknown user)
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110 (Path's raises for a name that is too long)
        return path
    bundled = bundled_recipes()
    bare = name.removeprefix("recipes/").removesuffix(".yaml")
    if bare.replace("-", "_") in bundled:
        return bundled[bare.replace("-", "_")]
    nearby = [str(file) for suffix in SUFFIXES for file in folder.glob(f"*{suffix}")]
    raise InputError(
        f"There is no recipe {name}.{did_you_mean(name, [*nearby, *bundled])} "
        f"Give the path of a YAML or JSON file, or one of the bundled recipes: {', '.join(bundled)}."
    )


def _file_layers(path: Path, extending: tuple[Path, ...], is_site: bool = False) -> list[Layer]:
    if path.resolve() in extending:
        raise InputError(f"{path} extends itself, through {' and '.join(map(str, extending))}. Break the cycle.")
    document = parse_yaml(read_text(path), str(path))
    if not isinstance(document.data, dict) and not (is_site and document.data is None):
        raise InputError(f"{path}: a recipe is a map of keys and values, such as `trainer: builtin`.")
    # A key with nothing after it says nothing, and x- keys only hold anchors.
    data = {key: value for key, value in (document.data or {}).items() if not key.startswith(("x-", "$schema"))}
    data = {key: value for key, value in data.items() if value is not None or not (_holds_a_map(key) or key == "name")}
    layer = Layer(data, str(path), document.lines, tuple(document.problems), path.parent, is_site)
    return _with_bases(layer, (*extending, path.resolve()))


def _holds_a_map(key: str) -> bool:
    return key in Recipe.model_fields and Recipe.model_fields[key].default_factory is not None


def _with_bases(layer: Layer, extending: tuple[Path, ...]) -> list[Layer]:
    extends = layer.data.get("extends") or []
    bases: dict[object, Layer] = {}
    for name in extends if isinstance(extends, list) else [extends]:
        try:
            path = find_recipe(str(name), layer.folder)
        except InputError as error:
            raise InputError(layer.problem(("extends",), str(error))) from None
        if len(extending) > _MOST_FILES:
            raise InputError(layer.problem(("extends",), f"more than {_MOST_FILES} recipes extend each other."))
        for base in _file_layers(path, extending, layer.is_site):
            bases.setdefault(Path(base.origin).resolve(), base)
    return [*bases.values(), layer]
