"""Read the user's own MaxText files, where this machine has them: a checkout in `source`, and a config file."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.errors import InputError
from benchmarks.spec.files import read_text
from benchmarks.spec.keys.own_code import Source
from benchmarks.spec.recipe import Settings
from benchmarks.spec.yaml_text import parse_yaml

# MaxText's package has had each of these places in its repository.
_PACKAGES = ("src/maxtext", "src/MaxText", "MaxText", "maxtext")
_MAXTEXTS_BASE_CONFIG = re.compile(r"(.*/)?maxtext/configs/base\.yml|base\.yml", re.IGNORECASE)
_FILES_WITH_CHOICES = ("configs/*.py", "**/common_types.py", "layers/*.py")
_YAML_KEY = re.compile(r"^(\w+) *:", re.MULTILINE)
_FIELD = re.compile(r"^(?: {2}| {4})(\w+): ", re.MULTILINE)


@dataclass(frozen=True)
class Checkout:
    package: Path
    names: frozenset[str]
    """The names of its params."""

    def mentions(self, choice: str) -> bool:
        """Say whether the checkout has a model of this name, or has this text where MaxText lists its choices."""
        if any(path.stem == choice for path in self.package.glob("configs/models/**/*.yml")):
            return True
        for pattern in _FILES_WITH_CHOICES:
            for path in self.package.glob(pattern):
                code = _text_or_nothing(path)
                if f'"{choice}"' in code or f"'{choice}'" in code:
                    return True
        return False


class ConfigFiles(NamedTuple):
    """The files that `maxtext.base_config` brings, without MaxText's own base.yml."""

    params_by_file: Mapping[Path, Mapping[str, Any]]
    """A file comes before the one that it extends."""
    unread: str | None = None
    """The name of the first file that is not on this machine, or that could not be read."""


def find_checkout(settings: Settings) -> Checkout | None:
    """Return the checkout of MaxText that the recipe's `source` holds, if it holds one."""
    if not isinstance(settings.source, Source):
        return None
    for place in _PACKAGES:
        package = Path(settings.source.folder, place)
        base_config = _text_or_nothing(package / "configs/base.yml")
        if base_config:
            return Checkout(package, _names_in(base_config, _text_or_nothing(package / "configs/types.py")))
    return None


def read_config_files(settings: Settings) -> ConfigFiles:
    """Read the recipe's config file, and those that it extends through its own `base_config`."""
    name = settings.trainer_options.base_config
    folder = _trainers_folder(settings)
    params_by_file: dict[Path, Mapping[str, Any]] = {}
    while name and not _MAXTEXTS_BASE_CONFIG.fullmatch(name):
        if folder is None or (Path(name).is_absolute() and not _runs_here(settings)):
            return ConfigFiles(params_by_file, name)
        path = folder / name
        params = _params_in(_text_or_nothing(path))
        if params is None or path.resolve() in map(Path.resolve, params_by_file):
            return ConfigFiles(params_by_file, name)
        params_by_file[path] = params
        name = str(params.get("base_config") or "")
        folder = path.parent
    return ConfigFiles(params_by_file)


def _trainers_folder(settings: Settings) -> Path | None:
    """Return the folder that the trainer starts in, or None if that is in an image."""
    if isinstance(settings.source, Source):
        return Path(settings.source.folder)
    return Path() if _runs_here(settings) else None


def _runs_here(settings: Settings) -> bool:
    return not settings.image and not settings.cluster.is_named


@lru_cache(maxsize=8)
def _names_in(base_config: str, config_types: str) -> frozenset[str]:
    """A version that has types.py takes each of its fields, also those that base.yml leaves out."""
    return frozenset([*_YAML_KEY.findall(base_config), *_FIELD.findall(config_types)])


@lru_cache(maxsize=32)
def _params_in(text: str) -> Mapping[str, Any] | None:
    with suppress(InputError):
        params = parse_yaml(text, "the config file", under=("params",)).data
        if isinstance(params, dict):
            return params
    return None


def _text_or_nothing(path: Path) -> str:
    with suppress(InputError, OSError):
        if path.is_file():
            return read_text(path)
    return ""
