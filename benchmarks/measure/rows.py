"""Steps as columns, in the form in which they are measured."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

from benchmarks.store.records import Steps


@dataclass(frozen=True)
class Step:
    number: int
    at: float
    seconds: float
    loss: float | None


@dataclass
class Rows:
    """Each column has an entry for every step. Whole columns are much quicker to work on than one step at a time."""

    step: list[int] = field(default_factory=list)
    at: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    loss: list[float | None] = field(default_factory=list)
    tokens: list[float | None] = field(default_factory=list)
    tflops: list[float | None] = field(default_factory=list)
    untimed: list[str | None] = field(default_factory=list)
    """The reason, if the step's own line says that it is not steady."""
    wait: list[float] = field(default_factory=list)
    """The time since the line of the step before."""
    stride: list[int] = field(default_factory=list)
    """How many steps that wait covers. It is 0 where there is no step before."""

    @classmethod
    def of(cls, steps: Steps, start: int = 0) -> Self:
        """Return the stored steps from row `start` on. The waits and the strides are not known yet."""
        count = len(steps.step) - start
        untimed: list[str | None] = [None] * count
        for reason, rows in steps.untimed.items():
            for row in reversed(rows):
                if row < start:
                    break
                untimed[row - start] = reason
        stored: list[list[Any]] = [steps.step, steps.at, steps.seconds, steps.loss, steps.tokens, steps.tflops]
        step, at, seconds, loss, tokens, tflops = (column[start:] for column in stored)
        return cls(step, at, seconds, loss, tokens, tflops, untimed, [0.0] * count, [0] * count)

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, rows: slice | list[int]) -> "Rows":
        """Return a copy that has only these rows."""
        chosen = []
        for column in self._columns():
            if isinstance(rows, slice):
                chosen.append(column[rows])
            else:
                chosen.append([column[row] for row in rows])
        return Rows(*chosen)

    def extend(self, other: "Rows") -> None:
        for column, more in zip(self._columns(), other._columns(), strict=True):
            column.extend(more)

    def step_in(self, row: int) -> Step:
        return Step(self.step[row], self.at[row], self.seconds[row], self.loss[row])

    def _columns(self) -> list[list[Any]]:
        return [getattr(self, name) for name in _COLUMNS]


_COLUMNS = [column.name for column in fields(Rows)]
