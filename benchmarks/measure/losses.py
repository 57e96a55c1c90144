"""Keep a trial's losses as a curve of a few points, however many steps it makes."""

import bisect
import math

from benchmarks.measure.rows import Rows, Step
from benchmarks.store.evidence import LossCurve, LossPoint

_MOST_POINTS = 32


class Losses:
    def __init__(self) -> None:
        self._width = 1
        self._points: dict[int, LossPoint] = {}

    def add(self, rows: Rows) -> None:
        """Take in steps whose numbers rise. Losses that are missing or not finite are passed over."""
        numbers = rows.step
        losses = [loss for loss in rows.loss if loss is not None]
        if len(losses) < len(numbers) or not math.isfinite(sum(losses)):
            usable = [row for row, loss in enumerate(rows.loss) if loss is not None and math.isfinite(loss)]
            numbers = [numbers[row] for row in usable]
            losses = [rows.loss[row] or 0 for row in usable]
        start = 0
        while start < len(numbers):
            first_step = numbers[start] - numbers[start] % self._width
            end = bisect.bisect_left(numbers, first_step + self._width, start)
            part = losses[start:end]
            self._put(LossPoint(first_step, len(part), sum(part) / len(part), max(part)))
            while len(self._points) > _MOST_POINTS:
                self._double_width()
            start = end

    def curve(self) -> LossCurve:
        points = []
        for point in sorted(self._points.values()):
            # The last digits of a mean depend on the order in which it was added up.
            points.append(point._replace(mean=float(f"{point.mean:.8g}")))
        return LossCurve(width=self._width, points=tuple(points))

    def _put(self, point: LossPoint) -> None:
        held = self._points.get(point.first_step)
        self._points[point.first_step] = held.merged(point) if held else point

    def _double_width(self) -> None:
        wider = LossCurve(width=self._width, points=tuple(self._points.values())).widened(2 * self._width)
        self._width = wider.width
        self._points = {point.first_step: point for point in wider.points}


def first_bad_loss(rows: Rows) -> Step | None:
    """Return the first step whose loss is NaN or infinite."""
    # If the sum is finite then so is every loss, and a sum is much quicker than a loop.
    if math.isfinite(sum(filter(None, rows.loss))):
        return None
    for row, loss in enumerate(rows.loss):
        if loss is not None and not math.isfinite(loss):
            return rows.step_in(row)
    return None
