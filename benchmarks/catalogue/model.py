"""A model of the catalogue, with all that it inherits merged in."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from xla_flags import Edit

BUILT_IN = "the built-in catalogue"


class CatalogueError(ValueError):
    """A model is unknown or badly described. The message names the fix."""


class Model(NamedTuple):
    name: str
    model_type: str
    """The trainer's own name for the architecture, such as llama3.1-8b."""
    trainer: str
    """The trainer that it is for, or "" for the trainer of the built-in catalogue."""
    tuned_for: str
    """A key of runner.hardware.chips.CHIPS, or "" for none."""
    params: Mapping[str, Any]
    pathways_params: Mapping[str, Any]
    """The model's own params for Pathways, without those that every Pathways workload gets."""
    edits: tuple[Edit, ...]
    needs: Mapping[str, str]
    """Params that the user must give, each with a line on what it is."""
    broken: str | None
    """Why its trainer cannot run it."""
    origin: str = BUILT_IN
    """Where it is defined."""
    accelerator: str = ""
    """The slice that it runs on if the recipe names none, or ""."""
    steps: int | None = None
    """The steps that it runs for if the recipe gives none."""
    source: str = ""
    """Where it was published."""
    versions: Mapping[str, str] = MappingProxyType({})
    """The software that it was tuned with, by name."""


def fold(name: str) -> str:
    """Return the form in which model names are compared: lower case, and with `_` for `-`."""
    return name.strip().lower().replace("-", "_")
