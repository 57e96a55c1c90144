"""A recipe is a stack of layers: the site's file, what it extends, itself, a cell of the matrix, and --set."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks.errors import InputError
from benchmarks.spec.files import read_text
from benchmarks.spec.keys.mesh import is_hybrid
from benchmarks.spec.limits import DEEPEST, Size, check_size, too_deep
from benchmarks.spec.recipe import Recipe
from benchmarks.spec.yaml_text import Document, KeyPath, parse_value, parse_yaml
from xla_flags.spelling import did_you_mean

SUFFIXES = (".yaml", ".yml", ".json")
_LONGEST_CHAIN = 100
_MOST_EXTENSIONS = 1000
_MAPS_WITH_DOTTED_KEYS = (("matrix",), ("needs",), ("cluster", "node_selector"))
# A file may hold anchors under x- keys, and name its schema for an editor.
_IGNORED_KEY_PREFIXES = ("x-", "$schema")


@dataclass(frozen=True)
class Layer:
    """A layer holds the recipe keys that one source gives, and knows where each of them was written."""

    data: Mapping[str, Any]
    origin: str
    """The file or the option that gave the keys."""
    lines: Mapping[KeyPath, int] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    """Mistakes that were found while the file was parsed."""
    folder: Path = Path()
    """Relative paths in the layer start from this folder."""
    is_site: bool = False
    file: Path | None = None
    """The recipe's file from which the keys were read, with its links followed."""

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
        """Return the file and line of the value at `path`, or of the nearest thing that holds it."""
        for end in range(len(path), -1, -1):
            if path[:end] in self.lines:
                return f"{self.origin}:{self.lines[path[:end]]}"
        return self.origin

    def problem(self, path: KeyPath, message: str) -> str:
        """Return the message with the file, the line and the key of `path` in front of it."""
        key = ""
        for part in path:
            key += f"[{part}]" if isinstance(part, int) else f".{part}"
        key = key.lstrip(".")
        if not key:
            return f"{self.where()}: {message}"
        return f"{self.where(path)}: {key}: {message}"


def merged(maps: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Merge maps from first to last. Inner maps merge too, and any other value replaces the earlier one."""
    result: dict[str, Any] = {}
    for later in maps:
        for key, value in later.items():
            if key in result and _can_merge(key, result[key], value):
                result[key] = merged([result[key], value])
            else:
                result[key] = value
    return result


def _can_merge(key: str, earlier: Any, later: Any) -> bool:
    if not isinstance(earlier, dict) or not isinstance(later, dict) or is_reference(later):
        return False
    # A plain mesh and a hybrid mesh would make no valid mesh together.
    return key != "mesh" or is_hybrid(earlier) == is_hybrid(later)


def is_reference(value: Mapping[str, Any]) -> bool:
    """Say whether this map stands for a secret."""
    return set(value) in ({"from_env"}, {"secret", "key"})


def key_path(dotted: str) -> tuple[str, ...]:
    """Split a dotted key into its parts. In a few maps, a key may itself hold dots, and it stays whole."""
    parts = tuple(dotted.split("."))
    prefixes: list[tuple[str, ...]] = list(_MAPS_WITH_DOTTED_KEYS)
    if parts[:2] == ("cluster", "resources"):
        prefixes.append(parts[:3])  # The role comes next, and then a name such as google.com/tpu.
    for prefix in prefixes:
        rest = parts[len(prefix) :]
        if rest and parts[: len(prefix)] == prefix:
            return (*prefix, ".".join(rest))
    return parts


def nested(path: Iterable[str], value: Any) -> dict[str, Any]:
    """Return maps within maps that hold only `value`, at `path`."""
    first, *rest = path
    if len(rest) >= DEEPEST:
        raise too_deep(".".join([first, *rest]))
    if not rest:
        return {first: value}
    return {first: nested(rest, value)}


def set_layer(assignment: str) -> Layer:
    """Return the layer that `--set KEY=VALUE` stands for."""
    key, equals, text = assignment.partition("=")
    key = key.strip()
    if not equals or not key:
        raise InputError(f"--set {assignment}: write it as KEY=VALUE, such as --set steps=50.")
    path = key_path(key)
    origin = f"--set {key}"
    if path[0] == "extends":
        raise InputError(f"{origin}: only a recipe can extend another. Write `extends` in its file.")
    return Layer(nested(path, parse_value(text, path, origin)), origin)


def site_layers() -> list[Layer]:
    """Return the layers of the site's config file, or none if there is no such file."""
    named_file = os.environ.get("SLICEBENCH_CONFIG")
    if named_file:
        return _file_layers(Path(named_file), is_site=True)
    config_home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    path = config_home / "slicebench" / "config.yaml"
    if not path.exists():
        return []
    return _file_layers(path, is_site=True)


def recipe_layers(recipe: Recipe | str | os.PathLike[str]) -> list[Layer]:
    """Return the layers of all that a recipe extends, and then its own. A string is a path or a bundled recipe."""
    if isinstance(recipe, Recipe):
        origin = f"recipe {recipe.name or 'in Python'}"
        check_size(recipe, origin)  # Its maps and lists may have been changed since it was made.
        own = Layer(recipe.model_dump(exclude_unset=True, mode="json"), origin)
        files = _Files(origin, is_site=False)
        files.add_bases_of(own, ())
        return [*files.layers.values(), own]
    path = find_recipe(os.fspath(recipe), Path())
    *bases, own = _file_layers(path, is_site=False)
    default_name = Layer({"name": path.stem}, str(path))
    return [*bases, default_name, own]


def bundled_recipes() -> dict[str, Path]:
    """Return the files of the recipes that come with slicebench, by name."""
    package = Path(__file__).resolve().parents[1]
    folder = package / "recipes" / "yaml"
    if not folder.is_dir():  # Only a wheel has that folder. A checkout has the recipes at its top.
        folder = package.parent / "recipes"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_recipe(name: str, folder: Path) -> Path:
    """Return the file at the path `name`, which may be relative to `folder`, or else the bundled recipe `name`."""
    path = folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises for an unknown user)
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110 (Path's raises for a name that is too long)
        return path
    bundled = bundled_recipes()
    bundled_name = name.removeprefix("recipes/").removesuffix(".yaml").replace("-", "_")
    if bundled_name in bundled:
        return bundled[bundled_name]
    nearby_files: list[str] = []
    for suffix in SUFFIXES:
        nearby_files += map(str, folder.glob(f"*{suffix}"))
    raise InputError(
        f"There is no recipe {name}.{did_you_mean(name, [*nearby_files, *bundled])} "
        f"Give the path of a YAML or JSON file, or one of the bundled recipes: {', '.join(bundled)}."
    )


def _file_layers(path: Path, is_site: bool) -> list[Layer]:
    files = _Files(str(path), is_site)
    files.add(path, ())
    return list(files.layers.values())


class _Files:
    """This gathers the layers of files that extend each other. Each file is parsed once, and gives one layer."""

    def __init__(self, origin: str, is_site: bool) -> None:
        self.layers: dict[Path, Layer] = {}
        """A file comes after all that it extends."""
        self._origin = origin
        self._is_site = is_site
        self._documents: dict[Path, Document] = {}
        self._extensions = 0
        self._size = Size(origin, "together with all that it extends")

    def add(self, path: Path, extended_by: tuple[Path, ...]) -> None:
        file = path.resolve()
        if file in extended_by:
            raise InputError(f"{path} extends itself, through {' and '.join(map(str, extended_by))}. Break the cycle.")
        if file not in self._documents:
            self._documents[file] = self._read(path)
        document = self._documents[file]
        problems = tuple(document.problems)
        layer = Layer(document.data, str(path), document.lines, problems, path.parent, self._is_site, file)
        self.add_bases_of(layer, (*extended_by, file))
        self.layers.setdefault(file, layer)

    def add_bases_of(self, layer: Layer, extended_by: tuple[Path, ...]) -> None:
        names = layer.data.get("extends") or []
        if not isinstance(names, list):
            names = [names]
        for name in names:
            try:
                path = find_recipe(str(name), layer.folder)
            except InputError as error:
                raise InputError(layer.problem(("extends",), str(error))) from None
            if len(extended_by) > _LONGEST_CHAIN:
                raise InputError(layer.problem(("extends",), f"more than {_LONGEST_CHAIN} recipes extend each other."))
            self._extensions += 1
            if self._extensions > _MOST_EXTENSIONS:
                raise InputError(
                    f"{self._origin}: `extends` leads to over {_MOST_EXTENSIONS:,} files, the limit, if a file counts "
                    "each time that it is reached. Extend each file once."
                )
            self.add(path, extended_by)

    def _read(self, path: Path) -> Document:
        document = parse_yaml(read_text(path), str(path), total=self._size)
        keys = document.data
        if self._is_site and keys is None:
            keys = {}
        if not isinstance(keys, dict):
            raise InputError(f"{path}: a recipe is a map of keys and values, such as `trainer: builtin`.")
        document.data = {key: value for key, value in keys.items() if not _is_ignored(key, value)}
        return document


def _is_ignored(key: str, value: Any) -> bool:
    if key.startswith(_IGNORED_KEY_PREFIXES):
        return True
    # A name or a map with nothing after its key says nothing. For other keys, null resets an earlier value.
    holds_a_map = key in Recipe.model_fields and Recipe.model_fields[key].default_factory is not None
    return value is None and (holds_a_map or key == "name")
