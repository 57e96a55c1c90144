"""Statistics of any number of steps in bounded memory. None depends on how the steps were split into batches."""

import bisect
import math
import statistics
from array import array
from collections.abc import Iterable, Sequence

_MOST_KEPT = 100_000
_THINNING = 7  # shares no factor with the usual periods of checkpoints and evaluations
_FEWEST_FOR_DRIFT = 40


class Sample:
    """Every value up to 100,000, in order. Past that every 7th, then every 49th, and so on."""

    def __init__(self) -> None:
        self._kept = array("d")
        self._count, self._stride = 0, 1

    def __len__(self) -> int:
        """How many were added."""
        return self._count

    def add(self, values: Iterable[float | None]) -> None:
        known = list(filter(None, values))
        self._kept.fromlist(known[-self._count % self._stride :: self._stride])
        self._count += len(known)
        while len(self._kept) > _MOST_KEPT:
            self._kept, self._stride = self._kept[::_THINNING], self._stride * _THINNING

    def quantiles(self, *fractions: float) -> list[float]:
        """Empty if there are no values."""
        values = sorted(value for value in self._kept if 0 < value < math.inf)
        return [_quantile(values, fraction) for fraction in fractions] if values else []

    def median(self) -> float | None:
        return next(iter(self.quantiles(0.5)), None)

    def drift(self) -> float | None:
        """The median of the last quarter over that of the first, less 1."""
        if len(self._kept) < _FEWEST_FOR_DRIFT:
            return None
        quarter = len(self._kept) // 4
        return statistics.median(self._kept[-quarter:]) / statistics.median(self._kept[:quarter]) - 1

    def is_in_whole(self, unit: float) -> bool:
        return all(abs(value / unit - round(value / unit)) < 1e-6 for value in self._kept)


def _quantile(ordered: Sequence[float], fraction: float) -> float:
    position = fraction * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


class StepSet:
    """Step numbers, kept as runs of consecutive ones."""

    def __init__(self) -> None:
        self._starts, self._stops = array("q"), array("q")
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, start: int, stop: int) -> int:
        """Add range(start, stop), and return how many of those are new."""
        low, high = bisect.bisect_left(self._stops, start), bisect.bisect_right(self._starts, stop)
        if low < high:
            start, stop = min(start, self._starts[low]), max(stop, self._stops[high - 1])
        new = stop - start - (sum(self._stops[low:high]) - sum(self._starts[low:high]))
        self._starts[low:high], self._stops[low:high] = array("q", [start]), array("q", [stop])
        self._size += new
        return new

    def overlaps(self, start: int, stop: int) -> bool:
        return bisect.bisect_right(self._stops, start) < bisect.bisect_left(self._starts, stop)
