"""Put a comparison into words for an experiment's answer, whatever its metric."""

from collections.abc import Iterable, Mapping, Sequence

from benchmarks.loop.conclusion import Statement
from benchmarks.spec.keys.metrics import CHIP_TIME, MetricInfo
from benchmarks.text import counted
from benchmarks.verdicts.caveats import Caveat
from benchmarks.verdicts.compare import Comparison
from benchmarks.verdicts.intervals import UNBOUNDED_RATIO
from benchmarks.verdicts.noise import BorrowedNoise

TOO_WIDE = "too wide to tell"


def is_chip_time(metric: MetricInfo) -> bool:
    return metric.name == CHIP_TIME.name


def metric_text(metric: MetricInfo) -> str:
    """Return the metric with its unit, such as `bandwidth (GB/s)`."""
    if is_chip_time(metric):
        return "chip time"
    if metric.unit:
        return f"{metric.words} ({metric.unit})"
    return metric.words


def interval_text(ci95: tuple[float | None, float | None], metric: MetricInfo) -> str | None:
    """Return an interval of costs as changes of the metric, the lower one first."""
    if not (ci95[0] and ci95[1]):
        return None
    low, high = sorted([metric.change(ci95[0]), metric.change(ci95[1])])
    if 1 + high < UNBOUNDED_RATIO:
        return f"{low:+.1%} to {high:+.1%}"
    if 1 + low > 1 / UNBOUNDED_RATIO:
        return f"{low:+.1%} or more"
    return TOO_WIDE


def consequence_text(ratio: float, metric: MetricInfo) -> str:
    """Return what a change does, such as `lowers bandwidth (GB/s) by 20.0%`."""
    change = metric.change(ratio)
    if is_chip_time(metric):
        direction = "more" if change > 0 else "less"
        return f"takes {abs(change):.1%} {direction} chip time for the same work ({throughput_text(ratio)})"
    verb = "raises" if change > 0 else "lowers"
    return f"{verb} {metric_text(metric)} by {abs(change):.1%}"


def throughput_text(ratio: float) -> str:
    """Return a ratio of chip times the other way up, as TPU users think of it."""
    return f"{1 / ratio - 1:+z.1%} throughput per chip"


def borrowing_statements(comparisons: Mapping[str, Comparison]) -> list[Statement]:
    """Return the statement on what the verdicts have borrowed, if any has."""
    borrowed = [comparison.borrowed_noise for comparison in comparisons.values() if comparison.borrowed_noise]
    if not borrowed:
        return []
    verdicts = "the verdict" if len(comparisons) == 1 else counted(len(borrowed), "verdict")
    text = f"For {verdicts}, {borrowed_text(borrowed)}. Each side's own trials agreed with that noise."
    return [Statement(text=text)]


def borrowed_text(borrowed: Sequence[BorrowedNoise]) -> str:
    """Return a clause that says how much noise was borrowed, and from where."""
    sizes = dict.fromkeys(f"{noise:.2%}" for noise in sorted(each.noise for each in borrowed))
    least, *others = sizes
    size = f"{least} to {others[-1]}" if others else least
    lenders = []
    runs = {run for each in borrowed for run in each.runs}
    if runs:
        lenders.append(f"{counted(len(runs), 'earlier run')} of the recipe")
    if any(each.degrees_of_freedom > each.from_history for each in borrowed):
        lenders.append("this run's other variants")
    return f"a noise of {size} between trials was borrowed from {' and '.join(lenders)}"


def distinct(caveats: Iterable[Caveat]) -> list[Caveat]:
    """Comparisons that share a baseline all have its caveats."""
    return list(dict.fromkeys(caveats))


def caveat_statements(caveats: Iterable[Caveat]) -> list[Statement]:
    return [Statement(text=f"Caveat: {caveat.message}") for caveat in distinct(caveats)]


def caveats_as_json(caveats: Iterable[Caveat]) -> list[dict[str, str]]:
    return [caveat.model_dump(mode="json") for caveat in distinct(caveats)]
