import sys
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from benchmarks.catalogue import Model
from benchmarks.spec.keys.mesh import Axis
from benchmarks.spec.keys.own_code import AXLearnOptions, MaxTextOptions
from benchmarks.spec.layers import is_reference
from benchmarks.spec.recipe import Settings
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.variant import Variant
from benchmarks.trainers.mesh_shapes import MeshPlan
from runner.hardware.accelerators import find_accelerator
from runner.workload import Program
from xla_flags import Edit

DEFAULT_STEPS = 20
ALL_AXES: tuple[Axis, ...] = get_args(Axis)
OUTPUT_DIR = "{output_dir}"
"""In a flag, a variable or a param, this stands for the trial's own output folder."""

_UNSET = {"command": None, "maxtext": MaxTextOptions.model_construct(), "axlearn": AXLearnOptions.model_construct()}

NUMBER = r"[-+]?(?:\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+|(?i:nan|inf))"
MAXTEXT_STEP_PATTERN = (
    rf"completed step: *(?P<step>\d+), *seconds: *(?P<seconds>{NUMBER})"
    rf"(?=.*?TFLOP/s/device: *(?P<tflops_per_s>{NUMBER})|)"
    rf"(?=.*?Tokens/s/device: *(?P<tokens_per_s>{NUMBER})|)"
    rf"(?=.*?[ ,]loss: *(?P<loss>{NUMBER})|)"
)


@dataclass(frozen=True)
class TrialContext:
    """What differs between the trials of one variant."""

    run_name: str
    """Distinct for each trial, and the same across its restarts."""
    output_dir: str
    local: bool
    params: Mapping[str, Any]
    """The variant's, with secrets and placeholders filled in."""

    def python(self, settings: Settings) -> str:
        return settings.python or (sys.executable if self.local else "python3")


def filled_in(value: Any, output_dir: str, secrets: Secrets) -> Any:
    """Params or variables as the trainer gets them: with the output folder and with secrets, at any depth."""
    if isinstance(value, str):
        return value.replace(OUTPUT_DIR, output_dir)
    if isinstance(value, list):
        return [filled_in(inner, output_dir, secrets) for inner in value]
    if isinstance(value, dict) and not is_reference(value):
        return {name: filled_in(inner, output_dir, secrets) for name, inner in value.items()}
    return secrets.value(value)


def process_count(settings: Settings) -> int:
    return 1 if settings.framework == "pathways" else find_accelerator(settings.accelerator).hosts * settings.slices


class Trainer(ABC):
    step_pattern = MAXTEXT_STEP_PATTERN
    stops_by_itself = True
    """Otherwise it cannot be told how many steps to take, and the loop stops it after them."""

    def completed(self, settings: Settings, model: Model | None) -> tuple[Settings, tuple[str, ...]]:
        """The settings with their final params and steps, and notes on what overrode what. Raises InputError."""
        params = {**settings.params, **(settings.pathways.params if settings.framework == "pathways" else {})}
        return settings.model_copy(update={"params": {k: v for k, v in params.items() if v is not None}}), ()

    def edits(self, settings: Settings) -> Iterable[Edit]:
        """Flags that its settings imply. They come after the model's, and before the recipe's."""
        return ()

    def model_blockers(self, settings: Settings, model: Model) -> Iterable[str]:
        """Asked once, of the completed settings, since a variant does not keep its model."""
        return ()

    @abstractmethod
    def program(self, variant: Variant, context: TrialContext) -> Program: ...

    def mesh(self, variant: Variant) -> MeshPlan | None:
        """The device mesh that the variant will run on, where that can be told. Raises InputError if it cannot fit."""
        return None

    def warnings(self, variant: Variant) -> Iterable[str]:
        """What the user should know before it runs, the mesh's warning included. Raises as `mesh` does."""
        yield from variant.cautions
        if (mesh := self.mesh(variant)) and mesh.warning:
            yield mesh.warning
        settings = variant.settings
        for key in ("command", "maxtext", "axlearn"):
            is_given = getattr(settings, key) != _UNSET[key]
            if is_given and key != settings.trainer and "trainer" not in variant.axes:
                yield f"`{key}` has no effect with `trainer: {settings.trainer}`."

    def blockers(self, variant: Variant) -> Iterable[str]:
        """Why a real run would fail. A dry run only warns of these."""
        return variant.blockers

    def untimed_steps(self, variant: Variant) -> Container[int]:
        """Steps, besides warm-up, that are slow for a known reason."""
        return ()

    def tokens_per_step(self, variant: Variant) -> float | None:
        return variant.settings.tokens_per_step
