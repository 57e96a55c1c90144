"""The table that describes one model, in the TOML files beside this one or under `models` in a recipe."""

import re
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from benchmarks.catalogue.model import CatalogueError
from benchmarks.spec.keys.flag_edits import XlaFlags
from benchmarks.spec.keys.values import Word, Words
from benchmarks.spec.layers import Layer
from benchmarks.spec.validation import problems_in
from runner.hardware.accelerators import find_accelerator
from runner.hardware.chips import CHIPS
from runner.hardware.spelling import did_you_mean_chip
from runner.settings import Positive, Section


class ModelTable(Section):
    """A table has the name of its model. A name that starts with _ is a family, which tables beside it can extend."""

    extends: Words = ()
    """Models or families to start from. A later one wins, and the table itself wins over all."""
    trainer: str = ""
    """The trainer that the model is for. By default it is the trainer of the built-in models."""
    model_type: str = ""
    """The trainer's own name for the architecture. A model must give it or inherit it."""
    tuned_for: str = ""
    """A chip, such as tpu-v6e."""
    accelerator: str = ""
    """The slice to run on if the recipe names none, such as tpu7x-4x4x4."""
    steps: Positive | None = None
    """The number of steps if the recipe gives none."""
    source: str = ""
    """Where the model was published. This is not inherited."""
    versions: dict[str, Word] = Field(default_factory=dict)
    """The software that the model was tuned with, such as {libtpu: 0.0.37}. It is shown, and nothing is installed."""
    params: dict[str, Any] = Field(default_factory=dict)
    """The trainer's params. They merge by key with the inherited ones."""
    pathways_params: dict[str, Any] = Field(default_factory=dict)
    """Params that apply only under Pathways."""
    needs: dict[str, str] = Field(default_factory=dict)
    """Params that the user must give, each with a line on what it is."""
    unset: Words = ()
    """Inherited params and needs to leave out. Write pathways_params.KEY for one of `pathways_params`."""
    xla_flags: XlaFlags = Field(default_factory=XlaFlags)
    """Flag edits, as in a recipe. They follow the inherited edits."""
    broken: str = ""
    """Why the model cannot run. This is not inherited, because extending a model is the way to mend it."""

    @field_validator("tuned_for")
    @classmethod
    def _is_a_known_chip(cls, chip: str) -> str:
        if not chip or chip in CHIPS:
            return chip
        raise ValueError(f"there is no chip {chip!r}.{did_you_mean_chip(chip)} The chips are {', '.join(CHIPS)}")

    @field_validator("accelerator")
    @classmethod
    def _is_a_known_accelerator(cls, name: str) -> str:
        if name:
            find_accelerator(name)
        return name

    @model_validator(mode="after")
    def _needs_no_param_that_it_gives(self) -> Self:
        in_both = self.params.keys() & self.needs.keys()
        if in_both:
            raise ValueError(f"it has {min(in_both)} in both params and needs. Either give it or ask for it")
        return self


def validated_table(name: object, table: Any, origin: str) -> dict[str, Any]:
    """Return the keys that a user's table gives. Raises CatalogueError with a line for each problem."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise CatalogueError(
            f"{origin}: {name!r} cannot name a model. Use text made of letters, digits, _, - and dots."
        )
    problems = problems_in(Layer(table, f"{origin}: {name}"), ModelTable)
    if problems:
        raise CatalogueError("\n".join(problems))
    return ModelTable.model_validate(table).model_dump(exclude_unset=True, exclude_none=True)
