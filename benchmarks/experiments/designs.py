"""What a user can ask of an experiment. A design turns a recipe's plan into the experiment's plan."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.planning.plan import Plan
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Experiment

AblateBy = Literal["flag", "bundle"]
BisectBy = Literal["failure", "slowness", "loss", "check"]
_FEWEST_VARIANTS_WORTH_A_SCREEN = 6


class Design(ABC):
    @property
    def runs_trials(self) -> bool:
        """This is false where laying the experiment out already finds its answer."""
        return True

    @property
    def asks_compiler(self) -> bool:
        """This is true where the experiment needs a compiler even without --check."""
        return False

    def detached(self) -> "Design":
        """Return the design for a run that is sent whole, with no client to choose further trials."""
        return self

    @abstractmethod
    def lay_out(self, plan: Plan, libtpu: str | None, store: str | None, listener: Listener) -> tuple[Plan, Experiment]:
        """Return the experiment's plan, and what its run stores of it. `libtpu` and `store` choose a compiler."""


@dataclass(frozen=True)
class Ablate(Design):
    by: AblateBy = "flag"
    only: Sequence[str] = ()
    is_detached: bool = False
    use_compiler: bool = True
    """With `repeats: auto`, screen first the parts that change the compiled program."""

    def detached(self) -> Design:
        return replace(self, is_detached=True)

    def lay_out(self, plan: Plan, libtpu: str | None, store: str | None, listener: Listener) -> tuple[Plan, Experiment]:
        from benchmarks.experiments.ablation import design

        def changes_program(full: Variant, others: Sequence[Variant]) -> Mapping[str, bool | None]:
            from benchmarks.checks.programs import changes_of_program

            return changes_of_program(full, others, libtpu, store, listener)

        # A detached ablation with `repeats: auto` is refused later, and need not wait for the compiler first.
        ask = changes_program if self.use_compiler and not self.is_detached else None
        laid_out, experiment = design(plan, self.by == "bundle", self.only, self.is_detached, ask)
        if plan.recipe.repeats is None and len(laid_out.variants) >= _FEWEST_VARIANTS_WORTH_A_SCREEN:
            listener.note(
                f"each part gets {laid_out.repeats} trials. With --set repeats=auto it gets one, and more only if it "
                "seems to matter."
            )
        return laid_out, experiment


@dataclass(frozen=True)
class Bisect(Design):
    by: BisectBy = "failure"
    only: Sequence[str] = ()
    max_trials: int | None = None

    @property
    def runs_trials(self) -> bool:
        return self.by != "check"

    @property
    def asks_compiler(self) -> bool:
        return self.by == "check"

    def lay_out(self, plan: Plan, libtpu: str | None, store: str | None, listener: Listener) -> tuple[Plan, Experiment]:
        from benchmarks.experiments.bisection import design, design_by_check

        if self.runs_trials:
            return design(plan, self.by, self.only, self.max_trials)
        return design_by_check(plan, self.only, _libtpu_that_check_takes(plan, libtpu, store), listener.say)


@dataclass(frozen=True)
class Tune(Design):
    output: Path | None = None
    """The winner's recipe is written here."""

    def __post_init__(self) -> None:
        if self.output and self.output.is_dir():
            raise InputError(f"--output {self.output} is a folder. Name a file for the winner's recipe.")
        if self.output and not os.access(self.output.parent, os.W_OK):
            raise InputError(f"--output {self.output}: its folder is missing or cannot be written. Choose another.")

    @property
    def asks_compiler(self) -> bool:
        return True

    def lay_out(self, plan: Plan, libtpu: str | None, store: str | None, listener: Listener) -> tuple[Plan, Experiment]:
        from benchmarks.experiments.tuning import design

        output = str(self.output.absolute()) if self.output else None
        return design(plan, _libtpu_that_check_takes(plan, libtpu, store), output, listener.warn)


def _libtpu_that_check_takes(plan: Plan, libtpu: str | None, store: str | None) -> str | None:
    from benchmarks.checks.which_compiler import Chooser

    return Chooser(libtpu, store).choice(plan.variants[0]).libtpu
