"""Put a split, and the difference between two, into one sentence."""

from dataclasses import dataclass

from benchmarks.explaining.changes import SMALLEST_SHARE, leading_part
from benchmarks.explaining.result import Change, Explanation, SideProfile


@dataclass(frozen=True)
class TimeUnit:
    name: str
    seconds: float
    decimals: int

    @classmethod
    def suiting(cls, step_s: float) -> "TimeUnit":
        """Return the unit in which a step of this length, and a thousandth of it, can be read."""
        for name, seconds in (("s", 1), ("ms", 1e-3)):
            if step_s >= seconds:
                return cls(name, seconds, _decimals(step_s / seconds))
        return cls("µs", 1e-6, _decimals(step_s / 1e-6))

    def number(self, seconds: float, sign: str = "") -> str:
        return f"{seconds / self.seconds:{sign}z,.{self.decimals}f}"

    def text(self, seconds: float, sign: str = "") -> str:
        return f"{self.number(seconds, sign)} {self.name}"

    def interval(self, bounds: tuple[float | None, float | None]) -> str | None:
        low, high = bounds
        if low is None or high is None:
            return None
        return f"{self.number(low, '+')} to {self.number(high, '+')}"


def unit_of(explanation: Explanation) -> TimeUnit:
    return TimeUnit.suiting(explanation.baseline_step_s or 0)


def split_sentence(side: SideProfile) -> str:
    unit = TimeUnit.suiting(side.step_s)
    largest = max(side.parts, key=lambda part: part.seconds)
    share = largest.seconds / side.step_s if side.step_s else 0
    return f"A step of {side.name} takes {unit.text(side.step_s)}, and {largest.name} holds {share:.0%} of it."


def change_sentence(explanation: Explanation) -> str:
    """Return which part holds how much of the change, or that none stands out."""
    assert explanation.change_s is not None and explanation.baseline_step_s is not None
    unit = unit_of(explanation)
    name = explanation.name
    baseline = explanation.baseline
    leading = leading_part(list(explanation.parts), explanation.change_s)
    low, high = explanation.ci95
    smallest_s = SMALLEST_SHARE * explanation.baseline_step_s
    if low is None or high is None:
        if all(abs(part.change_s) <= smallest_s for part in explanation.parts):
            return f"No part of the step differs between {name} and {baseline}, but one profile gives no interval."
        doubt = "but one profile gives no interval, so that could be noise"
        return f"{_step_clause(explanation, unit)}, and {_share_clause(leading, explanation.change_s, unit)}, {doubt}."

    has_step_changed = (low > 0 or high < 0) and abs(explanation.change_s) > smallest_s
    standing_out = [part for part in explanation.parts if part.stands_out]
    moves = " and ".join(f"{part.name} ({unit.text(part.change_s, '+')})" for part in standing_out)
    if has_step_changed and leading.stands_out:
        return f"{_step_clause(explanation, unit)}, and {_share_clause(leading, explanation.change_s, unit)}."
    if has_step_changed and standing_out:
        return f"{_step_clause(explanation, unit)}, but no part that could hold that stands out from the noise."
    if has_step_changed:
        return f"{_step_clause(explanation, unit)}, but no part stands out from the noise."
    if standing_out:
        whole_step = f"the change of the whole step ({unit.text(explanation.change_s, '+')}) is within the noise"
        return f"{name} differs from {baseline} in {moves}, though {whole_step}."
    return f"No part of the step stands out from the noise between {name} and {baseline}."


def _step_clause(explanation: Explanation, unit: TimeUnit) -> str:
    assert explanation.change_s is not None
    direction = "longer" if explanation.change_s > 0 else "shorter"
    amount = unit.text(abs(explanation.change_s))
    if explanation.baseline_step_s:
        amount += f" ({abs(explanation.change_s) / explanation.baseline_step_s:.1%})"
    return f"A profiled step of {explanation.name} is {amount} {direction} than one of {explanation.baseline}"


def _share_clause(part: Change, step_change_s: float, unit: TimeUnit) -> str:
    if not step_change_s or round(part.change_s / step_change_s, 2) > 1:
        return f"{part.name} holds all of that ({unit.text(part.change_s, '+')}, which other parts partly offset)"
    return f"{part.name} holds {unit.text(abs(part.change_s))} of that ({part.change_s / step_change_s:.0%})"


def _decimals(amount: float) -> int:
    if amount >= 100:
        return 1
    return 2 if amount >= 10 else 3
