"""Keep statistics of any number of steps in bounded memory. None depends on how the steps were split into batches."""

import bisect
import math
import statistics
from array import array
from collections.abc import Iterable, Iterator, Sequence

_MOST_KEPT = 100_000
_THINNING = 7  # This shares no factor with the usual periods of checkpoints and evaluations.
_FEWEST_FOR_DRIFT = 40


class Sample:
    """Keeps every value, in order, up to 100,000 of them. After that it keeps every 7th, then every 49th, and so on."""

    def __init__(self) -> None:
        self.kept = array("d")
        self._count = 0
        self._stride = 1

    def __len__(self) -> int:
        """Return how many values were added, whether or not they were kept."""
        return self._count

    def add(self, values: Iterable[float | None]) -> None:
        """Add the values, leaving out None and 0."""
        self.add_every(list(filter(None, values)))

    def add_every(self, known: list[float]) -> None:
        first_to_keep = -self._count % self._stride
        self.kept.fromlist(known[first_to_keep :: self._stride])
        self._count += len(known)
        while len(self.kept) > _MOST_KEPT:
            self.kept = self.kept[::_THINNING]
            self._stride *= _THINNING

    def quantiles(self, *fractions: float) -> list[float]:
        """Return a quantile for each fraction, or an empty list if there are no positive and finite values."""
        values = sorted(value for value in self.kept if 0 < value < math.inf)
        if not values:
            return []
        return [_quantile(values, fraction) for fraction in fractions]

    def median(self) -> float | None:
        medians = self.quantiles(0.5)
        return medians[0] if medians else None

    def drift(self) -> float | None:
        """Return by what fraction the median of the last quarter is above that of the first. None if too few values."""
        if len(self.kept) < _FEWEST_FOR_DRIFT:
            return None
        quarter = len(self.kept) // 4
        early = statistics.median(self.kept[:quarter])
        late = statistics.median(self.kept[-quarter:])
        return late / early - 1


def is_in_whole(values: Iterable[float], unit: float) -> bool:
    """Return whether every value is a whole multiple of `unit`."""
    return all(abs(value / unit - round(value / unit)) < 1e-6 for value in values)


def _quantile(ordered: Sequence[float], fraction: float) -> float:
    position = fraction * (len(ordered) - 1)
    below = ordered[math.floor(position)]
    above = ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


class StepSet:
    """Holds a set of step numbers, as sorted ranges that do not touch each other."""

    def __init__(self) -> None:
        self._starts = array("q")
        self._stops = array("q")
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, start: int, stop: int) -> int:
        """Add range(start, stop), and return how many of those are new."""
        # The ranges from `low` up to `high` touch the new one, and are merged with it.
        low = bisect.bisect_left(self._stops, start)
        high = bisect.bisect_right(self._starts, stop)
        if low < high:
            start = min(start, self._starts[low])
            stop = max(stop, self._stops[high - 1])
        already_held = sum(self._stops[low:high]) - sum(self._starts[low:high])
        added = stop - start - already_held
        self._starts[low:high] = array("q", [start])
        self._stops[low:high] = array("q", [stop])
        self._size += added
        return added

    def add_all(self, numbers: Sequence[int]) -> None:
        """Add numbers that rise. Nearly always they are consecutive, and then they need no loop."""
        if numbers[-1] - numbers[0] + 1 == len(numbers):
            self.add(numbers[0], numbers[-1] + 1)
        else:
            for number in numbers:
                self.add(number, number + 1)

    def __contains__(self, number: int) -> bool:
        return bisect.bisect_right(self._stops, number) < bisect.bisect_right(self._starts, number)

    @property
    def lowest(self) -> int:
        return self._starts[0]

    @property
    def highest(self) -> int:
        return self._stops[-1] - 1

    def ranges(self) -> Iterator[tuple[int, int]]:
        return zip(self._starts, self._stops, strict=True)
